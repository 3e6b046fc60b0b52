"""Whether jobs that wait should go elsewhere."""

import math

from msgspec import Struct

from jobferry.broker.backlog import SHARE_OF_LIMIT, UNKNOWN_RUN_S, Basis
from jobferry.broker.candidate import Candidate
from jobferry.broker.policies import finish_s
from jobferry.model.cluster import bare_id
from jobferry.model.job import Job

MOST_MOVES = 4

# A job that gives up its place in a queue must be expected to start in this part of the time, and that much sooner.
_PART_OF_WAIT, _LEAST_GAIN_S = 0.5, 60
# The same for the later jobs of a parcel that keeps its place.
_PART_OF_BACKLOG, _LEAST_BACKLOG_GAIN_S = 0.9, 15
# However near its turn seems, a job is expected to wait on for this part of what it has waited, but not beyond a start
# that it can count on.
_PART_OF_WAITED = 0.25


class Waiting(Struct, frozen=True):
    """`count` like jobs of one parcel that have not started, while `running` others of it run."""

    job: Job
    count: int
    label: str  # Of the target where they wait.
    token: str
    batch_id: str | None
    packed: bool
    running: int
    waited_s: float
    moves: int  # How often they have been moved.
    runtime_s: float | None  # As seen of the sweep's finished jobs.


class Stay:
    """What becomes of the waiting jobs if they stay where they are."""

    def __init__(self, waiting: Waiting, here: Candidate, stuck: bool = False) -> None:
        """A queue is `stuck` if it would not start them as things are."""
        self._waiting, self._run_s = waiting, here.forecast.run_s
        self._dry: dict[Candidate, bool] = {}  # As it was before any of these jobs were booked there.
        self.lanes = waiting.running or here.forecast.lanes
        if waiting.running:
            self._first_s = self._run_s / 2
        elif stuck:
            self._first_s = max(UNKNOWN_RUN_S, waiting.waited_s)
        else:
            self._first_s = _turn_s(waiting, here)

    def worth_moving(self, left: int, there: Candidate) -> int:
        """How many of the `left` jobs that are still here, counted from the last, had better go there."""
        if not (backlog := there.target.pool.backlog):
            return 0
        start_s, caution = max(0, finish_s(there) - self._run_s), 1 + self._waiting.moves
        if not self._waiting.running and self._first_s >= start_s / _PART_OF_WAIT + caution * _LEAST_GAIN_S:
            return left
        # The picture does not tell how much of the sweep another cluster has before it. If two that are at work on it
        # could take from each other, each might think the other's part the smaller.
        if not self._dry.setdefault(there, not backlog.has_mine or there.forecast.wait_s() == 0):
            return 0
        gain_s = start_s / _PART_OF_BACKLOG + caution * _LEAST_BACKLOG_GAIN_S
        rounds = max(0 if self._waiting.running else 1, -int((self._first_s - gain_s) // self._run_s))
        return max(0, left - rounds * self.lanes)


def _turn_s(waiting: Waiting, here: Candidate) -> float:
    """Until the parcel's first batch job starts."""
    target, least_s = here.target, _PART_OF_WAITED * waiting.waited_s
    if (backlog := target.pool.backlog) is None:
        return least_s
    batch_id = waiting.token if target.cluster.system == "local" else bare_id(waiting.batch_id or "")
    start_s = target.pool.start_s(batch_id) if backlog.basis is Basis.JOBS else None
    # The scheduler reckons that every job uses all its time, so it errs on the late side.
    latest_s = min((job.starts_in_s or 0 for job in backlog.promised if job.batch_id == batch_id), default=math.inf)
    if latest_s < math.inf and not start_s:
        # The queue cannot be seen, or shows no reason why the job still waits.
        return min(latest_s, max(least_s, SHARE_OF_LIMIT * latest_s))
    if start_s is None:
        # Its place is not known. It joined the end of a queue that was probably much like this one.
        start_s = max(0, (here.forecast.wait_s() or 0) - waiting.waited_s)
    elif latest_s == math.inf and least_s > start_s:
        least_s = min(least_s, target.pool.latest_start_s(batch_id) or math.inf)
    return min(latest_s, max(least_s, target.correction.applied(start_s)))
