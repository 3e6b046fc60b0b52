"""The grammar of xRSL: text to a tree of groups and relations, with variables substituted."""

import re
from collections import ChainMap
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, repeat
from operator import add

from msgspec import Struct

from jobferry.model.errors import InputError

DEEPEST_NESTING = 50
MOST_SUBSTITUTED_MB = 64

_BARE = r"""[^\s+&|()=<>!"'^\#$\u2018\u2019\u201c\u201d]++"""
_PLAIN_VALUE = rf'\s*+(?:"[^"]*+"|{_BARE})(?=[\s()])'
# Most relations have no comment, variable or joined value in them. Each of those is one token,
# which halves the time for a large request.
_PLAIN_RELATION = (
    rf"\(\s*+(?![rR]_*[sS])[A-Za-z_]++\s*+=(?:{_PLAIN_VALUE}|\s*+\((?!\*)(?:{_PLAIN_VALUE})*+\s*+\))*+\s*+\)"
)
_PLAIN_PART = re.compile(rf'"[^"]*"|[()]|{_BARE}')
# Each token comes with the space and comments before it. An unclosed string or comment runs to the
# end, so that no text is scanned twice.
_TOKEN = re.compile(
    rf"""((?:\s++|\(\*.*?\*\))*+)(
        {_PLAIN_RELATION} | {_BARE} | \(\*.* | [()=]
        | "(?:[^"]++|"")*+"? | '(?:[^']++|'')*+'? | \^(.)(?:(?!\3).|\3\3)*+\3?
        | [!<>]= | \$\( | . | \Z
    )""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = frozenset({"=", "!=", "<", ">", "<=", ">="})
_TYPOGRAPHIC_QUOTES = frozenset("\u2018\u2019\u201c\u201d")
_PUNCTUATION = frozenset({*"+&|()=<>!#$", "", *_TYPOGRAPHIC_QUOTES})

Value = str | list["Value"]


class Relation(Struct, gc=False):
    name: str
    operator: str
    values: list[Value]
    position: int


class Group(Struct, gc=False):
    operator: str
    members: list["Relation | Group"]
    position: int


class Parser:
    """Positions count tokens; `origin` turns one into FILE:LINE."""

    def __init__(self, text: str, source: str) -> None:
        self.notes: list[str] = []
        self._source = source
        self._gaps: tuple[str, ...]
        self._tokens: tuple[str, ...]
        self._gaps, self._tokens, _ = zip(*_TOKEN.findall(text), ("", "", ""), strict=True)
        self._next = 0
        before_each = map(add, ("", *self._tokens), self._gaps)
        self._lines = list(accumulate(map(str.count, before_each, repeat("\n")), initial=1))[1:]
        self._substituted = 0

    def origin(self, position: int) -> str:
        return f"{self._source}:{self._lines[position]}"

    def error(self, cause: str, position: int) -> InputError:
        return InputError(cause, self.origin(position))

    def _unexpected(self, expected: str, opened_at: int | None = None) -> InputError:
        token = self._tokens[self._next]
        if token.startswith("(*"):
            return self.error("this comment is never closed with *)", self._next)
        if _opens(token) and token != "(" and opened_at is not None:
            return self.error(f"this ( is not closed before {token[:40]}", opened_at)
        if token in _TYPOGRAPHIC_QUOTES:
            return self.error(f"{token} is a typographic quote; use a plain one", self._next)
        if not token:
            if opened_at is not None:
                return self.error("this ( is never closed", opened_at)
            return self.error(f"expected {expected}, but the text ends", max(0, self._next - 1))
        advice = "; put text that holds it in quotes" if token[0] in _PUNCTUATION and token[0] not in "()" else ""
        return self.error(f"expected {expected}, not '{token[:40]}'{advice}", self._next)

    def parse(self) -> list[Relation | Group]:
        """One tree for each job."""
        if _opens(self._tokens[0]):
            raise self.error("a description starts with & for one job, or + for several", 0)
        top = self._specification(ChainMap(), 0)
        if self._tokens[self._next] == ")":
            raise self.error("this ) closes nothing", self._next)
        if self._tokens[self._next]:
            raise self._unexpected("( or the end")
        return _jobs(top)

    def _specification(self, variables: ChainMap[str, str], depth: int, several: bool = True) -> Relation | Group:
        tokens, start = self._tokens, self._next
        operator = tokens[start]
        if operator not in ("&", "|", "+"):
            return self._relation(variables, depth)
        if operator == "+" and not several:
            raise self.error("+ may stand only at the top, or directly inside another +", start)
        self._limit_depth(depth)
        self._next += 1
        if not _opens(tokens[self._next]):
            raise self._unexpected(f"( after {operator}")
        members: list[Relation | Group] = []
        inherited = variables
        while (token := tokens[opened_at := self._next])[:1] == "(" and token[1:2] != "*":
            self._next += 1
            if token != "(":
                name, values = _plain_relation(token)
                members.append(Relation(name, "=", values, opened_at))
                continue
            member = self._specification(variables, depth + 1, operator == "+")
            if tokens[self._next] != ")":
                raise self._unexpected(")", opened_at)
            self._next += 1
            if type(member) is Relation and member.name == "rslsubstitution" and operator != "+":
                variables = variables.new_child() if variables is inherited else variables
                variables.update(member.values)  # type: ignore[arg-type]
            else:
                members.append(member)
        return Group(operator, members, start)

    def _limit_depth(self, depth: int) -> None:
        if depth > DEEPEST_NESTING:
            raise self.error(f"nested more than {DEEPEST_NESTING} deep", self._next)

    def _relation(self, variables: ChainMap[str, str], depth: int) -> Relation:
        start = self._next
        if self._tokens[start][:1] in _PUNCTUATION:
            raise self._unexpected("an attribute's name")
        name = self._piece(variables).lower().replace("_", "")
        operator = self._tokens[self._next]
        if operator not in _OPERATORS:
            raise self._unexpected(f"= after {name}")
        self._next += 1
        if name == "rslsubstitution":
            return Relation(name, operator, self._definitions(variables, operator, depth), start)
        return Relation(name, operator, self._values(variables, depth), start)

    def _definitions(self, variables: ChainMap[str, str], operator: str, depth: int) -> list[Value]:
        """Read one by one, as a value may use the variables before it."""
        start, known = self._next, variables.new_child()
        while self._tokens[self._next] == "(":
            match self._list(known, depth):
                case [str(name), str(value)]:
                    known[name] = value
                case _:
                    known.maps[0].clear()
                    break
        if not known.maps[0] or operator != "=":
            raise self.error("rsl_substitution takes = and pairs such as (NAME value)", start)
        return [[name, value] for name, value in known.maps[0].items()]

    def _list(self, variables: Mapping[str, str], depth: int) -> list[Value]:
        opened_at = self._next
        self._limit_depth(depth)
        self._next += 1
        values = self._values(variables, depth + 1)
        if self._tokens[self._next] != ")":
            raise self._unexpected("a value or )", opened_at)
        self._next += 1
        return values

    def _values(self, variables: Mapping[str, str], depth: int) -> list[Value]:
        tokens, gaps = self._tokens, self._gaps
        values: list[Value] = []
        while (token := tokens[self._next]) != ")":
            if token == "(":
                values.append(self._list(variables, depth))
                continue
            if not _starts_piece(token):
                break
            pieces = [self._piece(variables)]
            while (token := tokens[self._next]) == "#" or (not gaps[self._next] and _starts_piece(token)):
                self._next += token == "#"
                pieces.append(self._piece(variables))
            values.append("".join(pieces))
        return values

    def _piece(self, variables: Mapping[str, str]) -> str:
        token = self._tokens[self._next]
        if not _starts_piece(token):
            raise self._unexpected("a value")
        self._next += 1
        first = token[0]
        if first not in "\"'^$":
            return token
        if first == "$":
            return self._variable(variables)
        quoted = token[1:] if first == "^" else token
        quote = quoted[:1]
        if not quote or quoted.count(quote) % 2:
            raise self.error(f"the string that starts with {token[:20]!r} is never closed", self._next - 1)
        text = quoted[1:-1].replace(quote * 2, quote)
        # The manual closes ^*...^* with both characters.
        return text.removesuffix("^") if first == "^" and quote != "^" else text

    def _variable(self, variables: Mapping[str, str]) -> str:
        start = self._next - 1
        if self._tokens[self._next] == "$(":
            raise self._unexpected("a variable's name")
        name = self._piece(variables)
        if self._tokens[self._next] != ")":
            raise self._unexpected(") after the variable's name", start)
        self._next += 1
        try:
            value = variables[name]
        except KeyError:
            self.notes.append(f"{self.origin(start)}: $({name}) is not defined, so it is empty")
            return ""
        self._substituted += len(value)
        if self._substituted > MOST_SUBSTITUTED_MB * 2**20:
            raise self.error(f"variables expand to more than {MOST_SUBSTITUTED_MB} MB", start)
        return value


@lru_cache(maxsize=256)
def _plain_relation(token: str) -> tuple[str, list[Value]]:
    """The values are shared between like relations, and must not be changed."""
    name, _, rest = token[1:-1].partition("=")
    values: list[Value] = []
    current = values
    for part in _PLAIN_PART.findall(rest):
        if part == "(":
            values.append(current := [])
        elif part == ")":
            current = values
        else:
            current.append(part.strip('"'))
    return name.strip().lower().replace("_", ""), values


def _opens(token: str) -> bool:
    return token.startswith("(") and not token.startswith("(*")


def _starts_piece(token: str) -> bool:
    return token[:1] not in _PUNCTUATION or token == "$("


def _jobs(tree: Relation | Group) -> list[Relation | Group]:
    if isinstance(tree, Group) and tree.operator == "+":
        return [job for member in tree.members for job in _jobs(member)]
    return [tree]
