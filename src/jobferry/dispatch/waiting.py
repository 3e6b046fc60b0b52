"""Following jobs to their end, and sending those that are held on the way."""

import time
from collections.abc import Iterator, Sequence

from jobferry.dispatch.polling import poll
from jobferry.dispatch.submitting import send_held
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.model.states import State


class Backoff:
    """Waits for a share of the time since the last news, within bounds."""

    def __init__(self, shortest_s: float, longest_s: float, share: float) -> None:
        self._shortest_s, self._longest_s, self._share = shortest_s, longest_s, share
        self._news_at = time.monotonic()
        self._last_at: float | None = None

    def news(self) -> None:
        self._news_at = time.monotonic()

    @property
    def interval_s(self) -> float:
        return min(self._longest_s, max(self._shortest_s, (time.monotonic() - self._news_at) * self._share))

    def due(self) -> bool:
        """True at first, and then once in each interval."""
        now = time.monotonic()
        if self._last_at is not None and now - self._last_at < self.interval_s:
            return False
        self._last_at = now
        return True


def follow(
    workspace: Workspace, selections: Sequence[Selection], timeout_s: float | None = None, send: bool = True
) -> Iterator[list[JobRecord]]:
    """Yields the jobs after each look, until all have ended or the time is up. Safe to interrupt."""
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    # Result files are cheap to look at. A scheduler is shared, so it is asked less and less often.
    files, schedulers, sending = Backoff(0.05, 10, 0.1), Backoff(2, 60, 0.25), Backoff(2, 120, 0.5)
    states: list[tuple[str, int]] = []
    while True:
        began = time.monotonic()
        problems = poll(workspace, [selection.submission.id for selection in selections], schedulers.due())
        records = workspace.records(selections)
        held = {record.submission for record in records if record.state == State.HELD}
        if send and held and sending.due():
            for selection in selections:
                if selection.submission.id in held:
                    send_held(workspace, selection.submission)
            records = workspace.records(selections)
        yield records
        if all(record.final for record in records) or (deadline is not None and time.monotonic() >= deadline):
            return
        if states != (states := [(record.state, record.attempt if record.host else 0) for record in records]):
            files.news()
            sending.news()
        # A look that was slow, or failed, earns the cluster a longer rest.
        pause_s = max(files.interval_s, min(time.monotonic() - began, 10), schedulers.interval_s if problems else 0)
        time.sleep(pause_s if deadline is None else max(0, min(pause_s, deadline - time.monotonic())))
