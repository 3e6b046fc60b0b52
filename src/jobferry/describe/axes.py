"""The values of a sweep: lists, ranges, file patterns and rows."""

import glob
import re
from decimal import Decimal
from pathlib import Path

from jobferry.model.sweep import Axis
from jobferry.reading import values

MOST_JOBS = 2_000_000

_NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]{1,18})?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})(?:\s*\.\.\s*({_NUMBER}))?")


def too_many(count: int) -> str:
    return f"{count:,} jobs are more than the limit of {MOST_JOBS:,} in one submission"


def each_axis(name: str, given: object, base: Path) -> Axis:
    """A list is taken as it stands. Text is items between commas, each a value, a range or a pattern."""
    if not re.fullmatch(r"[^\W\d][\w.-]*", name):
        raise ValueError(f"'{name}' is not a parameter's name; write NAME=a,b,c or NAME=1..100")
    if isinstance(given, list):
        column = _column(given)
        items = []
    else:
        items = [item.strip() for item in values.scalar(given).split(",")]
        if "" in items:
            raise ValueError(f"'{name}' has an empty value")
        dashed = re.fullmatch(r"(0|[1-9][0-9]{0,8})-([1-9][0-9]{0,8})", ",".join(items))
        if dashed and int(dashed[1]) < int(dashed[2]):
            raise ValueError(f"'{dashed[0]}' would be one value; for a range, write {dashed[1]}..{dashed[2]}")
        column = []
        for item in items:
            column += _expanded(item, base)
            if len(column) > MOST_JOBS:
                raise ValueError(too_many(len(column)))
    if not column:
        raise ValueError(f"'{name}' has no values")
    return Axis((name,), (column,), of_files=bool(items) and all(map(_is_pattern, items)))


def rows_axis(rows: list[object]) -> Axis:
    """A table that is written out: each row maps the same names to values."""
    tables = [row for row in rows if isinstance(row, dict) and row]
    if not rows or len(tables) < len(rows):
        raise ValueError("is a file's name, or a list of rows that each map names to values")
    names = tables[0].keys()
    for number, row in enumerate(tables, 1):
        if row.keys() != names:
            raise ValueError(f"row {number} has the names {', '.join(row)}, but the first has {', '.join(names)}")
    return Axis(tuple(names), tuple(_column([row[name] for row in tables]) for name in names))


def _column(given: list[object]) -> list[str]:
    return [str(value).lower() if isinstance(value, bool) else values.scalar(value) for value in given]


def _is_pattern(item: str) -> bool:
    return "://" not in item and ("*" in item or "?" in item or "]" in item.partition("[")[2][1:])


def _expanded(item: str, base: Path) -> list[str]:
    if bounds := _RANGE.fullmatch(item):
        return _range(*bounds.groups())
    if re.fullmatch(r"(?=.*[0-9]\.\.)[-0-9.]++|\.\.[0-9]+", item):
        raise ValueError(f"'{item}' is not a range; write FIRST..LAST or FIRST..LAST..STEP")
    if not _is_pattern(item):
        return [item]
    pattern = glob.escape(str(Path.home())) + item[1:] if item.startswith("~/") else item
    if not (found := sorted(glob.glob(pattern, root_dir=base, recursive=True))):  # noqa: PTH207 - keeps names as written
        raise ValueError(f"no file matches '{item}'")
    return [values.text(name) for name in found]


def _range(first: str, last: str, step: str | None) -> list[str]:
    """Both ends are included. Leading zeros set the width, and decimals the precision."""
    places = max(len(number.partition(".")[2]) for number in (first, last, step or ""))
    start, stop, stride = (int(Decimal(number).scaleb(places)) for number in (first, last, step or "1"))
    if not stride:
        raise ValueError("a range's step cannot be 0")
    if start > stop and not step:
        raise ValueError(f"{first}..{last} runs backwards; if that is meant, write {first}..{last}..-1")
    numbers = range(start, stop + 1, abs(stride)) if start <= stop else range(start, stop - 1, -abs(stride))
    if (count := abs(stop - start) // abs(stride) + 1) > MOST_JOBS:
        raise ValueError(too_many(count))
    if places:
        return [f"{Decimal(number).scaleb(-places):f}" for number in numbers]
    width = max((len(end) for end in (first, last) if re.match(r"-?0[0-9]", end)), default=0)
    return [str(number).zfill(width) for number in numbers]
