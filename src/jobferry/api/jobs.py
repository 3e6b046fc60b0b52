"""Jobs that were submitted: following them, steering them, and getting their results.

Modules that talk to clusters are imported where they are needed, so that a look at the journal alone is quick.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Self

from jobferry.api.connection import Connection
from jobferry.api.records import JobStatus, Result, result_of, status_of
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.folders import RESULTS_FOLDER
from jobferry.journal.files import load_fetched
from jobferry.journal.jobs import JobRecord, ended_attempts, job_pages, submissions_to_poll
from jobferry.journal.summaries import Bunch
from jobferry.model.errors import InputError, WaitTimeoutError
from jobferry.model.states import FINAL_STATES, State, count_unfinished, tally

if TYPE_CHECKING:
    from jobferry.api.work import PathLike
    from jobferry.dispatch.results.fetching import Arrival

Timeout = float | timedelta | None


def _seconds(timeout: Timeout) -> float | None:
    return timeout.total_seconds() if isinstance(timeout, timedelta) else timeout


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

    def refresh(self, patience: Timeout = None) -> Self:
        """Asks the clusters for news, and sends nothing. Once one has answered, `patience` limits the wait."""
        with self.connection.working() as workspace:
            if live := submissions_to_poll(workspace.journal) & {each.submission.id for each in self.selections}:
                from jobferry.dispatch.following.polling import poll

                self._silent = poll(workspace, live, _seconds(patience))
        return self

    def follow(self, timeout: Timeout = None, keep_going: bool = False, send: bool = True) -> Iterator[Counter[str]]:
        """The counts after each look, until no job can get further or `timeout` seconds have passed.

        With `send` it meanwhile sends held jobs and retries, and moves waiting jobs. It is safe to interrupt.
        """
        from jobferry.dispatch.following import steering, waiting

        with self.connection.working() as workspace:
            if keep_going:
                steering.keep_going(workspace, self.selections)
            yield from waiting.follow(workspace, self.selections, _seconds(timeout), send)

    def wait(self, timeout: Timeout = None, keep_going: bool = False) -> bool:
        """True if all succeeded. After `timeout` seconds it raises WaitTimeoutError, and the jobs go on."""
        [counts] = deque(self._until_over(timeout, keep_going), maxlen=1)
        return counts.keys() <= {State.SUCCEEDED}

    def _until_over(self, timeout: Timeout, keep_going: bool) -> Iterator[Counter[str]]:
        """It goes on if the caller has meanwhile sent jobs again."""
        timeout_s, began, counts = _seconds(timeout), monotonic(), None
        while counts is None or counts != self.counts():
            left_s = None if timeout_s is None else timeout_s - (monotonic() - began)
            for counts in self.follow(left_s, keep_going):
                yield counts
            if timeout_s is not None and monotonic() - began >= timeout_s and count_unfinished(now := self.counts()):
                raise WaitTimeoutError(f"the time is up, and the jobs go on: {tally(now)}")

    def results(
        self, to: "PathLike" = RESULTS_FOLDER, timeout: Timeout = None, keep_going: bool = False
    ) -> Iterator[Result]:
        """Waits as `wait` does, and gives each job as it ends, with its files fetched. Failed ones too.

        A job that you retry meanwhile is given again when it ends.
        """
        from jobferry.dispatch.results.fetching import fetch, write_indexes

        given: dict[Selection, set[tuple[int, int]]] = {selection: set() for selection in self.selections}
        with self.connection.working() as workspace:
            for counts in self._until_over(timeout, keep_going):
                for selection, old in given.items() if counts.keys() & FINAL_STATES else ():
                    if new := ended_attempts(workspace.journal, selection.span) - old:
                        old |= new
                        ended = Selection(selection.submission, frozenset(number for number, _ in new))
                        yield from self._results(ended, fetch(workspace, [ended], Path(to), index=False))
            write_indexes(workspace, self.selections, Path(to))
            if held := self.counts()[State.HELD]:
                workspace.tell(f"{held} more are held; `jobferry status` says why.")

    def _results(self, selection: Selection, arrivals: Iterable["Arrival"], started: bool = False) -> list[Result]:
        workspace, by_id, results = self.workspace, {arrival.id: arrival for arrival in arrivals}, []
        for page in job_pages(workspace.journal, selection.span):
            fetched = load_fetched(workspace.journal, selection.submission.id, page[0].number, page[-1].number)
            results += [
                result_of(status_of(workspace, record), by_id.get(record.id), fetched.get(record.number, {}))
                for record in page
                if record.id in by_id or (record.final and not started)
            ]
        return results

    def fetch(
        self, to: "PathLike" = RESULTS_FOLDER, only: Iterable[str] = (), everything: bool = False
    ) -> list[Result]:
        """The jobs that have started and ended by now, with their files in TO/SUBMISSION/JOB."""
        arrivals = list(self.arrivals(to, only, everything))
        with self.connection.working():
            return [result for selection in self.selections for result in self._results(selection, arrivals, True)]

    def arrivals(self, to: "PathLike", only: Iterable[str] = (), everything: bool = False) -> Iterator["Arrival"]:
        """As `fetch`, but a job at a time and with less about each, for millions."""
        from jobferry.dispatch.results.fetching import fetch

        patterns = [only] if isinstance(only, str) else list(only)
        with self.refresh().connection.working() as workspace:
            yield from fetch(workspace, self.selections, Path(to), patterns, everything)

    def cancel(self) -> bool:
        """True if every stop is confirmed. If not, any later look sees to the rest."""
        from jobferry.dispatch.following import steering

        with self.connection.working() as workspace:
            return steering.cancel(workspace, self.selections)

    def retry(
        self, time: str | float | timedelta | None = None, memory: str | int | None = None, cancelled: bool = False
    ) -> "Jobs":
        """Sends the failed jobs again, perhaps with new limits, and returns them."""
        from jobferry.api.work import plain
        from jobferry.dispatch.following import steering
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
        from jobferry.dispatch.results.cleaning import clean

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
