"""A sweep's values from a CSV or TSV file, as spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jobferry.describe.axes import MOST_JOBS
from jobferry.model.errors import InputError
from jobferry.model.sweep import Axis
from jobferry.model.units import counted
from jobferry.reading.text import read_text

LARGEST_TABLE_MB = 256
MOST_COLUMNS = 16_384  # As many as Excel has.

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

_SUMMARY_ROWS = 3
_SUMMARY = re.compile(r"(?:grand |sub-?)?(?:totals?|sum|(mean|average|avg))(?:[:.]| .*)?", re.IGNORECASE)
_REDUCTIONS = frozenset({"none", "min", "max", "median", "sum", "mean", "average", "avg"})
_UNIT = re.compile(
    r"[(\[].*[)\]]|-+|%|°[CF]?|h|days?|(?:[pnuµμmckMG]?(?:g|m|s|[lL]|M|mol|Hz|e?V|J|W|Pa|B|K|bp))(?:/\w{1,3})?"
)
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,'\s]{0,40}(?:[eE][-+]?[0-9]{1,2})?")


def table_axis(path: Path) -> Axis:
    """It has a header. Blank rows, and blank columns with no name, are dropped."""
    if not (rows := _rows(read_text(path, LARGEST_TABLE_MB), path)):
        raise InputError("is empty", str(path))
    (header_line, header), *body = rows
    if not body:
        raise InputError("has a header but no rows", f"{path}:{header_line}")
    if len(header) > MOST_COLUMNS:
        raise InputError(f"has more than the limit of {MOST_COLUMNS:,} columns", f"{path}:{header_line}")
    named = [position for position, name in enumerate(header) if name]
    _require_shape(rows[0], body, named, path)
    if twice := next((name for name, count in Counter(header).items() if name and count > 1), None):
        raise InputError(f"the column '{twice}' is there twice", f"{path}:{header_line}")
    if repeated := next((line for line, row in body if row == header), 0):
        raise InputError("repeats the header; remove this line", f"{path}:{repeated}")
    columns = tuple([row[at] for _, row in body] for at in named)
    if _begins_with_units(columns):
        cause = "holds units, not a job; remove this line, or move it down if it is one"
        raise InputError(cause, f"{path}:{body[0][0]}")
    for at in range(max(2, len(body) - _SUMMARY_ROWS), len(body)):
        if _sums_up(columns, at):
            cause = "holds totals or means, not a job; remove this line, or move it to the top if it is one"
            raise InputError(cause, f"{path}:{body[at][0]}")
    return Axis(tuple(header[at] for at in named), columns)


def _require_shape(heading: Row, body: list[Row], named: list[int], path: Path) -> None:
    """Each row has a cell under each name, and no value elsewhere."""
    header_line, header = heading
    titled = len(named) < sum(map(bool, body[0][1]))
    advice = "; the names must be on the first line, with no title above" if titled else ""
    for line, row in body:
        if len(row) <= named[-1] or any(row[len(header) :]):
            cause = f"has {counted(len(row), 'value')}, but the header on line {header_line} has {named[-1] + 1}"
            raise InputError(cause + advice, f"{path}:{line}")
    # pandas and R write the rows' numbers first, under no name.
    for position in (position for position, name in enumerate(header) if position and not name):
        if stray := next((line for line, row in body if any(row[position : position + 1])), 0):
            raise InputError(f"has a value in column {position + 1}, which has no name{advice}", f"{path}:{stray}")


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _begins_with_units(columns: Sequence[list[str]]) -> bool:
    """The first row has only brackets, dashes or common units, above numbers. A word such as `auto` may be a value."""
    worded = [column for column in columns if column[0]]
    return len(columns[0]) > 2 and all(
        _UNIT.fullmatch(column[0]) and all(map(_is_number, column[1:])) for column in worded
    )


def _sums_up(columns: Sequence[list[str]], at: int) -> bool:
    """A label is not enough, as `sum` and `mean` are also values that a parameter may have."""
    labelled = [(column, label) for column in columns if (label := _SUMMARY.fullmatch(column[at]))]
    figures = [column[: at + 1] for column in columns if _is_number(column[at])]
    varied = [column for column in figures if len(set(filter(None, column[:-1]))) > 1]
    if not labelled:
        # With no name where every other row has one.
        first = columns[0]
        unnamed = not first[at] and all(cell and not _is_number(cell) for cell in first[:at])
        return unnamed and bool(varied) and all(_adds_up(column, mean=False) for column in figures)
    column, label = labelled[0]
    if "total" in label[0].lower() and any(not other[at] and all(other[:at]) for other in columns):
        return True
    # In 1, 2, 3 the last is the sum of the others, but it is only counting on.
    telling = [each for each in varied if not _counts_on(each)]
    among_its_kind = any(cell.lower() in _REDUCTIONS for cell in column[:at])
    return bool(telling) and not among_its_kind and all(_adds_up(each, mean=bool(label[1])) for each in varied)


def _counts_on(cells: list[str]) -> bool:
    return cells == [str(number) for number in range(1, len(cells) + 1)]


def _adds_up(cells: list[str], mean: bool) -> bool:
    """Whether the last is the sum or the mean of those above, with a point or a comma before the decimals."""
    for grouping, point in (",.", ".,"):
        try:
            *above, last = (float(re.sub(rf"[{grouping}'\s]", "", cell).replace(point, ".")) for cell in cells if cell)
        except ValueError:
            continue
        expected = sum(above) / (len(above) if mean else 1) if above else 0
        if last and math.isclose(last, expected, rel_tol=0.01 if mean else 1e-3):
            return True
    return False


def _rows(text: str, path: Path) -> list[Row]:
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
