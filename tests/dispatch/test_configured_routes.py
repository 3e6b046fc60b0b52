from jobferry.broker.filters import lasting_rejections
from jobferry.broker.target import targets_of
from jobferry.model.cluster import Cluster, Limits, Queue
from jobferry.sites.settings import ClusterSettings
from jobferry.sites.site import as_configured
from tests.broker.pictures import job


def test_a_route_that_alone_is_chosen_is_still_matched_against_its_destinations():
    queues = (
        Queue("route", destinations=("wide", "long"), limits=Limits(max_walltime_s=7200, max_cpus=8)),
        Queue("wide", limits=Limits(max_walltime_s=3600, max_cpus=8)),
        Queue("long", limits=Limits(max_walltime_s=7200, max_cpus=2)),
        Queue("other"),
    )
    cluster = as_configured(Cluster("a", "pbs", queues=queues), ClusterSettings("a", "pbs", queues=("route",)))

    def takers(**flags):
        return [target.queue.name for target in targets_of(cluster) if not lasting_rejections(job(**flags), target, {})]

    assert takers(cpus="8", time="1h") == takers(cpus="1", time="1m") == ["route"]
    assert takers(cpus="3", time="2h") == []


def test_busy_queues_on_the_same_nodes_stay_in_the_picture_for_the_forecast():
    queues = [("ours", "n1", 0), ("busy", "n1", 9), ("idle", "n1", 0), ("apart", "n2", 9)]
    picture = Cluster("a", "slurm", queues=tuple(Queue(name, nodes=(node,), queued=n) for name, node, n in queues))
    cluster = as_configured(picture, ClusterSettings("a", "slurm", queues=("ours",)))
    assert {queue.name: queue.authorised for queue in cluster.queues} == {"ours": None, "busy": False}
