"""The specification's steps 3 to 6, and the other policies."""

from collections import Counter

import pytest
from msgspec import structs

from jobferry.broker.rejection import Reason, Rejection
from jobferry.model.cluster import Gpus
from jobferry.model.job import Input
from jobferry.model.replicas import Entry, Replica
from jobferry.sites.arc.xrsl import impossible
from tests.broker.pictures import broker, cluster, job, places


def first_choices(*clusters, wanted=None, **options):
    return Counter(places(broker(*clusters, seed=seed, **options), 1, wanted)[0] for seed in range(400))


def test_free_cpus_beat_any_ratio():
    assert first_choices(cluster("a", free_cpus=1, queued=99, cpus=1), cluster("b", queued=0, cpus=99)) == {"a": 400}


def test_the_draw_is_weighted_by_free_cpus():
    assert 270 < first_choices(cluster("a", free_cpus=30), cluster("b", free_cpus=10))["a"] < 330


def test_least_data_comes_before_the_draw():
    catalogue = {
        "big": Entry("big", (Replica("/big", "a"), Replica("https://example.org/big")), 1000),
        "small": Entry("small", (Replica("/small", "b"), Replica("https://example.org/small")), 10),
    }
    a, b = (cluster(name, free_cpus=cpus, url_schemes=("https",)) for name, cpus in (("a", 1), ("b", 99)))
    wanted = job(inputs=("rc:big", "rc:small"))
    assert first_choices(a, b, wanted=wanted, catalogue=catalogue) == {"a": 400}
    assert places(broker(a, b, catalogue=catalogue), 2, wanted) == ["a", "b"]


@pytest.mark.parametrize(
    ("policy", "expected"), [("ngsub", "low"), ("ngsub-literal", "high"), ("shortest-queue", "low")]
)
def test_the_queue_ratio(policy, expected):
    clusters = cluster("low", queued=10, cpus=100), cluster("high", queued=2, cpus=4), cluster("unknown", queued=1)
    assert first_choices(*clusters, policy=policy) == {expected: 400}


def test_max_running_stands_in_only_for_unknown_cpus():
    assert places(
        broker(cluster("a", queued=5, max_running=50), cluster("b", queued=5, cpus=10, max_running=99)), 1
    ) == ["a"]


def test_ties_are_drawn():
    assert min(first_choices(cluster("a", queued=1, cpus=3), cluster("b", queued=2, cpus=6)).values()) > 150


def test_free_cpus_are_used_up_and_then_the_queues_grow():
    chosen = places(broker(cluster("a", free_cpus=2, cpus=2), cluster("b", queued=3, cpus=4)), 6)
    assert chosen == ["a", "a", "a", "a", "b", chosen[5]]


def test_running_jobs_are_counted_up_to_the_limit_before_queued_ones():
    chooser = broker(cluster(running=1, max_running=3, queued=0, max_queued=1))
    assert places(chooser, 4) == ["a", "a", "a", None]
    assert (chooser.targets[0].running, chooser.targets[0].queued) == (3, 1)


def test_a_wide_job_needs_its_cpus_free_on_one_node():
    scattered = cluster("scattered", free_cpus=8, queued=9, cpus=64, nodes=[{"free_cpus": 1}] * 8)
    assert places(broker(scattered, cluster("b", queued=0, cpus=8)), 1, job(cpus="4")) == ["b"]


def test_free_gpus_are_used_up():
    few = cluster("few", free_cpus=8, queued=9, cpus=8, nodes=[{"gpus": (Gpus(None, 2, 1),)}])
    busy = cluster("busy", free_cpus=8, queued=0, cpus=8, nodes=[{"gpus": (Gpus(None, 2, 0),)}])
    assert places(broker(few, busy), 2, job(gpus="1")) == ["few", "busy"]


def test_a_refusal_lasts_for_one_job():
    chooser = broker(cluster("a", free_cpus=1), cluster("b", cpus=1))
    chooser.release(chooser.place(job()))
    assert chooser.place(job(), {"a/q": Rejection(Reason.REFUSED, "no")}).candidate.target.label == "b/q"
    assert places(chooser, 1) == ["a"]


def test_random_ignores_load():
    assert (
        min(first_choices(cluster("a", free_cpus=99), cluster("b", queued=99, cpus=1), policy="random").values()) > 150
    )


def test_a_seed_repeats():
    def run(seed):
        return places(broker(cluster("a", free_cpus=50), cluster("b", free_cpus=50), seed=seed), 40)

    assert run(1) == run(1) != run(2)


def test_a_cluster_on_request_serves_only_jobs_that_name_it():
    clusters = cluster("a", cpus=1), cluster("local", free_cpus=9)
    assert places(broker(*clusters, on_request=["local"]), 1) == ["a"]
    assert places(broker(*clusters, on_request=["local"]), 1, job(cluster=("local",))) == ["local"]


def test_a_callable_is_a_policy():
    def largest(candidates, random):
        return max(candidates, key=lambda candidate: candidate.target.size), f"largest of {len(candidates)}"

    chooser = broker(cluster("a", cpus=4), cluster("b", cpus=8), cluster("c", cpus=99, closed="down"), policy=largest)
    placement = chooser.place(job())
    assert (placement.candidate.target.label, placement.reason, chooser.moves_jobs) == ("b/q", "largest of 2", False)


@pytest.mark.parametrize("odd", ["two\nlines", "a(*b"])
@pytest.mark.parametrize("order", [1, -1])
def test_one_jobs_obstacle_is_not_anothers(odd, order):
    chooser = broker(cluster(), obstacle=lambda wanted, _: "; ".join(impossible(wanted)) or None)
    jobs = [structs.replace(job(), inputs=(Input(name, "/x"),)) for name in ("a (b)*", odd)]
    assert [bool(chooser.place(each).candidate) for each in jobs[::order]] == [True, False][::order]
