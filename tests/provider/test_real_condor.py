"""glue-ce on two real HTCondor pools."""

import os

import pytest

from jobferry.batch.base import Access
from jobferry.batch.condor.survey import survey
from jobferry.sites.shell import Shell
from testbed import condor
from testbed.daemons import free_port, until
from tests.prerequisites import need_programs

COLUMNS = "RunningJobs WaitingJobs TotalCPUs FreeCPUs MaxRunningJobs MaxTotalJobs"
FORGERY = r'+RequestCpus = "1\n},\n{\"JobStatus\": 2"' + "\nbatch_name = 9 jobs; 0 idle, 9 running\n"


@pytest.fixture(scope="module")
def pools():
    need_programs(*condor.PROGRAMS)
    with (
        condor.CondorPool("north", 4, "MAX_JOBS_RUNNING = ceiling(0.5 * 100)") as north,
        condor.CondorPool("My Pool", 2) as south,
    ):
        north.submit("request_cpus = 2\nqueue\nrequest_cpus = 1\nqueue\nrequest_cpus = 64\nqueue 2")
        north.submit(f"hold = true\n{FORGERY}queue")
        until(
            lambda: north.column("condor_q", "-global", "-allusers", "-af", "JobStatus").count("2") == 2, "two starts"
        )
        until(lambda: north.column("condor_status", "-avail", "-af", "Cpus") == ["1"], "the collector to learn of them")
        yield north, south


@pytest.fixture
def on_condor(pools, glue_ce, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", pools[0].environment["CONDOR_CONFIG"])
    monkeypatch.setenv("PATH", f"{pools[0].folder}/bin:{os.environ['PATH']}")
    return lambda *arguments: glue_ce(*arguments, on=None, program="glue-ce-condor")


def test_the_local_pool(on_condor):
    run = on_condor()
    assert {name: run.figures(name, COLUMNS) for name in run.ces} == {"north": [2, 3, 4, 1, 4, 50]}
    assert run.subclusters["ce.example.org"]["GlueHostMainMemoryRAMSize"] == "4096"


def test_several_pools(on_condor, pools):
    run = on_condor("-queue", *(pool.address for pool in pools))
    assert {name: run.figures(name, COLUMNS) for name in run.ces} == {
        "north": [2, 3, 4, 1, 4, 50],
        "My_Pool": [0, 0, 2, 2, 2, 50],
    }
    assert run.figures("My_Pool", "EstimatedResponseTime") == [0]
    assert run.subclusters["ce.example.org"]["GlueSubClusterLogicalCPUs"] == "6"


def test_one_pool_that_is_down_publishes_nothing(on_condor, pools):
    down = f"127.0.0.1:{free_port()}"
    assert f"condor_status -pool {down}" in on_condor("-queue", pools[0].address, down).complaint


@pytest.mark.parametrize("form", ["glue1", "glue2"])
def test_a_directory_takes_it(on_condor, pools, load, whole_site, form):
    run = on_condor("-format", form, "-subclusters", "many", *whole_site, "-queue", *(pool.address for pool in pools))
    assert "My_Pool" in load(run)


@pytest.mark.usefixtures("on_condor")
def test_the_brokers_survey():
    cluster = survey(Shell(), Access("north"))
    running = [job for job in cluster.jobs if job.running]
    assert sorted(job.cpus for job in running) == [1, 2]
    assert all(job.elapsed_s is not None for job in running)
    assert (sum(job.held for job in cluster.jobs), cluster.max_array) == (1, 20000)
