"""Following jobs to their end, and sending those that are held on the way."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from jobferry.dispatch.health import health_of, recall_misplaced
from jobferry.dispatch.polling import poll
from jobferry.dispatch.submitting import send_held
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.model.states import State, count_unfinished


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
) -> Iterator[Counter[str]]:
    """Yields the counts by state after each look, until no job can get further or the time is up.

    It is safe to interrupt.
    """
    deadline = None if timeout_s is None else time.monotonic() + timeout_s
    # Result files are cheap to look at. A scheduler is shared, so it is asked less and less often.
    files, schedulers, sending = Backoff(0.05, 10, 0.1), Backoff(2, 60, 0.25), Backoff(2, 120, 0.5)
    counts: Counter[str] = Counter()
    while True:
        began = time.monotonic()
        problems = poll(workspace, [selection.submission.id for selection in selections], schedulers.due())
        stalled = _steer(workspace, selections, sending) if send else 0
        earlier, counts = counts, workspace.counts(selections)
        yield counts
        if count_unfinished(counts) == stalled or (deadline is not None and time.monotonic() >= deadline):
            return
        if counts != earlier:
            files.news()
            sending.news()
        # A look that was slow, or failed, earns the cluster a longer rest.
        pause_s = max(
            files.interval_s, min(2 * (time.monotonic() - began), 10), schedulers.interval_s if problems else 0
        )
        time.sleep(pause_s if deadline is None else max(0, min(pause_s, deadline - time.monotonic())))


def _steer(workspace: Workspace, selections: Sequence[Selection], sending: Backoff) -> int:
    """Takes back and sends what it should. Returns how many jobs are held by a pause."""
    stalled, due = 0, None
    for selection in selections:
        submission = selection.submission
        health = health_of(workspace, submission.id)
        if recall_misplaced(workspace, submission.id, health):
            poll(workspace, [submission.id], ask_schedulers=False)
        if held := workspace.counts([selection])[State.HELD]:
            if health.paused:
                stalled += held
            elif due := sending.due() if due is None else due:
                send_held(workspace, submission)
    return stalled
