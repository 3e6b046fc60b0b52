"""A PBS routing queue has the widest limits of its destinations, but a job must fit one of them."""

import pytest

from jobferry.broker.filters import lasting_rejections
from jobferry.broker.target import targets_of
from jobferry.model.cluster import Cluster, Limits, Queue
from tests.broker.pictures import job

ROUTE = Queue("route", destinations=("wide", "long"), limits=Limits(max_walltime_s=7200, max_cpus=8))
WIDE = Queue("wide", closed="only for routed jobs", limits=Limits(max_walltime_s=3600, max_cpus=8))
LONG = Queue("long", closed="only for routed jobs", limits=Limits(max_walltime_s=7200, max_cpus=2))


def objections(queues, **flags):
    route = targets_of(Cluster("a", "pbs", queues=queues))[0]
    return [rejection.detail for rejection in lasting_rejections(job(**flags), route, {})]


@pytest.mark.parametrize("flags", [{"cpus": "8", "time": "1h"}, {"cpus": "2", "time": "2h"}])
def test_a_job_that_fits_one_destination_is_taken(flags):
    assert objections((ROUTE, WIDE, LONG), **flags) == []


def test_a_job_that_fits_none_hears_of_the_nearest():
    assert objections((ROUTE, WIDE, LONG), cpus="3", time="2h") == [
        "routes to no queue that fits: long allows 2 CPUs; the job needs 3 CPUs"
    ]


def test_a_destination_that_is_not_in_the_picture_may_fit():
    assert objections((ROUTE, WIDE), cpus="3", time="2h") == []
