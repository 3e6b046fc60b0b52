"""Where a place in a shell script stands: bare, in quotes, in a here-document, or in text for another shell."""

import re
from collections.abc import Iterator
from enum import Enum

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")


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

_WORD = r"""(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|[^\s;|&()`'"\\])++"""
_SHELL_OPTIONS = r"(?:[ \t]+-[\w-]*+(?:(?<=o)[ \t]+\w++)?){0,5}?[ \t]*"
_READER = re.compile(rf"(?<![\w.-])(?:({'|'.join(SHELLS)})|eval|ssh)\b")
# What follows the reader's name. The last group to match is the text that it gets.
_FOR_A_SHELL = re.compile(
    rf"{_SHELL_OPTIONS}(?:[ \t]-[abd-zA-Z]*+c[a-zA-Z]*+[ \t]+({_WORD})"
    r"|<<-?[ \t]*(?P<end>\w++).*+((?:\n(?!\t*(?P=end)$).*+)*+))",
    re.MULTILINE,
)
_ALL_ARGUMENTS = re.compile(rf"((?:[ \t]+{_WORD})++)")
_COMMAND_START = re.compile(r"(?:^|[\n;&|({`!]|\b(?:if|then|else|do|exec|time))[ \t]*\Z")


def read_again(script: str, quoting: list[Quoting]) -> Iterator[range]:
    """The parts that a second shell reads once this one has expanded them: by `sh -c`, `sh <<END`, `eval` or `ssh`."""
    at = 0
    while reader := _READER.search(script, at):
        start, at = reader.span()
        if quoting[start] is not Quoting.BARE:
            continue
        # A shell may follow a wrapper such as xargs, but `eval` is also a usual argument.
        if not reader[1] and not _COMMAND_START.search(script, max(0, start - 80), start):
            continue
        if text := (_FOR_A_SHELL if reader[1] else _ALL_ARGUMENTS).match(script, at):
            yield range(*text.span(text.lastindex or 0))
            at = text.end()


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
