"""Durations and sizes as people write them. Each parser raises ValueError with the cause."""

import math
import re
from fractions import Fraction
from functools import lru_cache

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
LONGEST_DURATION_S = 3650 * DAY
LARGEST_SIZE_MB = 2**40

_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_TIME_UNITS = {
    name: seconds
    for seconds, names in {
        WEEK: "w wk wks week weeks",
        DAY: "d day days",
        HOUR: "h hr hrs hour hours",
        MINUTE: "m min mins minute minutes",
        1: "s sec secs second seconds",
    }.items()
    for name in names.split()
}
_NEXT_SMALLER = {WEEK: DAY, DAY: HOUR, HOUR: MINUTE, MINUTE: 1}
_TIME_PART = re.compile(rf"({_NUMBER})\s*(?:([a-z]+)(?:\s*,|\s+and\b)?\s*|$)")
_CLOCK = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9])")
_ISO = re.compile(
    rf"p(?:({_NUMBER})y)?(?:({_NUMBER})m)?(?:({_NUMBER})w)?(?:({_NUMBER})d)?"
    rf"(?:t(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?)?"
)
_ISO_UNITS = (365 * DAY, 30 * DAY, WEEK, DAY, HOUR, MINUTE, 1)
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgtp])(?:i?b)?|(b))?")
_SIZE_UNITS_MB = {unit: Fraction(1024) ** (power - 2) for power, unit in enumerate("bkmgtp")}


@lru_cache(maxsize=1024)
def parse_duration(text: str, bare_unit_s: int = MINUTE) -> int:
    """Whole seconds, rounded up. A number with no unit counts in `bare_unit_s`."""
    written = text.strip().lower()
    if ambiguous := re.fullmatch(r"([0-9]+):([0-9]+)", written):
        first, second = ambiguous.groups()
        raise ValueError(
            f"'{text}' is ambiguous: write {first}:{second}:00 for hours and minutes, "
            f"or 0:{first}:{second} for minutes and seconds"
        )
    seconds = _seconds(written, bare_unit_s)
    if seconds is None:
        raise ValueError(f"'{text}' is not a duration; write one like 90m, 1.5 hours or 1:30:00")
    if seconds > LONGEST_DURATION_S:
        raise ValueError(f"'{text}' is more than ten years")
    return math.ceil(seconds)


def _seconds(written: str, bare_unit_s: int) -> Fraction | int | None:
    if clock := _CLOCK.fullmatch(written):
        return sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (DAY, HOUR, MINUTE, 1), strict=True))
    if (iso := _ISO.fullmatch(written)) and any(iso.groups()):
        return sum(Fraction(part or 0) * unit for part, unit in zip(iso.groups(), _ISO_UNITS, strict=True))
    total, position = Fraction(0), 0
    implied: int | None = bare_unit_s
    used: set[int] = set()
    while part := _TIME_PART.match(written, position):
        unit = _TIME_UNITS.get(part[2]) if part[2] else implied
        if unit is None or unit in used:
            return None
        used.add(unit)
        total += Fraction(part[1]) * unit
        position, implied = part.end(), _NEXT_SMALLER.get(unit)
    return total if used and position == len(written) else None


@lru_cache(maxsize=1024)
def parse_size_mb(text: str) -> int:
    """Whole megabytes, rounded up. A bare number is megabytes; 1G is 1024M, as in batch systems."""
    size = _SIZE.fullmatch(text.strip().lower())
    if not size:
        raise ValueError(f"'{text}' is not a size; write one like 500M or 2GB")
    megabytes = math.ceil(Fraction(size[1]) * _SIZE_UNITS_MB[size[2] or size[3] or "m"])
    if megabytes > LARGEST_SIZE_MB:
        raise ValueError(f"'{text}' is more than any machine has")
    return megabytes


def format_duration(seconds: int) -> str:
    parts = []
    for unit, letter in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (1, "s")):
        count, seconds = divmod(seconds, unit)
        if count:
            parts.append(f"{count}{letter}")
    return "".join(parts) or "0s"


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TB"


def format_megabytes(size_mb: int) -> str:
    """Exact, so that a limit and a request just above it never print alike."""
    return f"{size_mb // 1024} GB" if size_mb and size_mb % 1024 == 0 else f"{size_mb} MB"


def and_more(first: str, others: int) -> str:
    return f"{first} and {others} more" if others else first


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
