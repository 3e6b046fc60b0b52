"""Jobs that were submitted: following them, steering them, and getting their results.

Modules that talk to clusters are imported where they are needed, so that a look at the journal alone is quick.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import structs

from jobferry.api.connection import Connection
from jobferry.api.records import JobStatus, Result, status_of
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import JobRecord, numbers_by_template, submissions_to_poll
from jobferry.journal.summaries import Bunch
from jobferry.model.errors import InputError, WaitTimeoutError
from jobferry.model.states import FINAL_STATES, State, count_unfinished, tally

if TYPE_CHECKING:
    from jobferry.api.work import PathLike
    from jobferry.dispatch.fetching import Arrival

DEFAULT_FOLDER = "jobferry-out"


class Jobs:
    """Whole submissions, or some of their jobs. Iterating gives each job's status as it was last seen."""

    def __init__(self, connection: Connection, selections: Sequence[Selection]) -> None:
        self.connection, self.selections = connection, selections
        self._silent: dict[str, str] = {}

    @property
    def ids(self) -> list[str]:
        """For `select`, or for a command."""
        return [
            f"{selection.submission.id}{suffix}"
            for selection in self.selections
            for suffix in ([""] if selection.numbers is None else (f".{n}" for n in sorted(selection.numbers)))
        ]

    @property
    def workspace(self) -> Workspace:
        """It, `records` and `bunches` serve the commands' reports, and may change."""
        return self.connection.workspace

    def records(self) -> Iterator[JobRecord]:
        return self.workspace.records(self.selections)

    def bunches(self) -> list[Bunch]:
        return self.workspace.bunches(self.selections)

    def __len__(self) -> int:
        return sum(selection.size for selection in self.selections)

    def __iter__(self) -> Iterator[JobStatus]:
        with self.connection.working() as workspace:
            for record in workspace.records(self.selections):
                yield status_of(workspace, record, self._silent)

    def __repr__(self) -> str:
        ids = " ".join(str(selection.submission.id) for selection in self.selections)
        return f"<{type(self).__name__} {ids}: {tally(self.counts())}>"

    def counts(self) -> Counter[str]:
        """By state, as last seen."""
        with self.connection.working() as workspace:
            return workspace.counts(self.selections)

    def refresh(self) -> Self:
        """Asks the clusters for news. It sends nothing."""
        with self.connection.working() as workspace:
            if live := submissions_to_poll(workspace.journal) & {each.submission.id for each in self.selections}:
                from jobferry.dispatch.polling import poll

                self._silent = poll(workspace, live)
        return self

    def follow(
        self, timeout: float | None = None, keep_going: bool = False, send: bool = True
    ) -> Iterator[Counter[str]]:
        """The counts after each look, until no job can get further or `timeout` seconds have passed.

        With `send` it meanwhile sends held jobs and retries, and moves waiting jobs. It is safe to interrupt.
        """
        from jobferry.dispatch import steering, waiting

        with self.connection.working() as workspace:
            if keep_going:
                steering.keep_going(workspace, self.selections)
            yield from waiting.follow(workspace, self.selections, timeout, send)

    def wait(self, timeout: float | None = None, keep_going: bool = False) -> bool:
        """True if all succeeded. After `timeout` seconds it raises WaitTimeoutError, and the jobs go on."""
        *_, counts = self._until_over(timeout, keep_going)
        return counts.keys() <= {State.SUCCEEDED}

    def _until_over(self, timeout: float | None, keep_going: bool) -> Iterator[Counter[str]]:
        from time import monotonic

        began, counts = monotonic(), Counter[str]()
        for latest in self.follow(timeout, keep_going):
            if latest != counts or not latest:
                yield (counts := latest)
        if timeout is not None and monotonic() - began >= timeout and count_unfinished(counts):
            raise WaitTimeoutError(f"the time is up, and the jobs go on: {tally(counts)}")

    def results(
        self, to: "PathLike" = DEFAULT_FOLDER, timeout: float | None = None, keep_going: bool = False
    ) -> Iterator[Result]:
        """Waits as `wait` does, and gives each job once, as it ends, with its files fetched. Failed ones too."""
        from jobferry.dispatch.fetching import write_indexes

        given: dict[Selection, set[int]] = {selection: set() for selection in self.selections}
        with self.connection.working() as workspace:
            for counts in self._until_over(timeout, keep_going):
                for selection, old in given.items() if counts.keys() & FINAL_STATES else ():
                    ended = numbers_by_template(workspace.journal, selection.span, FINAL_STATES).values()
                    if new := frozenset().union(*ended) - old:
                        old |= new
                        yield from self._results(Selection(selection.submission, new), Path(to))
            write_indexes(workspace, self.selections, Path(to))
            if held := self.counts()[State.HELD]:
                workspace.tell(f"{held} more are held; `jobferry status` says why.")

    def _results(self, ended: Selection, to: Path) -> Iterator[Result]:
        from jobferry.dispatch.fetching import fetch

        arrivals = {arrival.id: arrival for arrival in fetch(self.workspace, [ended], to, index=False)}
        for status in Jobs(self.connection, [ended]):
            arrival = arrivals.get(status.id)
            files = (Path(arrival.folder), arrival.problem) if arrival else (None, None)
            yield Result(*structs.astuple(status), *files)

    def fetch(
        self, to: "PathLike" = DEFAULT_FOLDER, only: Iterable[str] = (), everything: bool = False
    ) -> list[Result]:
        """The jobs that have started and ended by now, with their files in TO/SUBMISSION/JOB."""
        arrivals = {arrival.id: arrival for arrival in self.arrivals(to, only, everything)}
        return [
            Result(*structs.astuple(status), Path(arrival.folder), arrival.problem)  # type: ignore[call-arg]
            for status in self
            if (arrival := arrivals.get(status.id))
        ]

    def arrivals(self, to: "PathLike", only: Iterable[str] = (), everything: bool = False) -> Iterator["Arrival"]:
        """As `fetch`, but a job at a time and with less about each, for millions."""
        from jobferry.dispatch.fetching import fetch

        patterns = [only] if isinstance(only, str) else list(only)
        with self.refresh().connection.working() as workspace:
            yield from fetch(workspace, self.selections, Path(to), patterns, everything)

    def cancel(self) -> bool:
        """True if every stop is confirmed. If not, any later look sees to the rest."""
        from jobferry.dispatch import steering

        with self.connection.working() as workspace:
            return steering.cancel(workspace, self.selections)

    def retry(
        self, time: str | timedelta | None = None, memory: str | int | None = None, cancelled: bool = False
    ) -> "Jobs":
        """Sends the failed jobs again, perhaps with new limits, and returns them."""
        from jobferry.api.work import plain
        from jobferry.dispatch import steering
        from jobferry.reading import values

        try:
            walltime_s = None if time is None else values.duration(plain(time))
            memory_mb = None if memory is None else values.megabytes(plain(memory))
        except ValueError as error:
            raise InputError(f"the new limit: {error}") from None
        with self.refresh().connection.working() as workspace:
            return Jobs(self.connection, steering.retry(workspace, self.selections, cancelled, walltime_s, memory_mb))

    def clean(self, force: bool = False) -> None:
        """Removes their folders from the clusters. Unless forced, it refuses to remove the only copy of a result."""
        from jobferry.dispatch.cleaning import clean

        with self.refresh().connection.working() as workspace:
            for selection in self.selections:
                clean(workspace, selection, force)


class Submission(Jobs):
    """The jobs that were asked for at once. `sent_bytes` is by cluster, and known only to the call that sent them."""

    def __init__(self, connection: Connection, selection: Selection, sent_bytes: dict[str, int] | None = None) -> None:
        super().__init__(connection, [selection])
        self.id = str(selection.submission.id)
        self.name = selection.submission.name
        self.created = datetime.fromtimestamp(selection.submission.created_at).astimezone()
        self.sent_bytes = sent_bytes or {}
