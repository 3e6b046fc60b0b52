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
