"""Checks of single values, whether typed as a flag or written in a file. Each raises ValueError."""

import re
from collections.abc import Callable
from datetime import time
from typing import TypeVar

from jobferry.model import units

T = TypeVar("T")
LARGEST_COUNT = 10_000_000
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def text(value: object) -> str:
    """No text is quoted back, as it may be a password."""
    if not isinstance(value, str):
        found = "a table" if isinstance(value, dict) else "a list" if isinstance(value, list | tuple) else value
        raise ValueError(f"expected text in quotes, not {found}")
    if _NOT_TEXT.search(value):
        raise ValueError("a value holds a NUL or bytes that are not UTF-8")
    return value


def word(value: object) -> str:
    """A name, in which surrounding space is a slip."""
    if not (stripped := text(value).strip()):
        raise ValueError("must not be empty")
    return stripped


def scalar(value: object) -> str:
    """Text, or a number that was written without quotes."""
    return str(value) if type(value) in (int, float) else text(value)


def natural(value: object) -> int:
    if type(value) not in (int, str) or not re.fullmatch(r"[0-9]{1,18}", str(value).strip()):
        raise ValueError(f"'{value}' is not a whole number, 0 or more")
    if (number := int(str(value))) > LARGEST_COUNT:
        raise ValueError(f"{number} is above the limit of {LARGEST_COUNT}")
    return number


def positive(value: object) -> int:
    if (number := natural(value)) == 0:
        raise ValueError("must be at least 1")
    return number


def score(value: object) -> float:
    written = scalar(value).strip()
    if not re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", written) or not float(written):
        raise ValueError(f"'{value}' is not a number above 0")
    return float(written)


def seconds(value: object) -> int:
    """An interval, in which a bare number is seconds."""
    return _duration(value, bare_unit_s=1)


def duration(value: object) -> int:
    """A job's time, in which a bare number is minutes."""
    if (duration_s := _duration(value, units.MINUTE)) == 0:
        raise ValueError("must be longer than 0")
    return duration_s


def _duration(value: object, bare_unit_s: int) -> int:
    # TOML reads an unquoted 01:30:00 as a time of day.
    return units.parse_duration(str(value) if isinstance(value, time) else scalar(value), bare_unit_s)


def megabytes(value: object) -> int:
    if (size_mb := units.parse_size_mb(scalar(value))) == 0:
        raise ValueError("must be more than 0")
    return size_mb


def variable_name(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name := text(value)):
        raise ValueError(f"'{name}' is not a variable's name: use letters, digits and _")
    return name


def directive(value: object) -> str:
    """One option of the submit command. A bare word would be taken for the script to run."""
    if not (option := word(value)).startswith("-") or option in ("-", "--"):
        raise ValueError(f"'{option}' is not an option; write each as one item, such as --constraint=avx512")
    return option


def list_of(check: Callable[[object], T]) -> Callable[[object], tuple[T, ...]]:
    """A lone value stands for a list of one."""
    return lambda value: tuple(map(check, value if isinstance(value, list | tuple) else [value]))
