"""TOML tables that know the line of each key."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from jobferry.model.errors import InputError, suggestion

T = TypeVar("T")

DEEPEST_NESTING = 50
_LINES_SEARCHED, _CHARACTERS_SEARCHED = 100, 2000
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
_KEY = rf"{_KEY_PART}(?:\s*\.\s*{_KEY_PART})*"
_HEADER = re.compile(rf"\s*\[+\s*({_KEY})\s*\]+\s*(?:#|$)")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")
# tomllib's time and memory grow with the square of a dotted key's length.
_ENDLESS_KEY = re.compile(rf"\.(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{4 * DEEPEST_NESTING}}}")


class _Lines:
    """Where keys and values stand in a file. Asking about each in turn takes one pass, not one for each."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._last_found: dict[int, int] = {}

    @cached_property
    def _first_lines(self) -> dict[tuple[str, ...], int]:
        first_lines: dict[tuple[str, ...], int] = {}
        section: tuple[str, ...] = ()
        for number, line in enumerate(self._lines, 1):
            if header := _HEADER.match(line):
                keys = section = _split_key(header[1])
            elif assignment := _ASSIGNMENT.match(line):
                keys = section + _split_key(assignment[1])
            else:
                continue
            for depth in range(len(keys)):
                first_lines.setdefault(keys[: depth + 1], number)
        return first_lines

    def of_key(self, keys: tuple[str, ...]) -> int:
        """Or of the nearest table around it that has a line of its own."""
        around = (self._first_lines.get(keys[:depth]) for depth in range(len(keys), 0, -1))
        return next(filter(None, around), 1)

    def holding(self, text: str, start: int) -> int:
        """Of an item of the list that begins at `start`. Items are asked for in order, so it follows the last."""
        last = self._last_found.get(start, start)
        for number in range(last, min(last + _LINES_SEARCHED, len(self._lines) + 1)):
            if self._lines[number - 1].find(text, 0, _CHARACTERS_SEARCHED) >= 0:
                self._last_found[start] = number
                return number
        return last


class Table:
    def __init__(self, values: dict[str, Any], path: Path, lines: _Lines, keys: tuple[str, ...] = ()) -> None:
        self.values = values
        self.path = path
        self._lines = lines
        self._keys = keys

    @classmethod
    def parse(cls, text: str, path: Path) -> "Table":
        try:
            values = None if _ENDLESS_KEY.search(text) else tomllib.loads(text)
        except RecursionError:
            values = None
        except ValueError as error:
            raise _syntax_error(str(error), path, text.split("\n")) from None
        if values is None or _is_too_deep(values):
            raise InputError(f"is nested more than {DEEPEST_NESTING} deep", str(path))
        return cls(values, path, _Lines(text))

    def origin(self, key: str | None = None, near: str | None = None) -> str:
        """FILE:LINE of a key, or of the item of its list that holds `near`."""
        number = self._lines.of_key((*self._keys, key) if key else self._keys)
        return f"{self.path}:{self._lines.holding(near, number) if near else number}"

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"{key}: {error}", self.origin(key)) from None

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                raise InputError(f"unknown key '{key}'{suggestion(key, known)}", self.origin(key))

    def checked(self, checks: Mapping[str, Callable[[object], T]]) -> dict[str, T]:
        """The values of those keys in `checks` that the table has."""
        found = {}
        for key, value in self.values.items():
            if key in checks:
                with self.blaming(key):
                    found[key] = checks[key](value)
        return found

    def table(self, key: str) -> "Table":
        """An absent table is an empty one."""
        values = self.values.get(key, {})
        if not isinstance(values, dict):
            name = ".".join((*self._keys, key))
            raise InputError(f"'{key}' must be a table, written [{name}]", self.origin(key))
        return Table(values, self.path, self._lines, (*self._keys, key))

    def mapping(
        self, key: str, check: Callable[[object], T], check_name: Callable[[object], str] = str
    ) -> dict[str, T]:
        """A table whose keys the user chooses."""
        inner = self.table(key)
        for name, value in inner.values.items():
            with inner.blaming(name):
                if isinstance(value, dict):
                    raise ValueError("a name with a dot in it must be in quotes")
                check_name(name)
        return inner.checked(dict.fromkeys(inner.values, check))


def _is_too_deep(values: dict[str, Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(DEEPEST_NESTING + 1):
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if isinstance(member, dict | list)]
    return bool(level)


def _split_key(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_KEY_PART, key))


def _syntax_error(message: str, path: Path, lines: list[str]) -> InputError:
    position = re.search(r" \(at line (\d+), column \d+\)", message)
    number = int(position[1]) if position else len(lines)
    cause = message[: position.start()] if position else message
    line = lines[number - 1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        cause += "; use plain quotes, not typographic ones"
    elif line.lstrip().startswith("```"):
        cause += "; remove the ``` lines around it"
    elif "\u00a0" in line:
        cause += "; the line holds a no-break space"
    elif re.search(r"=\s*[^\s\"'\[{]", line) and "overwrite" not in cause:
        cause += "; text, sizes and durations need quotes"
    return InputError(f"not valid TOML: {cause}", f"{path}:{number}")
