"""Expected waits, and the choices that `soonest` makes by them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from jobferry.broker.correction import SeenWait
from jobferry.broker.moving import Waiting
from jobferry.model.cluster import BatchJob, Cap, Cluster, Gpus, Node, Queue
from jobferry.model.job import Job
from tests.broker.pictures import broker, cluster, job, listed, machine, places, running, waiting

HOUR = 3600


def placed(*clusters, wanted=None, uploads=None, **options):
    return broker(*clusters, policy="soonest", **options).place(wanted or job(time="1h"), uploads=uploads)


def division(placements):
    return {placement.candidate.target.cluster.name: placement.count for placement in placements}


@pytest.mark.parametrize(
    ("jobs", "flags", "wait_s"),
    [
        ([running(4, 1000)], {"cpus": "4"}, 0),
        ([running(4, 1000)], {"cpus": "5"}, 800),
        ([running(8, 2000, elapsed_s=1500)], {}, 400),
        ([running(8, 1000), waiting(8, 1000)], {}, 800 + 650),
        ([running(8, 1000), waiting(8, 1000, held=True)], {}, 800),
        ([running(8, 1000), waiting(9, 1000)], {}, 800),
        # The wide job has all CPUs reserved from 1000 s, so only a job that ends by then may pass it.
        ([running(4, 1000), waiting(8, 1000)], {"time": "1000s"}, 0),
        ([running(4, 1000), waiting(8, 1000)], {"time": "1001s"}, 800 + 650),
        ([running(4, 1000), waiting(6, 1000)], {"cpus": "2"}, 0),
        ([running(4, 1000), waiting(6, 1000)], {"cpus": "3"}, 800 + 650),
        ([running(8, 1000), *[waiting(1, 1000)] * 8000], {}, 800 + 1000 * 650),
    ],
)
def test_the_queue_is_played_forward_with_backfilling(jobs, flags, wait_s):
    placement = placed(listed("a", 8, *jobs), wanted=job(**{"time": "1h"} | flags))
    assert (placement.expected_wait_s, placement.basis) == (wait_s, "the job list")


def test_a_long_queue_of_short_jobs_beats_an_empty_one_behind_a_long_job():
    clusters = listed("short", 8, running(8, 60), *[waiting(8, 60)] * 5), listed("long", 8, running(8, 24 * HOUR))
    assert places(broker(*clusters, policy="soonest"), 1) == ["short"]
    assert places(broker(*clusters, policy="ngsub"), 1) == ["long"]


def test_free_cpus_are_no_use_without_the_gpu_or_on_separate_nodes():
    no_gpu = listed("a", 8, running(1, 1000), nodes=[{"free_cpus": 7, "gpus": (Gpus(None, 1, 0),)}])
    scattered = listed("a", 16, running(7, 1000), running(7, 1000), nodes=[{"free_cpus": 1}] * 2)
    assert placed(no_gpu).expected_wait_s == placed(scattered).expected_wait_s == 0
    assert placed(no_gpu, wanted=job(gpus="1")).expected_wait_s == 800
    assert placed(scattered, wanted=job(cpus="2")).expected_wait_s == 800


@pytest.mark.parametrize(
    ("takes", "flags", "depth"),
    [
        ({"gpus": 1}, {"gpus": "1"}, 40),
        ({"gpus": 1}, {"gpus": "1"}, 4000),
        ({"memory_mb": 120_000}, {"memory": "100G"}, 100),
    ],
)
def test_a_backlog_for_gpus_or_memory_holds_up_only_the_jobs_that_need_them(takes, flags, depth):
    north = machine("north", *[running(1, 1000, **takes)] * 2, *[waiting(1, 1000, **takes)] * depth)
    south = machine("south", *[running(1, 2000, **takes)] * 2)
    wanted = job(time="1h", **flags)
    assert placed(north, wanted=wanted).expected_wait_s == 800 + depth / 2 * 650
    assert placed(north, south, wanted=wanted).candidate.target.label == "south/q"
    assert placed(north, wanted=job(time="1h", memory="1G")).expected_wait_s == 0


def test_a_gpu_job_waits_for_its_gpu_and_its_cpus_and_no_more():
    holders = [running(1, 1000, gpus=1)] * 2
    assert placed(machine("a", *holders, running(62, 9000)), wanted=job(gpus="1")).expected_wait_s == 800
    assert placed(machine("a", *holders, running(62, 9000)), wanted=job(gpus="1", cpus="3")).expected_wait_s == 7200


def test_gpu_jobs_that_were_placed_hold_up_only_each_other():
    chooser, wanted = broker(machine("a"), policy="soonest"), job(gpus="1", time="1000s")
    [sweep] = chooser.place_many(wanted, 10)
    assert [chooser.place(each).expected_wait_s for each in (job(cpus="8"), wanted)] == [0, 5 * 650]
    chooser.release(sweep)
    assert chooser.verdicts(wanted)[0].expected_wait_s == 0


@pytest.mark.parametrize(("resource", "limit", "share"), [("jobs", 4, 40), ("cpus", 8, 40), ("jobs", 0, 0)])
def test_a_sweep_is_divided_by_what_the_user_may_run(resource, limit, share):
    queues = tuple(Queue(name, cpus=256, free_cpus=256) for name in ("q", "other"))
    north = Cluster("north", "slurm", queues=queues, jobs=(), caps=(Cap(resource, limit, 0, ("q", "other")),))
    placements = broker(north, listed("south", 64), policy="soonest").place_many(job(cpus="2", time="30m"), 360)
    assert sum(each.count for each in placements if each.candidate.target.cluster is north) == share


def test_under_a_cap_a_job_waits_for_the_users_own():
    own = [running(1, 1000, mine=True)] * 2 + [waiting(1, 1000, mine=True)] * 6
    assert placed(listed("a", 64, *own, caps=(Cap("jobs", 2, 2, ("q",)),))).expected_wait_s == 800 + 3 * 650


@pytest.mark.parametrize(
    ("limit_s", "busy_s", "flags", "runtime_s", "chosen"),
    [
        (600, 24 * HOUR, {}, None, "long"),
        (600, 1000, {"time": "5m"}, None, "short"),
        (600, 1000, {}, 100, "short"),
        (600, 1000, {}, 500, "long"),
        (HOUR, HOUR, {}, None, "long"),
        (HOUR, 24 * HOUR, {}, None, "short"),
        (48 * HOUR, 1, {}, None, "long"),
        (48 * HOUR, 600, {}, None, "short"),
    ],
)
def test_a_job_that_asks_for_no_time_shuns_a_short_limit(limit_s, busy_s, flags, runtime_s, chosen):
    short = listed("short", 8, default_walltime_s=limit_s, max_walltime_s=1000 * HOUR)
    long = listed("long", 8, running(8, busy_s), max_walltime_s=168 * HOUR)
    assert division(broker(short, long, policy="soonest").place_many(job(**flags), 1, runtime_s=runtime_s)) == {
        chosen: 1
    }


def test_a_short_limit_is_better_than_no_queue():
    assert placed(listed("debug", 8, max_walltime_s=600), wanted=job()).expected_wait_s == 0


def test_queues_on_the_same_nodes_share_their_backlog_and_what_is_placed():
    queues = tuple(Queue(name, cpus=8, free_cpus=0, nodes=("n",)) for name in ("q", "other"))
    jobs = (running(8, 1000), waiting(8, 1000))
    chooser = broker(Cluster("a", "slurm", queues=queues, nodes=(Node("n", 8, 0),), jobs=jobs), policy="soonest")
    waits = [chooser.place(job(cpus="8", time="1000s", queue=(name,))).expected_wait_s for name in ("other", "q")]
    assert waits == [800 + 650, 800 + 2 * 650]


def test_with_less_to_see_it_falls_back_and_says_so():
    hidden = placed(cluster(cpus=8, free_cpus=0, jobs=()))
    short, long = (placed(cluster(cpus=8, free_cpus=0, running=8, queued=queued)) for queued in (8, 80))
    blind = placed(cluster())
    assert (hidden.basis, short.basis) == ("CPUs in use, as others' jobs are hidden", "totals only")
    assert hidden.expected_wait_s > 0
    assert long.expected_wait_s - short.expected_wait_s == pytest.approx(9 * HOUR, abs=1)
    assert (blind.expected_wait_s, blind.basis, blind.candidate.target.label) == (None, "", "a/q")


def test_the_schedulers_word_counts_where_the_queue_cannot_be_seen():
    mine = BatchJob("q", False, 1, HOUR, mine=True, batch_id="7", starts_in_s=100_000)
    promised = placed(cluster(cpus=8, free_cpus=0, queued=1, jobs=(mine,)))
    offered = placed(cluster(cpus=8, queued=50, running=6, free_cpus_for=((2, 2 * HOUR),)))
    assert (promised.expected_wait_s, offered.expected_wait_s) == (65_000, 0)
    assert promised.basis == offered.basis == "the scheduler's own estimate"


def test_seen_waits_correct_the_forecast():
    idle, busy = listed("idle", 8), listed("busy", 8, running(8, 1000))
    assert placed(idle, busy, waits={"idle/q": [SeenWait(0, HOUR)] * 2}).candidate.target.label == "busy/q"
    assert placed(idle, waits={"idle/q": [SeenWait(0, 2), SeenWait(0, HOUR), SeenWait(0, 2)]}).expected_wait_s == 2
    assert placed(idle, waits={"idle/q": [SeenWait(0, 24 * HOUR)]}).expected_wait_s == 0
    slow = placed(busy, waits={"busy/q": [SeenWait(100, 400)] * 2})
    assert (slow.forecast_s, slow.expected_wait_s, slow.basis) == (800, 1600, "the job list and 2 earlier waits")


def test_sending_inputs_and_a_slow_machine_count_as_time():
    idle, busy = listed("idle", 8), listed("busy", 8, running(8, 1000))
    assert placed(idle, busy, uploads={"idle": 10**9}).candidate.target.label == "idle/q"
    assert placed(idle, busy, uploads={"idle": 10**11}).candidate.target.label == "busy/q"
    slow, fast = (structs.replace(each, benchmarks={"spec": score}) for each, score in ((idle, 10), (busy, 20)))
    assert placed(slow, fast, wanted=job(time="1m")).candidate.target.label == "idle/q"
    assert placed(slow, fast, wanted=job(time="10h")).candidate.target.label == "busy/q"


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("count", [40, 1_000_000])
def test_a_sweep_is_divided_so_that_its_parts_end_together(count, packed):
    chooser = broker(listed("a", 12), listed("b", 4), listed("c", 4, running(4, 1000)), policy="soonest")
    parts = division(chooser.place_many(job(), count, packs=lambda _: packed, runtime_s=100))
    ends_s = [-(-parts[name] // cpus) * 100 for name, cpus in (("a", 12), ("b", 4))]
    assert sum(parts.values()) == count
    assert ("c" in parts) == (count > 40)
    assert max(ends_s) <= (300 if count == 40 else count * 100 / 20 + 400)


def test_a_sweep_of_gpu_jobs_is_divided_by_gpus():
    few, many = (listed(name, 8, nodes=[{"gpus": (Gpus(None, n, n),)}]) for name, n in (("few", 1), ("many", 4)))
    assert division(broker(few, many, policy="soonest").place_many(job(gpus="1"), 100)) == {"few": 20, "many": 80}


def test_a_release_gives_the_time_back_and_a_saved_picture_keeps_it():
    chooser, wide = broker(picture := listed("a", 8), policy="soonest"), job(cpus="8", time="1000s")
    first, second = chooser.place(wide), chooser.place(wide)
    assert (first.expected_wait_s, second.expected_wait_s) == (0, 650)
    chooser.release(first)
    chooser.release(second)
    assert chooser.place(wide).expected_wait_s == 0
    assert placed(chooser.picture_now(picture), wanted=wide).expected_wait_s == 800


def test_every_policy_and_every_verdict_tells_the_wait():
    chooser = broker(listed("a", 8, running(8, HOUR)), policy="random")
    assert chooser.verdicts(job())[0].text.endswith("a wait of about 48m expected, from the job list")
    assert chooser.place(job()).expected_wait_s == 2880


_COUNT = st.none() | st.integers(0, 20) | st.just(10**9)
_TIME = st.none() | st.integers(0, 10**8)
_FEW = st.integers(0, 30)
_JOBS = st.builds(BatchJob, st.just("q"), st.booleans(), _FEW, _TIME, _TIME, st.booleans(), gpus=_FEW, memory_mb=_FEW)
_CAPS = st.builds(Cap, st.sampled_from(["jobs", "cpus", "gpus"]), _FEW, _FEW, st.just(("q",)))
_GPUS = st.tuples(st.builds(Gpus, st.none(), _FEW, _FEW))
_NODES = st.fixed_dictionaries({"free_cpus": _FEW, "memory_mb": _COUNT, "free_memory_mb": _COUNT, "gpus": _GPUS})
_MORE = {"caps": st.lists(_CAPS, max_size=2).map(tuple), "nodes": st.lists(_NODES, max_size=2)}
_COUNTS = dict.fromkeys(("cpus", "free_cpus", "queued", "running", "max_running"), _COUNT)
_PICTURES = st.fixed_dictionaries({**_COUNTS, **_MORE, "jobs": st.none() | st.lists(_JOBS, max_size=6).map(tuple)})


@given(_PICTURES, _PICTURES, st.sampled_from([1, 7, 100_000]))
def test_figures_that_contradict_each_other_still_give_every_job_a_place(first, second, count):
    chooser = broker(cluster("a", **first), cluster("b", **second), policy="soonest")
    placements = chooser.place_many(Job("j", ()), count)
    assert sum(division(placements).values()) == count
    assert all((placement.expected_wait_s or 0) >= 0 for placement in placements)
    moves = chooser.reconsider(Waiting(Job("j", ()), count, "a/q", "", None, False, 0, 600, 0, None))
    assert division(moves).keys() <= {"b"}
