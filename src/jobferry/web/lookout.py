"""Asking the clusters about jobs and queues, as `status` and `clusters` do, and keeping how old the answers are."""

import time
from functools import partial

from jobferry.dispatch.following.polling import Poller
from jobferry.dispatch.placing.loads import ClusterLoad, measure_load
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import submissions_to_poll
from jobferry.sites.settings import LOCAL
from jobferry.web.rounds import Rounds, opened

SCHEDULER_INTERVAL_S = 30
_PATIENCE_S = 5


class JobNews:
    """One thread calls `update`; others may read the attributes."""

    def __init__(self) -> None:
        self.polled_at: float | None = None
        self.silent: dict[str, str] = {}  # Problems by cluster.
        self._schedulers_asked_at = 0.0
        self._poller = Poller(_PATIENCE_S)

    def update(self) -> None:
        began = time.time()
        with opened(writing=True) as workspace:
            submissions = submissions_to_poll(workspace.journal)
            if asking := bool(submissions) and abs(began - self._schedulers_asked_at) >= SCHEDULER_INTERVAL_S:
                self._schedulers_asked_at = began
            self._poller.poll(workspace, submissions, asking)
        self.silent = dict.fromkeys(self._poller.late, "no answer yet") | self._poller.problems
        self.polled_at = began


class ClusterNews:
    """One thread calls `update`. Each cluster is then asked in a thread of its own, so a silent one delays no other."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.loads: dict[str, ClusterLoad] = {}  # Only to look one up: it grows meanwhile.
        self._surveyors: dict[str, Rounds] = {}

    def update(self) -> None:
        names = list(Workspace().configured) or [LOCAL]
        for name in names:
            if name not in self._surveyors:
                self._surveyors[name] = Rounds(partial(self._survey, name), rest_s=2)
            self._surveyors[name].ask()
        self.names = names

    def problem(self, name: str) -> str | None:
        return self._surveyors[name].fault or (self.loads[name].error if name in self.loads else None)

    def _survey(self, name: str) -> None:
        known = self.loads.get(name)
        # At most one turn in three is taken from those who ask about jobs.
        if known and abs(time.time() - known.asked_at) < max(SCHEDULER_INTERVAL_S, 3 * (known.poll_interval or 0)):
            return
        with opened(writing=True) as workspace:
            if load := measure_load(workspace, name, may_wait=known is not None):
                self.loads[name] = load
