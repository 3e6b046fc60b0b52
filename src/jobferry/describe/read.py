"""Job files and flags to jobs."""

import math
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from jobferry.batch.table import SYSTEMS, one_of
from jobferry.describe.axes import MOST_JOBS, too_many
from jobferry.describe.draft import Draft, axes_of, finish
from jobferry.describe.options import read_flags
from jobferry.describe.sweeps import job_at, jobs_of, make_sweep
from jobferry.model.errors import InputError
from jobferry.model.job import Job, Source
from jobferry.model.search import Search
from jobferry.model.sweep import Sweep
from jobferry.reading.text import read_text


class Description(Struct):
    """`notes` tell the user of things that are legal but may surprise."""

    sweeps: list[Sweep]
    notes: list[str]
    policy: str | None = None
    seed: int | None = None
    keep_going: bool = False
    search: Search = Search()

    @property
    def jobs(self) -> list[Job]:
        return list(self.each_job())

    def each_job(self) -> Iterator[Job]:
        return (job for sweep in self.sweeps for job in jobs_of(sweep))

    def distinct_jobs(self) -> Iterator[Job]:
        """Enough of them to show every input and requirement."""
        for sweep in self.sweeps:
            yield from [job_at(sweep, sweep.first)] if sweep.uniform else jobs_of(sweep)


def describe(files: Sequence[Path], flags: Mapping[str, object], base: Path | None = None) -> Description:
    """Flags override the files. Inputs are not looked at: see `require_inputs`."""
    base = base or Path.cwd()
    overrides = read_flags(flags, base)
    if not files and not overrides.command:
        raise InputError("give a job file, or a command after --")
    notes: list[str] = []
    drafts = [draft for path in files for draft in _read_file(path, base, overrides, notes)] if files else [Draft()]
    description = description_of(drafts, overrides, base, notes)
    if not files:
        notes += _files_left_behind(next(description.distinct_jobs()), base)
    return description


def first_numbers(counts: Sequence[int]) -> Iterator[int]:
    """Of sweeps of these sizes in one submission. Raises InputError if that would hold too many jobs."""
    if sum(counts) > MOST_JOBS:
        raise InputError(too_many(sum(counts)))
    return accumulate(counts, initial=1)


def description_of(drafts: Sequence[Draft], overrides: Draft, base: Path, notes: list[str]) -> Description:
    axes = [axes_of(draft, overrides) for draft in drafts]
    firsts = first_numbers([math.prod(map(len, own)) for own in axes])
    placing = [overrides, *drafts]
    return Description(
        [
            make_sweep(finish(draft, overrides), own, next(firsts), base)
            for draft, own in zip(drafts, axes, strict=True)
        ],
        notes,
        policy=next((draft.policy for draft in placing if draft.policy), None),
        seed=next((draft.seed for draft in placing if draft.seed is not None), None),
        keep_going=any(draft.keep_going for draft in placing),
        search=Search(
            next((draft.indexes for draft in placing if draft.indexes), ()),
            next((draft.subject for draft in placing if draft.subject), None),
            next((draft.vo for draft in placing if draft.vo), None),
        ),
    )


def _read_file(path: Path, base: Path, flags: Draft, notes: list[str]) -> list[Draft]:
    if not os.path.lexists(path):
        raise InputError("no such job file; to run a command, put -- before it", str(path))
    text = read_text(path)
    if not text.strip():
        raise InputError("is empty", str(path))
    suffix = path.suffix.lower()
    if suffix not in (".xrsl", ".rsl", ".toml"):
        from jobferry.describe.scripts import read_script, system_of

        if system := flags.system or system_of(text, path, notes):
            return read_script(system, path, base, flags, notes)
    if suffix in (".xrsl", ".rsl") or (suffix != ".toml" and re.match(r"\s*[&|+(]", text)):
        from jobferry.describe.xrsl.jobs import read_xrsl

        return read_xrsl(text, str(path), base, notes)
    if suffix != ".toml" and (text.startswith("#!") or suffix in (".sh", ".py")):
        directives = filter(None, (system.directive for system in SYSTEMS.values()))
        cause = f"is a script with no {one_of(directives)} line, not a job file"
        raise InputError(f"{cause}; to run it, write: -- ./{path.name}", str(path))
    from jobferry.describe.toml import read_toml

    return [read_toml(text, path)]


def _files_left_behind(job: Job, base: Path) -> list[str]:
    if job.chdir:
        return []
    return [
        f"'{argument}' is a file here but not an input, so the job will not find it; add --input"
        for argument in job.command[1:]
        if not argument.startswith("/")
        and os.path.isfile(base / argument)  # noqa: PTH113 - an argument may be too long for a path
        and not any(entry.name == "." or Path(argument).is_relative_to(entry.name) for entry in job.inputs)
        and not any(Path(argument) == Path(output.name) for output in job.outputs or ())
    ]


def require_inputs(jobs: Iterable[Job]) -> None:
    """Raises InputError at the first local input that cannot be read."""
    checked: set[str] = set()
    for entry in (entry for job in jobs for form in job.forms for entry in form.inputs):
        if entry.source is Source.LOCAL and entry.location not in checked:
            checked.add(entry.location)
            path = entry.location
            try:
                mode = os.stat(path).st_mode  # noqa: PTH116 - a sweep may have a million
            except OSError as error:
                raise InputError(
                    f"the input '{entry.name}' is missing: {path}: {error.strerror}", entry.origin
                ) from None
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) or not os.access(path, os.R_OK):
                raise InputError(f"the input '{entry.name}' is not a readable file or folder: {path}", entry.origin)
