"""The values of a sweep: lists, ranges, file patterns and tables."""

import csv
import glob
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from jobferry.model.errors import InputError
from jobferry.model.sweep import Axis
from jobferry.model.units import counted
from jobferry.reading import values
from jobferry.reading.text import read_text

MOST_JOBS = 2_000_000
LARGEST_TABLE_MB = 256
MOST_COLUMNS = 16_384  # As many as Excel has.

_NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]{1,18})?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})(?:\s*\.\.\s*({_NUMBER}))?")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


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
        if (dashed := re.fullmatch(r"(0|[1-9][0-9]{0,8})-([1-9][0-9]{0,8})", ",".join(items))) and int(dashed[1]) < int(
            dashed[2]
        ):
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


def table_axis(path: Path) -> Axis:
    """CSV or TSV with a header. Blank rows, and blank columns with no name, are dropped."""
    text = read_text(path, LARGEST_TABLE_MB)
    rows = _rows(text, path)
    if not rows:
        raise InputError("is empty", str(path))
    (header_line, header), *body = rows
    if not body:
        raise InputError("has a header but no rows", f"{path}:{header_line}")
    if len(header) > MOST_COLUMNS:
        raise InputError(f"has more than the limit of {MOST_COLUMNS:,} columns", f"{path}:{header_line}")
    named = [position for position, name in enumerate(header) if name]
    title = (
        "; the names must be on the first line, with no title above" if len(named) < sum(map(bool, body[0][1])) else ""
    )
    for line, row in body:
        if len(row) <= named[-1] or any(row[len(header) :]):
            cause = f"has {counted(len(row), 'value')}, but the header on line {header_line} has {named[-1] + 1}"
            raise InputError(cause + title, f"{path}:{line}")
    for position, name in enumerate(header):
        # pandas and R write the rows' numbers first, under no name.
        if (
            not name
            and position
            and (stray := next((line for line, row in body if any(row[position : position + 1])), 0))
        ):
            raise InputError(f"has a value in column {position + 1}, which has no name{title}", f"{path}:{stray}")
    if twice := next((name for name, count in Counter(header).items() if name and count > 1), None):
        raise InputError(f"the column '{twice}' is there twice", f"{path}:{header_line}")
    if repeated := next((line for line, row in body if row == header), 0):
        raise InputError("repeats the header; remove this line", f"{path}:{repeated}")
    columns = tuple([row[at] for _, row in body] for at in named)
    if _begins_with_units(columns):
        raise InputError(
            "holds units, not a job; remove this line, or move it down if it is one", f"{path}:{body[0][0]}"
        )
    if _ends_with_totals(columns):
        raise InputError(
            "holds totals, not a job; remove this line, or move it up if it is one", f"{path}:{body[-1][0]}"
        )
    return Axis(tuple(header[at] for at in named), columns)


def _is_number(cell: str) -> bool:
    return re.fullmatch(_NUMBER, cell.replace(",", ".")) is not None


def _begins_with_units(columns: Sequence[list[str]]) -> bool:
    """The first row has words where the others have numbers, and nothing where they have words."""
    if len(columns[0]) < 3 or any(_is_number(column[0]) for column in columns):
        return False
    worded = [column for column in columns if column[0]]
    bracketed = all(re.fullmatch(r"[(\[].*[)\]]", column[0]) for column in worded)
    blank_above_text = any(column[1] and not column[0] for column in columns)
    return (bracketed or blank_above_text) and all(all(map(_is_number, column[1:])) for column in worded)


def _ends_with_totals(columns: Sequence[list[str]]) -> bool:
    """The last row is labelled so, and some number in it is the sum of those above."""
    if len(columns[0]) < 3 or not any(_TOTAL.fullmatch(column[-1]) for column in columns):
        return False
    numbers = ([float(cell.replace(",", ".")) for cell in column] for column in columns if all(map(_is_number, column)))
    return any(total and math.isclose(total, sum(above), rel_tol=1e-3) for *above, total in numbers)


def _rows(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """With their line numbers."""
    # Excel writes and reads a first line that names the separator.
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):
        text = text[declared.end() :]
    delimiter = declared[1] if declared else _delimiter(text, path)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append((line, cells))
                if len(rows) > MOST_JOBS + 1:
                    raise InputError(f"has more rows than the limit of {MOST_JOBS:,} jobs in one submission", str(path))
            line = reader.line_num + 1
    except csv.Error as error:
        advice = "check its quotes, and leave no space after a closing one"
        raise InputError(f"is not a table: {error}; {advice}", f"{path}:{line}") from None
    return rows


def _delimiter(text: str, path: Path) -> str:
    header = re.search(r"^.*[^\s,;\"].*$", text, re.MULTILINE)
    unquoted = re.sub(r'"[^"]*"', "", header[0].rstrip()) if header else ""
    if "\t" in unquoted or (path.suffix.lower() in (".tsv", ".tab") and not re.search("[,;]", unquoted)):
        return "\t"
    if "," in unquoted and ";" in unquoted:
        raise InputError("the header has both ',' and ';'; put sep=, or sep=; on a line above it", str(path))
    return ";" if ";" in unquoted else ","
