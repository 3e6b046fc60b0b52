"""Reading workloads in the Standard Workload Format, plain or gzip."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from jobferry.model.errors import InputError
from jobferry.model.units import DAY

LONGEST_LINE = 1_000_000
MOST_LINES = 20_000_000

_FIELDS = 18
_COLUMNS = {"submit time": 1, "run time": 3, "processors": 4, "requested processors": 7, "requested time": 8}
_USER_COLUMN = 11
_LARGEST = 1e12
_SIZE = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*([0-9]{1,9})\b")
_FIRST_DAY = re.compile(r"(.+)@([0-9]{1,6}(?:\.[0-9]+)?)", re.DOTALL)


class TraceJob(Struct, frozen=True, gc=False):
    submit_s: int
    run_s: int
    cpus: int
    limit_s: int | None
    user: str


class Trace(Struct, frozen=True):
    cpus: int | None  # As its header says.
    jobs: list[TraceJob]  # In order of submission, the first at 0.

    def window(self, first_day: float, days: float | None) -> list[TraceJob]:
        """The jobs submitted in it, with times from its beginning."""
        begin_s = round(first_day * DAY)
        end_s = _LARGEST if days is None else begin_s + days * DAY
        inside = (job for job in self.jobs if begin_s <= job.submit_s < end_s)
        return [structs.replace(job, submit_s=job.submit_s - begin_s) for job in inside]


def path_and_day(written: str | Path) -> tuple[Path, float]:
    """Of TRACE[@FIRST_DAY]. A file whose own name ends like that is taken whole."""
    if isinstance(written, str) and (parts := _FIRST_DAY.fullmatch(written)) and not Path(written).exists():
        return Path(parts[1]), float(parts[2])
    return Path(written), 0


def read_trace(path: Path) -> Trace:
    """Jobs that never ran are left out, and one that outran its limit is stopped there."""
    sizes: dict[str, int] = {}
    jobs = []
    for number, line in _lines(path):
        if line.startswith(";"):
            if size := _SIZE.match(line):
                sizes[size[1]] = int(size[2])
        elif line:
            try:
                if job := _job(line.split(None, _FIELDS)):
                    jobs.append(job)
            except ValueError as error:
                raise InputError(str(error), f"{path}:{number}") from None
    if not jobs:
        raise InputError("holds no job that ran", str(path))
    jobs.sort(key=lambda job: job.submit_s)
    if first_s := jobs[0].submit_s:
        jobs = [structs.replace(job, submit_s=job.submit_s - first_s) for job in jobs]
    return Trace(sizes.get("MaxProcs") or sizes.get("MaxNodes") or None, jobs)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 0
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            # Old traces have comments in any encoding.
            text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if packed else file, "utf-8-sig", "replace")
            while line := text.readline(LONGEST_LINE):
                number += 1
                if "\0" in line:
                    raise InputError("holds a NUL character; save it as UTF-8 text, plain or gzip", f"{path}:{number}")
                if len(line) == LONGEST_LINE:
                    raise InputError(f"is longer than the limit of {LONGEST_LINE} characters", f"{path}:{number}")
                if number > MOST_LINES:
                    raise InputError(f"has more than the limit of {MOST_LINES} lines", str(path))
                yield number, line.strip()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"its gzip data is damaged: {error}", f"{path}:{number + 1}") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", str(path)) from None


def _job(fields: list[str]) -> TraceJob | None:
    """Some sites add fields of their own after the standard ones."""
    if len(fields) < _FIELDS:
        raise ValueError(f"a job has {_FIELDS} fields in the Standard Workload Format, and this line has {len(fields)}")
    for column, field in enumerate(fields[:_FIELDS], 1):
        try:
            float(field)
        except ValueError:
            raise ValueError(f"field {column}, '{field[:40]}', is not a number") from None
    submit_s, run_s, given, asked, limit_s = [_number(name, fields[column]) for name, column in _COLUMNS.items()]
    if submit_s < 0:
        raise ValueError("the job has no submit time")
    if run_s <= 0 or (cpus := given if given > 0 else asked) <= 0:
        return None
    if limit_s <= 0:
        return TraceJob(submit_s, run_s, cpus, None, fields[_USER_COLUMN])
    return TraceJob(submit_s, min(run_s, limit_s), cpus, limit_s, fields[_USER_COLUMN])


def _number(name: str, field: str) -> int:
    """Any below 0 is unknown. Where MetaCentrum lacks a job's end, its run time is minus its start."""
    if not abs(value := float(field)) < _LARGEST:
        raise ValueError(f"{name} cannot be {field[:40]}")
    return round(value)
