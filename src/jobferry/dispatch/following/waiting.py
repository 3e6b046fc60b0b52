"""Following jobs to their end, and on the way sending those that are held and moving those that wait."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from jobferry.broker.policies import DEFAULT_POLICY, POLICIES, soonest
from jobferry.dispatch.following.errands import Hurry
from jobferry.dispatch.following.health import Health, health_of, recall_misplaced
from jobferry.dispatch.following.moving import SETTLING_S, move_waiting
from jobferry.dispatch.following.polling import Poller, rest_after
from jobferry.dispatch.placing import own_policies
from jobferry.dispatch.placing.planning import search_of
from jobferry.dispatch.sending.submitting import send_held
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import submissions_to_poll
from jobferry.journal.submissions import Submission
from jobferry.journal.waits import queues_in_use
from jobferry.model.states import State, count_unfinished
from jobferry.sites.settings import LOCAL

_PATIENCE_S = 1
_FIRST_ANSWER_S = 3  # So that even a timeout of 0 brings news.
_MOST_ENDS_A_SECOND = 10_000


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
    poller = Poller(_PATIENCE_S, None if deadline is None else max(deadline, time.monotonic() + _FIRST_ANSWER_S))
    # Result files are cheap to look at. A scheduler is shared, so it is asked less and less often.
    files, schedulers = Backoff(0.05, 10, 0.1), Backoff(2, 60, 0.25)
    steering, submissions = _Steering(workspace, poller), [selection.submission.id for selection in selections]
    counts: Counter[str] = Counter()
    while True:
        began, earlier = time.monotonic(), counts
        poller.poll(workspace, submissions, schedulers.due())
        counts, stalled = steering.steer(selections) if send else (workspace.counts(selections), 0)
        yield counts
        if count_unfinished(counts) == stalled or (deadline is not None and time.monotonic() >= deadline):
            poller.give_up(workspace)
            return
        if counts != earlier:
            files.news()
            steering.sending.news()
        # Many jobs cannot all end soon, and each look at them costs more.
        far_off_s = min(count_unfinished(counts) / _MOST_ENDS_A_SECOND, 3)
        pause_s = max(files.interval_s, rest_after(time.monotonic() - began), far_off_s)
        time.sleep(pause_s if deadline is None else max(0, min(pause_s, deadline - time.monotonic())))


class _Steering:
    """Takes back, sends and moves jobs. The last two survey every cluster, so they keep a pace of their own."""

    def __init__(self, workspace: Workspace, poller: Poller) -> None:
        self._workspace, self._poller, self._hurry = workspace, poller, Hurry()
        self.sending, self._moving = Backoff(2, 120, 0.5), Backoff(SETTLING_S, 300, 0.25)
        self._in_use: dict[int, set[str]] = {}

    def steer(self, selections: Sequence[Selection]) -> tuple[Counter[str], int]:
        """Returns the counts by state afterwards, and how many jobs are held that this process will not send."""
        workspace, total, stalled = self._workspace, Counter[str](), 0
        sending_due, moving_due = cache(self.sending.due), cache(self._moving.due)
        for selection in selections:
            submission = selection.submission
            health = health_of(workspace, submission.id)
            if recall_misplaced(workspace, submission.id, health):
                self._poller.poll(workspace, [each.submission.id for each in selections], ask_schedulers=False)
            counts = workspace.counts([selection])
            if health.paused or (counts[State.HELD] and own_policies.is_lacking(submission.policy)):
                stalled += counts[State.HELD]
            else:
                send = counts[State.HELD] > 0 and sending_due()
                move = counts[State.QUEUED] > 0 and self._may_move(submission) and moving_due()
                if send or move:
                    self._hand_over(submission, health, send, move)
                    counts = workspace.counts([selection])
            total += counts
        return total, stalled

    def _hand_over(self, submission: Submission, health: Health, send: bool, move: bool) -> None:
        """While any jobs are out, news of them must not wait for the survey of a silent cluster."""
        with self._workspace.surveying_with(self._hurry if submissions_to_poll(self._workspace.journal) else None):
            if send:
                send_held(self._workspace, submission)
            if move:
                move_waiting(self._workspace, submission, health)

    def _may_move(self, submission: Submission) -> bool:
        elsewhere = self._workspace.configured.keys() - {LOCAL} or search_of(submission).indexes
        if not elsewhere or POLICIES.get(submission.policy or DEFAULT_POLICY) is not soonest:
            return False
        in_use = queues_in_use(self._workspace.journal, submission.id)
        if self._in_use.get(submission.id, in_use) - in_use:
            self._moving.news()  # A queue has run dry.
        self._in_use[submission.id] = in_use
        return True
