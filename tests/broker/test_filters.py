"""The specification's step 1."""

import pytest

from jobferry.broker import filters
from jobferry.broker.rejection import Reason, Rejection
from jobferry.model.cluster import Gpus, Quota
from tests.broker.pictures import broker, cluster, job, places

A100 = (Gpus("A100", 2, 2),)

# The job, a queue that it just fits, one that it just misses, and why.
CASES = {
    "active": (job(), {}, {"closed": "draining"}, Reason.INACTIVE),
    "authorised": (job(), {"authorised": None}, {"authorised": False}, Reason.NOT_AUTHORISED),
    "queuing limit": (job(), {"queued": 4, "max_queued": 5}, {"queued": 5, "max_queued": 5}, Reason.FULL),
    "quota": (job(), {"quotas": (Quota("x", 2, 1, ("q",)),)}, {"quotas": (Quota("x", 2, 2, ("q",)),)}, Reason.FULL),
    "cluster": (job("(cluster=uio)"), {"host_names": ("ce.UiO.no",)}, {}, Reason.CLUSTER),
    "not cluster": (job("(cluster!=uio)"), {}, {"host_names": ("ce.uio.no",)}, Reason.CLUSTER),
    "exact cluster": (job(cluster=("ab",)), {"name": "ab"}, {"name": "abc"}, Reason.CLUSTER),
    "queue": (job("(|(queue=other)(cluster=b))"), {"name": "b"}, {}, Reason.QUEUE),
    "cputime": (job("(maxcputime=20)(count=2)"), {"max_cputime_s": 600}, {"max_cputime_s": 599}, Reason.TIME),
    "least cputime": (job("(cputime=10)"), {"min_cputime_s": 600}, {"min_cputime_s": 601}, Reason.TOO_SMALL),
    "walltime": (job(time="10m"), {"max_walltime_s": 600}, {"max_walltime_s": 599}, Reason.TIME),
    "gridtime": (
        job("(gridtime=10)"),
        {"max_walltime_s": 600, "benchmarks": {"clock_mhz": 2800}},
        {"max_walltime_s": 600},
        Reason.TIME,
    ),
    "benchmark": (job("(benchmarks=(spec 5 10))"), {"benchmarks": {"spec": 1}}, {}, Reason.BENCHMARK),
    "memory": (job("(maxmemory=100)"), {"nodes": [{"memory_mb": 100}]}, {"nodes": [{"memory_mb": 99}]}, Reason.MEMORY),
    "memory limit": (job(memory="100"), {}, {"max_memory_per_node_mb": 99}, Reason.MEMORY),
    "disk": (job("(maxdisk=100)"), {"disk_mb": 100}, {"disk_mb": 99}, Reason.DISK),
    "architecture": (job("(architecture=amd64)"), {"architecture": "x86_64"}, {}, Reason.ARCHITECTURE),
    "mixed architectures": (
        job("(architecture!=i686)"),
        {"nodes": [{"architecture": "x86_64"}]},
        {"nodes": [{"architecture": "x86_64"}, {"architecture": "i686"}]},
        Reason.ARCHITECTURE,
    ),
    "opsys": (job("(opsys=linux)"), {"nodes": [{"opsys": "Linux-6.1"}]}, {"nodes": [{}]}, Reason.OPSYS),
    "middleware": (
        job("(middleware>=arc-6)"),
        {"middleware": ("arc-6.1",)},
        {"middleware": ("arc-5",)},
        Reason.MIDDLEWARE,
    ),
    "environment": (job("(runtimeenvironment>A-1.9)"), {"environments": ("A-1.10",)}, {}, Reason.ENVIRONMENT),
    "node access": (job("(nodeaccess=outbound)"), {"node_access": ("outbound",)}, {}, Reason.NODE_ACCESS),
    "cpus on one node": (job(cpus="9"), {"nodes": [{"cpus": 9}]}, {"nodes": [{}, {}]}, Reason.CPUS),
    "tasks anywhere": (job(tasks="16"), {"nodes": [{}, {}]}, {"nodes": [{}, {"cpus": 7}]}, Reason.CPUS),
    "tasks on few nodes": (job(tasks="16"), {"nodes": [{}, {}]}, {"nodes": [{}, {}], "max_nodes": 1}, Reason.NODES),
    "nodes": (job(nodes="2"), {"nodes": [{}, {}]}, {"nodes": [{}]}, Reason.NODES),
    "gpus": (job(gpus="2"), {"nodes": [{"gpus": A100}]}, {"nodes": [{"gpus": (Gpus(None, 1, 1),)}] * 2}, Reason.GPUS),
    "gpu type": (
        job(gpus="a100:1"),
        {"nodes": [{"gpus": A100}]},
        {"nodes": [{"gpus": (Gpus("t4", 2, 2),)}]},
        Reason.GPUS,
    ),
    "all on one node": (
        job(gpus="1", memory="500"),
        {"nodes": [{"gpus": A100, "memory_mb": 500}]},
        {"nodes": [{"gpus": A100, "memory_mb": 100}, {"memory_mb": 500}]},
        Reason.COMBINATION,
    ),
    "nodes up": (job(), {"nodes": [{}]}, {"nodes": [{"up": False}]}, Reason.NODES_DOWN),
    "urls": (job(inputs=("https://example.org/x",)), {"url_schemes": ("https",)}, {}, Reason.DATA),
}


