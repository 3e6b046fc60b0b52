"""Whether waiting jobs move."""

import pytest
from msgspec import structs

from jobferry.broker.moving import MOST_MOVES, Waiting
from jobferry.model.cluster import BatchJob
from tests.broker.pictures import broker, cluster, job, listed, machine, running, waiting

MINE = BatchJob("q", False, 8, 1000, mine=True, batch_id="7")
ONE = Waiting(job(cpus="8", time="1000s"), 1, "here/q", "f" * 16, "7[].server", False, 0, 0, 0, None)


def moved(*clusters, policy="soonest", **facts):
    placements = broker(*clusters, policy=policy).reconsider(structs.replace(ONE, **facts))
    return {placement.candidate.target.cluster.name: placement.count for placement in placements}


@pytest.mark.parametrize(
    ("here_s", "there_s", "moves", "goes"),
    [
        (5000, 0, 0, True),
        (5000, 1000, 0, True),
        (5000, 4500, 0, False),
        (60, 0, 0, False),
        (120, 0, 0, True),
        (120, 0, 1, False),
        (5000, 0, MOST_MOVES, False),
    ],
)
def test_a_job_moves_only_for_a_large_gain(here_s, there_s, moves, goes):
    there = listed("there", 8, *[running(8, there_s)] * bool(there_s))
    assert bool(moved(listed("here", 8, running(8, here_s), MINE), there, moves=moves)) is goes


def test_its_place_in_the_queue_counts():
    there, others = listed("there", 8, running(8, 1000)), [waiting(8, 9000)] * 3
    assert not moved(listed("here", 8, running(8, 1000), MINE, *others), there)
    assert moved(listed("here", 8, running(8, 1000), *others, MINE), there) == {"there": 1}


def test_a_job_whose_turn_never_comes_gives_up():
    clusters = listed("here", 8, MINE), listed("there", 8)
    assert not moved(*clusters, waited_s=30)
    assert moved(*clusters, waited_s=900)


@pytest.mark.parametrize("starts_in_s", [None, 300])
def test_a_long_wait_is_not_given_up_just_before_its_end(starts_in_s):
    mine, there = structs.replace(MINE, starts_in_s=starts_in_s), listed("there", 8, running(8, 7 * 3600))
    assert not moved(listed("here", 8, running(8, 300), mine), there, waited_s=2 * 86400)


def test_no_start_is_counted_on_behind_another_job_or_one_that_is_past_its_limit():
    there = listed("there", 8, running(8, 3600))
    assert moved(listed("here", 8, running(8, 300), waiting(8, 60), MINE), there, waited_s=2 * 86400)
    assert moved(listed("here", 8, running(8, 300, elapsed_s=900), MINE), there, waited_s=2 * 86400)


def test_slurms_estimate_serves_where_the_list_shows_no_reason_to_wait():
    assert moved(listed("here", 8, structs.replace(MINE, starts_in_s=9000)), listed("there", 8))


def test_a_job_leaves_a_backlog_for_gpus():
    jobs = *[running(1, 1000, gpus=1)] * 2, *[waiting(1, 1000, gpus=1)] * 4, structs.replace(MINE, cpus=1, gpus=1)
    assert moved(machine("here", *jobs), machine("there"), job=job(gpus="1", time="1000s")) == {"there": 1}


@pytest.mark.parametrize(
    ("there_s", "flags", "goes"), [(7200, {}, False), (86400, {}, True), (7200, {"time": "1h"}, True)]
)
def test_a_job_that_asks_for_no_time_never_moves_to_a_shorter_limit(there_s, flags, goes):
    here = listed("here", 8, running(8, 9000), MINE, max_walltime_s=86400)
    assert bool(moved(here, listed("there", 8, default_walltime_s=there_s), job=job(**flags))) is goes


def test_slurms_estimate_serves_where_others_jobs_are_hidden():
    def here(starts_in_s):
        return cluster("here", cpus=8, free_cpus=0, queued=1, jobs=(structs.replace(MINE, starts_in_s=starts_in_s),))

    assert not moved(here(30), listed("there", 8))
    assert moved(here(3000), listed("there", 8))


def test_jobs_stay_under_other_policies_and_where_nothing_is_known():
    here, there = listed("here", 8, running(8, 9000), MINE), listed("there", 8)
    assert not moved(here, there, policy="ngsub")
    assert not moved(here, cluster("unknown"))
    assert not moved(there)


def test_jobs_leave_a_queue_that_was_stopped():
    assert moved(listed("here", 8, MINE, closed="down", starts_jobs=False), listed("there", 8))


def test_two_jobs_do_not_move_into_one_hole():
    chooser = broker(listed("here", 8, running(8, 1000), MINE), listed("there", 8), policy="soonest")
    assert [len(chooser.reconsider(ONE)) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("packed", [False, True])
def test_a_dry_cluster_takes_its_share_of_a_sweep_and_none_come_back(packed):
    sweep = {"job": job(), "packed": packed, "runtime_s": 100}
    here = listed("here", 4, *[running(1, 1000)] * 4)
    taken = moved(here, listed("there", 12), count=1600, running=4, **sweep)["there"]
    assert 1100 <= taken <= 1250
    full = listed("there", 12, *[running(1, 1000)] * 12)
    own = listed("here", 4, *[running(1, 1000)] * 4, *[waiting(1, 150)] * (1600 - taken))
    assert not moved(own, full, label="there/q", count=taken - 12, running=12, moves=1, **sweep)


def test_two_clusters_at_work_on_a_sweep_do_not_trade_jobs():
    """Each job takes five hours, which the other cluster's job list does not show."""
    own = [BatchJob("q", True, 1, None, 60, mine=True)] * 4 + [BatchJob("q", False, mine=True)] * 40
    sweep = {"job": job(), "count": 40, "running": 4, "runtime_s": 18_000}
    assert not moved(listed("here", 4, *own), listed("there", 4, *own), **sweep)
