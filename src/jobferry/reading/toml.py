"""TOML tables that know the line of each key."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from jobferry.model.errors import InputError, suggestion

T = TypeVar("T")

_KEY_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_KEY_PART}(?:\s*\.\s*{_KEY_PART})*"
_HEADER = re.compile(rf"\s*\[+\s*({_KEY})\s*\]+\s*(?:#|$)")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")


class Table:
    def __init__(self, values: dict[str, Any], path: Path, lines: list[str], keys: tuple[str, ...] = ()) -> None:
        self.values = values
        self.path = path
        self._lines = lines
        self._keys = keys

    @classmethod
    def parse(cls, text: str, path: Path) -> "Table":
        lines = text.split("\n")
        try:
            return cls(tomllib.loads(text), path, lines)
        except RecursionError:
            raise InputError("is nested too deeply", str(path)) from None
        except ValueError as error:
            raise _syntax_error(str(error), path, lines) from None

    def origin(self, key: str | None = None, near: str | None = None) -> str:
        """FILE:LINE of a key, or of the first line from there on that holds `near`."""
        number = self._line_of((*self._keys, key) if key else self._keys)
        if near:
            later = enumerate(self._lines[number - 1 :], number)
            number = next((found for found, line in later if near in line), number)
        return f"{self.path}:{number}"

    def _line_of(self, wanted: tuple[str, ...]) -> int:
        section: tuple[str, ...] = ()
        best_line, best_depth = 1, 0
        for number, line in enumerate(self._lines, 1):
            if header := _HEADER.match(line):
                keys = section = _split_key(header[1])
            elif assignment := _ASSIGNMENT.match(line):
                keys = section + _split_key(assignment[1])
            else:
                continue
            depth = min(len(keys), len(wanted))
            if depth > best_depth and keys[:depth] == wanted[:depth]:
                best_line, best_depth = number, depth
        return best_line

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


def _split_key(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_KEY_PART, key))


def _syntax_error(message: str, path: Path, lines: list[str]) -> InputError:
    position = re.search(r" \(at line (\d+), column \d+\)", message)
    number = int(position[1]) if position else len(lines)
    cause = message[: position.start()] if position else message
    line = lines[number - 1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        cause += "; use plain quotes, not typographic ones"
    elif "\u00a0" in line:
        cause += "; the line holds a no-break space"
    elif re.search(r"=\s*[^\s\"'\[{]", line) and "overwrite" not in cause:
        cause += "; text, sizes and durations need quotes"
    return InputError(f"not valid TOML: {cause}", f"{path}:{number}")