@pytest.mark.parametrize(("wanted", "fitting", "missing", "reason"), CASES.values(), ids=CASES)
def test_filter(wanted, fitting, missing, reason):
    assert broker(cluster(**fitting)).place(wanted).candidate
    chooser = broker(cluster(**missing))
    assert chooser.place(wanted).candidate is None
    assert [rejection.reason for rejection in chooser.verdicts(wanted)[0].rejections] == [reason]


def test_an_absent_limit_is_no_limit():
    assert broker(cluster()).place(job("(cputime=99999)(memory=99999)(disk=99999)(count=999)")).candidate


def test_the_first_form_that_fits_is_used():
    wanted = job("(|(memory=900)(memory=100))")
    assert broker(cluster(max_memory_per_node_mb=500)).place(wanted).candidate.resources.memory_mb == 100


def test_one_version_serves_all_conditions_on_an_environment():
    wanted = job("(runtimeenvironment>=A-1 x)(runtimeenvironment<A-3)")
    placement = broker(cluster(environments=("A-0", "A-1", "A-2", "A-3"))).place(wanted)
    assert placement.candidate.environments == (("A-2", "x"),)


def test_a_refusal_counts_reasons_and_names_the_nearest_miss():
    clusters = [cluster(name, max_memory_per_node_mb=size) for name, size in (("a", 100), ("b", 900))]
    placement = broker(*clusters, cluster("c", authorised=False)).place(job(memory="1000"))
    assert not placement.held
    assert placement.reason == (
        "0 of 3 queues fit: 2 too little memory, 1 not authorised.\n"
        "  Nearest: b/q allows 900 MB on a node; the job needs 1000 MB; waiting will not help."
    )


def test_a_job_that_fits_only_a_full_queue_is_held():
    placement = broker(cluster("a", closed="down"), cluster("b", queued=5, max_queued=5)).place(job())
    assert placement.held
    assert "Nearest: b/q is full (5 of 5 queued); waiting may help" in placement.reason


def test_a_new_filter_is_one_function_in_the_list(monkeypatch):
    def whole_nodes_only(resources, target):
        return Rejection("for whole nodes", "shares no node") if target.cluster.name == "a" else None

    monkeypatch.setattr(filters, "FILTERS", (*filters.FILTERS, whole_nodes_only))
    assert set(places(broker(cluster("a"), cluster("b"), policy="random"), 10)) == {"b"}
    assert "1 for whole nodes.\n  Nearest: a/q shares no node;" in broker(cluster("a")).place(job()).reason
