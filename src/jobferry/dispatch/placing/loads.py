"""How busy a cluster's queues are, for those who keep asking."""

import time
from random import Random

from msgspec import Struct

from jobferry.broker.explanations import Verdict
from jobferry.broker.placing import Broker
from jobferry.broker.policies import soonest
from jobferry.dispatch.placing.planning import SURVEY, save_survey, seen_waits, survey_clusters
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers
from jobferry.model.cluster import Cluster, Queue
from jobferry.model.errors import ClusterError
from jobferry.model.job import Job

_ONE_CPU = Job("job", ("true",))


class QueueLoad(Struct, frozen=True):
    queue: Queue
    verdict: Verdict  # On a job of one CPU.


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
        if not answers.take_turn(workspace.journal, name, SURVEY, interval_s):
            return None
        try:
            save_survey(workspace, survey := site.survey(), asked_at)
        except ClusterError as error:
            return ClusterLoad(system, interval_s, asked_at, error=str(error))
    else:
        [survey] = survey_clusters(workspace, [name])
        if interval_s and not survey.cluster.error and (saved := answers.last_answer(workspace.journal, name, SURVEY)):
            asked_at = saved.answered_at
    return ClusterLoad(system, interval_s, asked_at, _queue_loads(workspace, survey.cluster), survey.cluster.error)


def _queue_loads(workspace: Workspace, cluster: Cluster) -> tuple[QueueLoad, ...]:
    broker = Broker([cluster], soonest, Random(), waits=seen_waits(workspace, [cluster]))
    verdicts = {verdict.queue: verdict for verdict in broker.verdicts(_ONE_CPU)}
    return tuple(QueueLoad(queue, verdicts[queue.name]) for queue in cluster.queues)
