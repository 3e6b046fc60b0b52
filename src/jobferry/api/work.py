"""Describing work with Python's own values."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import TypedDict, Unpack

from msgspec import structs

from jobferry.describe.axes import MOST_JOBS
from jobferry.describe.read import Description, describe, first_numbers
from jobferry.model.errors import InputError, suggestion
from jobferry.model.job import Job
from jobferry.model.search import Search
from jobferry.model.units import counted

PathLike = str | os.PathLike[str]
Value = PathLike | int | float


class Options(TypedDict, total=False):
    """The keys of a TOML job file, and two more flags."""

    name: str
    cpus: int
    nodes: int
    tasks: int
    memory: str | int
    gpus: str | int
    time: str | float | timedelta
    inputs: Iterable[PathLike | Mapping[str, PathLike]]
    exclude: Iterable[str]
    outputs: Iterable[PathLike]
    keep: Mapping[str, str]
    checkpoint: PathLike
    each: Mapping[str, Iterable[Value]]
    table: PathLike | Iterable[Mapping[str, Value]]
    keep_going: bool
    stdin: PathLike
    env: Mapping[str, Value]
    needs: Iterable[str]
    chdir: PathLike
    retries: int
    cluster: Iterable[str]
    queue: Iterable[str]
    any_queue: bool
    system: str
    directives: Iterable[str]
    policy: str
    seed: int
    giis: Iterable[str]
    subject: str
    vo: str


class Work:
    """Jobs that are described, but not yet submitted. Make it with `job` or `load`."""

    def __init__(self, description: Description) -> None:
        self.description = description

    def __len__(self) -> int:
        return sum(sweep.count for sweep in self.description.sweeps)

    def __iter__(self) -> Iterator[Job]:
        return self.description.each_job()

    def __repr__(self) -> str:
        return f"<Work {self.description.sweeps[0].title!r}: {counted(len(self), 'job')}>"


def job(command: str | Sequence[Value], **options: Unpack[Options]) -> Work:
    """One job or, with `each` or `table`, a sweep. A string is read by sh; a list is not."""
    return _described([], {"command": command, **options})


def load(*files: PathLike, **options: Unpack[Options]) -> Work:
    """The jobs in TOML or xRSL files or batch scripts. Options override the files."""
    return _described([Path(file) for file in files], options)


def _described(files: list[Path], options: Mapping[str, object]) -> Work:
    for key in options.keys() - {"command", *Options.__annotations__}:
        raise InputError(f"unknown option '{key}'{suggestion(key, Options.__annotations__)}")
    try:
        return Work(describe(files, {key: plain(value) for key, value in options.items()}))
    except InputError as error:
        raise InputError(error.cause, error.origin.removeprefix("--")) from None


def plain(value: object) -> object:
    """As TOML would give it."""
    if value is None or type(value) in (str, int, float, bool, bytes):
        return value
    if isinstance(value, str):
        return str.__str__(value)  # Its characters, whatever its class prints.
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, range) and value[MOST_JOBS:]:
        raise InputError(f"{value} has more values than the limit of {MOST_JOBS:,} jobs in one submission")
    return [plain(item) for item in value] if isinstance(value, Iterable) else value


def joined(work: Work | Iterable[Work]) -> Description:
    """As one submission, numbered in order. Of the options for placement, the first that is given counts."""
    if isinstance(work, Work):
        return work.description
    parts = list(work) if isinstance(work, Iterable) else []
    if not parts or not all(isinstance(part, Work) for part in parts):
        raise InputError("give what jobferry.job() or jobferry.load() returns, or a list of those")
    descriptions = [part.description for part in parts]
    sweeps = [sweep for description in descriptions for sweep in description.sweeps]
    firsts = first_numbers([sweep.count for sweep in sweeps])
    return Description(
        [structs.replace(sweep, first=next(firsts)) for sweep in sweeps],
        [note for description in descriptions for note in description.notes],
        policy=next((each.policy for each in descriptions if each.policy), None),
        seed=next((each.seed for each in descriptions if each.seed is not None), None),
        keep_going=any(each.keep_going for each in descriptions),
        search=next((each.search for each in descriptions if each.search != Search()), Search()),
    )
