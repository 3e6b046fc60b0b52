"""What users are told of a job. The commands print these as JSON."""

from collections.abc import Container
from pathlib import Path

from msgspec import Struct

from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.model.errors import JobferryError
from jobferry.model.states import Cause, State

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
    """A job that has ended. It has no `folder` if it never started; `problem` says why some files did not arrive."""

    folder: Path | None
    problem: str | None

    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @property
    def stderr(self) -> str:
        return self._stream("stderr")

    def _stream(self, name: str) -> str:
        # The first is used where the job made a file of the stream's name.
        for path in (self.folder / f"jobferry.{name}", self.folder / name) if self.folder else ():
            if path.is_file():
                return path.read_text(encoding="utf-8", errors="replace")
        if self.problem:
            raise JobferryError(f"the {name} of {self.id} was not fetched: {self.problem}")
        return ""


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
