"""Following jobs to their end, and on the way sending those that are held and moving those that wait."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from jobferry.broker.policies import DEFAULT_POLICY, POLICIES, soonest
from jobferry.dispatch import own_policies
from jobferry.dispatch.health import health_of, recall_misplaced
from jobferry.dispatch.moving import SETTLING_S, move_waiting
from jobferry.dispatch.planning import search_of
from jobferry.dispatch.polling import poll
from jobferry.dispatch.submitting import send_held
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.submissions import Submission
from jobferry.journal.waits import queues_in_use
from jobferry.model.states import State, count_unfinished
from jobferry.sites.settings import LOCAL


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
    files, schedulers, steering = Backoff(0.05, 10, 0.1), Backoff(2, 60, 0.25), _Steering(workspace)
    counts: Counter[str] = Counter()
    while True:
        began = time.monotonic()
        problems = poll(workspace, [selection.submission.id for selection in selections], schedulers.due())
        stalled = steering.steer(selections) if send else 0
        earlier, counts = counts, workspace.counts(selections)
        yield counts
        if count_unfinished(counts) == stalled or (deadline is not None and time.monotonic() >= deadline):
            return
        if counts != earlier:
            files.news()
            steering.sending.news()
        # A look that was slow, or failed, earns the cluster a longer rest.
        pause_s = max(
            files.interval_s, min(2 * (time.monotonic() - began), 10), schedulers.interval_s if problems else 0
        )
        time.sleep(pause_s if deadline is None else max(0, min(pause_s, deadline - time.monotonic())))


class _Steering:
    """Takes back, sends and moves jobs. The last two survey every cluster, so they keep a pace of their own."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.sending, self._moving = Backoff(2, 120, 0.5), Backoff(SETTLING_S, 300, 0.25)
        self._in_use: dict[int, set[str]] = {}

    def steer(self, selections: Sequence[Selection]) -> int:
        """Returns how many jobs are held that this process will not send."""
        workspace, stalled = self._workspace, 0
        sending_due, moving_due = cache(self.sending.due), cache(self._moving.due)
        for selection in selections:
            submission = selection.submission
            health = health_of(workspace, submission.id)
            if recall_misplaced(workspace, submission.id, health):
                poll(workspace, [submission.id], ask_schedulers=False)
            counts = workspace.counts([selection])
            if health.paused or (counts[State.HELD] and own_policies.is_lacking(submission.policy)):
                stalled += counts[State.HELD]
            else:
                if counts[State.HELD] and sending_due():
                    send_held(workspace, submission)
                if counts[State.QUEUED] and self._may_move(submission) and moving_due():
                    move_waiting(workspace, submission, health)
        return stalled

    def _may_move(self, submission: Submission) -> bool:
        in_use = queues_in_use(self._workspace.journal, submission.id)
        if self._in_use.get(submission.id, in_use) - in_use:
            self._moving.news()  # A queue has run dry.
        self._in_use[submission.id] = in_use
        elsewhere = self._workspace.configured.keys() - {LOCAL} or search_of(submission).indexes
        return bool(elsewhere) and POLICIES.get(submission.policy or DEFAULT_POLICY) is soonest
