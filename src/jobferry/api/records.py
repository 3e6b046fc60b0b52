"""What users are told of a job. The commands print these as JSON."""

import os
import re
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from jobferry.dispatch.workspace import Workspace
from jobferry.journal.files import Fetched
from jobferry.journal.jobs import JobRecord
from jobferry.model.errors import JobferryError
from jobferry.model.states import Cause, State

if TYPE_CHECKING:
    from jobferry.dispatch.results.fetching import Arrival

_STATES, _CAUSES = {state.value: state for state in State}, {cause.value: cause for cause in Cause}


class JobStatus(Struct, frozen=True, gc=False):
    """Unknown is None. `stale` means that its cluster could not be asked."""

    id: str
    name: str
    state: State
    cause: Cause | None
    cluster: str | None
    queue: str | None
    exit_code: int | None
    host: str | None
    runtime_s: float | None
    attempts: int
    moves: int
    detail: str | None
    stale: bool
    parameters: dict[str, str]

    @property
    def succeeded(self) -> bool:
        return self.state is State.SUCCEEDED


class Result(JobStatus, frozen=True, gc=False):
    """A job that has ended. `problem` says why some of its files did not arrive where they belong."""

    problem: str | None
    _folder: Path | None

    @property
    def folder(self) -> Path:
        """Raises JobferryError if the job never started, or if the folder has other files under its files' names."""
        if self._folder is None:
            raise JobferryError(f"{self.id} has no folder of results: {self.problem or 'it never started'}")
        return self._folder

    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @property
    def stderr(self) -> str:
        return self._stream("stderr")

    def _stream(self, name: str) -> str:
        if self._folder is None and not self.problem:
            return ""
        # The first is used where the job made a file of the stream's name.
        for path in (self.folder / f"jobferry.{name}", self.folder / name):
            if path.is_file():
                return path.read_text(encoding="utf-8", errors="replace")
        if self.problem or not any((self.folder / stream).exists() for stream in ("stdout", "stderr")):
            raise JobferryError(
                f"the {name} of {self.id} was not fetched" + (f": {self.problem}" if self.problem else "")
            )
        return ""


def result_of(status: JobStatus, arrival: "Arrival | None", fetched: Fetched) -> Result:
    folder, problem = (Path(arrival.folder), arrival.problem) if arrival else (None, None)
    if arrival and (other := _in_the_way(arrival.folder, fetched)):
        folder, problem = (
            None,
            f"{other} is another run's file, or was changed; move it away, or fetch to another folder",
        )
    return Result(*structs.astuple(status), problem, folder)  # type: ignore[call-arg]


def _in_the_way(folder: str, fetched: Fetched) -> str | None:
    """A file that `fetch` would not overwrite, so that the job's own lies beside it."""
    prefix = os.fsencode(f"{folder}/")
    wanted = (re.sub(rb"\.fetched-\d+$", b"", path) for path in fetched if path.startswith(prefix))
    return next((os.fsdecode(path) for path in wanted if path not in fetched and os.path.lexists(path)), None)


def detail_of(record: JobRecord) -> str:
    return record.detail or (record.reason or "" if record.state == State.QUEUED else "")


def status_of(workspace: Workspace, record: JobRecord, silent: Container[str] = ()) -> JobStatus:
    sweep, placed = workspace.sweep(record.submission, record.template), record.placed
    return JobStatus(
        record.id,
        sweep.name_of(record.number),
        _STATES[record.state],
        _CAUSES.get(record.cause or ""),
        record.cluster if placed else None,
        record.queue if placed else None,
        record.exit_code,
        record.host if placed else None,
        record.runtime_s if placed else None,
        record.attempt,
        record.moves,
        detail_of(record) or None,
        bool(record.live) and record.cluster in silent,
        dict(zip(sweep.parameters, sweep.values(record.number), strict=True)),
    )
