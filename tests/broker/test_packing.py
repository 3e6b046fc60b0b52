import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.broker.packing import MOST_BATCH_JOBS, lay_out, packs
from jobferry.model.cluster import Gpus, Quota
from tests.broker.pictures import broker, cluster, job

NODE = {"memory_mb": 8000, "gpus": (Gpus(None, 4, 4),)}
QUEUE = {"nodes": [NODE] * 2, "cpus": 16, "free_cpus": 16, "max_walltime_s": 7200}


def candidate(wanted):
    return broker(cluster(**QUEUE)).place(wanted).candidate


@pytest.mark.parametrize(
    ("flags", "count", "observed_s", "expected"),
    [
        ({"time": "1m"}, 1000, None, True),
        ({}, 1000, None, True),
        ({"time": "1m"}, 10, None, False),
        ({"time": "30m"}, 1000, None, False),
        ({"time": "30m"}, 1000, 2, True),
        ({}, 1000, 3000, False),
        ({"time": "90m"}, 1000, 2, False),
        ({"time": "1m", "tasks": "2"}, 1000, None, False),
    ],
)
def test_what_is_packed(flags, count, observed_s, expected):
    wanted = job(**flags)
    assert packs(wanted, candidate(wanted), count, observed_s) is expected


def test_nothing_is_packed_where_jobs_do_not_see_the_work_folder():
    apart = broker(cluster(**QUEUE, shares_files=False)).place(job()).candidate
    assert not packs(job(), apart, 1000, None)


def test_lanes_fit_the_node_and_never_share_a_gpu():
    assert lay_out(candidate(job(memory="3000")), 1000, None, 99).resources.memory_mb == 6000
    layout = lay_out(candidate(job(gpus="1")), 1000, None, 99)
    assert (layout.lanes, layout.resources.gpus) == (1, 1)


@given(st.integers(1, 100_000), st.integers(1, 300), st.integers(1, 10**6))
def test_every_job_gets_a_ticket_and_with_room_enough_time(count, limit_s, room):
    layout = lay_out(candidate(job(time=f"{limit_s}s")), count, None, room)
    assert sum(layout.chunks) == count
    assert layout.chunks[-1] == 1
    assert 1 <= layout.batch_jobs <= room
    assert limit_s < layout.budget_s <= 7200
    assert (
        layout.batch_jobs in (room, MOST_BATCH_JOBS)
        or layout.batch_jobs * layout.lanes * layout.budget_s >= count * limit_s
    )


def test_a_sweep_is_divided_by_size_and_a_cap_limits_only_unpacked_jobs():
    def counts(packed):
        capped = cluster("capped", cpus=4, quotas=(Quota("x", 3, 0, ("q",)),))
        placements = broker(cluster("large", cpus=12), capped).place_many(job(), 100_000, packs=lambda _: packed)
        return {placement.candidate.target.cluster.name: placement.count for placement in placements}

    assert counts(packed=True) == {"large": pytest.approx(75_000, abs=200), "capped": pytest.approx(25_000, abs=200)}
    assert counts(packed=False) == {"large": 99_997, "capped": 3}


def test_what_a_cluster_holds_counts_as_least_data():
    chooser = broker(cluster("has", free_cpus=1), cluster("lacks", free_cpus=999))
    assert chooser.place(job(), uploads={"has": 0, "lacks": 10}).candidate.target.cluster.name == "has"
