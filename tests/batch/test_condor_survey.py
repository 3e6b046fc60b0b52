import pytest

from jobferry.batch.base import Access, Result
from jobferry.batch.condor.jobs import parse_jobs
from jobferry.batch.condor.slots import machines_of, parse_ads
from jobferry.batch.condor.survey import survey
from jobferry.model.cluster import BatchJob, Gpus
from jobferry.model.errors import ClusterError
from tests.recordings.replay import Replay

JOBS = "condor_q -global -allusers -json"
SITE = Access("site", whole_site=True)


@pytest.mark.parametrize("recording", ["condor", "condor-25"])
def test_the_picture_for_a_broker(recording):
    cluster = survey(Replay(recording), Access("site"))
    [queue], [node] = cluster.queues, cluster.nodes
    assert (queue.name, queue.running, queue.queued, queue.cpus, queue.free_cpus) == ("testpool", 6, 5, 12, 3)
    assert (node.memory_mb, node.free_memory_mb, node.architecture, node.opsys) == (12288, 11520, "x86_64", "Debian-13")
    assert sum(job.cpus for job in cluster.jobs if job.running) == 9
    assert (sum(job.mine for job in cluster.jobs), sum(job.held for job in cluster.jobs), cluster.max_array) == (
        6,
        2,
        20,
    )


def test_no_jobs_is_not_a_failure():
    pool = Replay("condor")
    for answer in (pool.files["empty_condor_q_global.json"], ""):
        pool.answers[JOBS] = answer
        assert survey(pool, Access("site")).jobs == ()


def test_a_collector_that_is_down():
    pool = Replay("condor")
    pool.answers["condor_status -long"] = pool.files["down_condor_status.txt"]
    with pytest.raises(ClusterError, match="condor_status -long: Error: communication error"):
        survey(pool, SITE)


def test_a_silent_schedd_stops_the_provider_but_not_a_broker():
    pool = Replay("condor")
    pool.answers[JOBS] = Result(0, pool.result(JOBS).stdout, "\n-- Failed to fetch ads from: <127.0.0.1:38111> : vm\n")
    assert len(survey(pool, Access("site")).jobs) == 11
    with pytest.raises(ClusterError, match="Failed to fetch ads"):
        survey(pool, SITE)


def test_the_stock_configuration():
    pool = Replay("condor")
    pool.answers["condor_config_val COLLECTOR_NAME"] = Result(1, stderr="Not defined: COLLECTOR_NAME\n")
    pool.answers["condor_config_val MAX_JOBS_RUNNING"] = "MIN({24105, 10000})\n"
    [queue] = survey(pool, SITE).queues
    assert (queue.name, queue.max_running) == ("127.0.0.1", 10000)


def test_pools_of_one_name_are_told_apart():
    pool = Replay("condor")
    for manager in ("a", "b:9620"):
        pool.answers[f"condor_status -pool {manager} -long"] = pool.result("condor_status -long")
        pool.answers[f"condor_status -pool {manager} -collector -long"] = 'Name = "My Pool@cm"\n'
        pool.answers[f"condor_q -pool {manager} -global -allusers -json"] = ""
    cluster = survey(pool, Access("site", servers=("a", "b:9620", "a")))
    assert [queue.name for queue in cluster.queues] == ["My_Pool", "My_Pool-b_9620"]
    assert len({node.name for node in cluster.nodes}) == 2


def test_whatever_a_user_sets_a_job_is_one_job():
    first = '[\n{"JobStatus": 2, "RequestCpus": 1e999, "Owner": {"JobStatus": 2}, "AllowedJobDuration": -1}\n]\n'
    second = '[\n{"JobStatus": 4},\n{"JobStatus": 1, "RequestCpus": "\\/Expr(\udcff)\\/"}\n]\n'
    assert parse_jobs(first + second, "pool", "alice") == [BatchJob("pool", True), BatchJob("pool", False)]


def test_a_jobs_gpus_and_memory():
    [job] = parse_jobs('[\n{"JobStatus": 1, "RequestGPUs": 2, "RequestMemory": 4096}\n]\n', "pool", "alice")
    assert (job.gpus, job.memory_mb) == (2, 4096)


def slot(state, cpus, *more):
    return "\n".join(('Machine = "m"', f'State = "{state}"', f"Cpus = {cpus}", *more)) + "\n\n"


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (slot("Claimed", 1) + slot("Unclaimed", 2) + slot("Owner", 1), (4, 2, True, ())),
        (slot("Unclaimed", 1, "TotalSlotCpus = 4") + slot("Unclaimed", 4, "BackfillSlot = true"), (4, 1, True, ())),
        (slot("Drained", 4), (4, 0, False, ())),
        (
            slot("Unclaimed", 4, "GPUs = 1", "TotalSlotGPUs = 2", 'GPUs_DeviceName = "A100"'),
            (4, 4, True, (Gpus("A100", 2, 1),)),
        ),
    ],
    ids=["static", "backfill", "drained", "gpus"],
)
def test_machines(slots, expected):
    [node] = machines_of(parse_ads(slots))
    assert (node.cpus, node.free_cpus, node.up, node.gpus) == expected


@pytest.mark.parametrize(("shared_files", "counted"), [(None, False), (True, True), (False, True)])
def test_other_file_system_domains_count_where_jobs_can_go_there(shared_files, counted):
    pool = Replay("condor")
    pool.answers["condor_config_val FILESYSTEM_DOMAIN"] = "near\n"
    slot = 'Machine = "{0}"\nState = "Unclaimed"\nCpus = 1\nFileSystemDomain = "{0}"\n\n'
    pool.answers["condor_status -long"] = slot.format("near") + slot.format("far")
    names = [node.name for node in survey(pool, Access("site", shared_files=shared_files)).nodes]
    assert names == ["near", *["far"] * counted]


@pytest.mark.parametrize(
    ("machines", "said", "shares"),
    [("far NEAR", None, True), ("far", None, False), ("", None, False), ("far", True, True), ("near", False, False)],
)
def test_a_pool_shares_files_if_a_machine_is_in_our_domain(machines, said, shares):
    pool = Replay("condor")
    pool.answers["condor_config_val FILESYSTEM_DOMAIN"] = "near\n"
    slot = 'Machine = "{0}"\nState = "Unclaimed"\nCpus = 1\nFileSystemDomain = "{0}"\n\n'
    pool.answers["condor_status -long"] = "".join(map(slot.format, machines.split()))
    assert survey(pool, Access("site", shared_files=said)).shares_files is shares
