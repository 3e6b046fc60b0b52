"""Where a place in a shell script stands: bare, in quotes, or in a here-document."""

import re
from enum import Enum


class Quoting(Enum):
    """Each value is how a variable is written there, so that its value is one piece of plain text."""

    BARE = '"${%s}"'
    DOUBLE = "${%s}"
    SINGLE = "'\"${%s}\"'"
    ANSI = "'\"${%s}\"$'"
    LITERAL = ""  # A here-document whose word is quoted: nothing is expanded there.


_HERE_DOCUMENT = re.compile(r"<<(-?)[ \t]*(\\?)(['\"]?)([\w.-]+)\3")
# What each construct makes of its inside, and what ends it.
_CONSTRUCTS = {
    "$((": (Quoting.DOUBLE, "))"),
    "$(": (Quoting.BARE, ")"),
    "`": (Quoting.BARE, "`"),
    '"': (Quoting.DOUBLE, '"'),
    "$'": (Quoting.ANSI, "'"),
    "'": (Quoting.SINGLE, "'"),
    "(": (Quoting.BARE, ")"),
}
_OPENERS = {Quoting.BARE: tuple(_CONSTRUCTS), Quoting.DOUBLE: ("$((", "$(", "`")}


def quoting_of(script: str) -> list[Quoting]:
    """One entry for each character. Values travel in variables, so a mistake here cannot make one run."""
    found: list[Quoting] = []
    stack = [(Quoting.BARE, "")]
    documents: list[re.Match[str]] = []
    while (at := len(found)) < len(script):
        quoting, closer = stack[-1]
        step = 1
        if closer and script.startswith(closer, at):
            step = len(stack.pop()[1])
        elif script[at] == "\\" and quoting is not Quoting.SINGLE:
            step = 2
        elif closer == "))" and script[at] == "(":
            stack.append((Quoting.DOUBLE, ")"))
        elif opener := next((text for text in _OPENERS.get(quoting, ()) if script.startswith(text, at)), None):
            stack.append(_CONSTRUCTS[opener])
            step = len(opener)
        elif quoting is Quoting.BARE:
            if script[at] == "#" and script[at - 1 : at] in " \t\n;":
                step = (end if (end := script.find("\n", at)) >= 0 else len(script)) - at
            elif script.startswith("<<<", at):
                step = 3
            elif document := _HERE_DOCUMENT.match(script, at):
                documents.append(document)
                step = len(document[0])
            elif script[at] == "\n" and documents:
                found.append(quoting)
                _read_documents(script, documents, found)
                continue
        found += [quoting] * step
    return found


def _read_documents(script: str, documents: list[re.Match[str]], found: list[Quoting]) -> None:
    while documents:
        indented, backslash, quote, word = documents.pop(0).groups()
        last_line = ("^\t*" if indented else "^") + re.escape(word) + "$\n?"
        end = re.compile(last_line, re.MULTILINE).search(script, len(found))
        length = (end.end() if end else len(script)) - len(found)
        found += [Quoting.LITERAL if backslash or quote else Quoting.DOUBLE] * length
