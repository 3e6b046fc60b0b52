"""Versioned names such as PYTHON-3.12, compared as xRSL compares runtime environments."""

import re
from collections.abc import Iterable
from itertools import zip_longest

_VERSION_START = re.compile(r"-(?=[0-9])")
_NUMBER = re.compile(r"[0-9]{1,100}")


def split_version(software: str) -> tuple[str, tuple[str, ...]]:
    """The name, in lower case, ends at the first "-" before a digit."""
    name, *version = _VERSION_START.split(software.lower(), maxsplit=1)
    return name, tuple(re.split(r"[.-]", version[0])) if version else ()


def _compare(left: str, right: str) -> int | None:
    """The sign of left - right; None when the two have no order."""
    (left_name, left_version), (right_name, right_version) = split_version(left), split_version(right)
    if left_name != right_name:
        return None
    if not left_version or not right_version:
        return bool(left_version) - bool(right_version)
    for ours, theirs in zip_longest(left_version, right_version, fillvalue="0"):
        if ours == theirs:
            continue
        if not (_NUMBER.fullmatch(ours) and _NUMBER.fullmatch(theirs)):
            return None
        if int(ours) != int(theirs):
            return 1 if int(ours) > int(theirs) else -1
    return 0


_ACCEPTED_SIGNS = {">": (1,), ">=": (0, 1), "<": (-1,), "<=": (-1, 0)}


def meets(installed: str, operator: str, wanted: str) -> bool:
    """`=` needs the same text, apart from case; the orderings compare numbers, so 1.0 >= 1."""
    if operator in ("=", "!="):
        return (installed.lower() == wanted.lower()) == (operator == "=")
    return _compare(installed, wanted) in _ACCEPTED_SIGNS[operator]


def satisfied(installed: Iterable[str], operator: str, wanted: str) -> bool:
    """`!=` must hold for every entry, the others for any."""
    quantifier = all if operator == "!=" else any
    return quantifier(meets(entry, operator, wanted) for entry in installed)


def highest(entries: Iterable[str]) -> str:
    best, *others = entries
    for entry in others:
        if _compare(entry, best) == 1:
            best = entry
    return best
