"""How busy a cluster's queues are, for those who keep asking."""

import time

from msgspec import Struct

from jobferry.dispatch.planning import save_survey, survey_clusters
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers
from jobferry.model.cluster import Cluster, Queue
from jobferry.model.errors import ClusterError

_SURVEY = "survey"


class QueueLoad(Struct, frozen=True):
    queue: Queue
    expected_wait_s: float | None = None  # For a job of one CPU.
    basis: str = ""


class ClusterLoad(Struct, frozen=True):
    system: str
    poll_interval: int | None
    asked_at: float
    queues: tuple[QueueLoad, ...] = ()
    error: str | None = None


def measure_load(workspace: Workspace, name: str, may_wait: bool) -> ClusterLoad | None:
    """With `may_wait`, None while the cluster's poll_interval forbids asking. Calling again soon keeps the turn."""
    site, asked_at = workspace.reach(name), time.time()
    system, interval_s = site.settings.system, site.settings.poll_interval
    if interval_s and may_wait:
        if not answers.take_turn(workspace.journal, name, _SURVEY, interval_s):
            return None
        try:
            save_survey(workspace, survey := site.survey(), asked_at)
        except ClusterError as error:
            return ClusterLoad(system, interval_s, asked_at, error=str(error))
    else:
        [survey] = survey_clusters(workspace, [name])
        if interval_s and not survey.cluster.error and (saved := answers.last_answer(workspace.journal, name, _SURVEY)):
            asked_at = saved.answered_at
    return ClusterLoad(system, interval_s, asked_at, _queue_loads(workspace, survey.cluster), survey.cluster.error)


def _queue_loads(workspace: Workspace, cluster: Cluster) -> tuple[QueueLoad, ...]:
    return tuple(QueueLoad(queue) for queue in cluster.queues)
