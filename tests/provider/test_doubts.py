"""Answers and expressions that must neither be believed nor waited for."""

import pytest

from jobferry.batch.base import Access, Result
from jobferry.batch.table import surveyor
from tests.recordings.replay import Replay

CONDOR_JOBS = "condor_q -global -allusers -json"
SLURM_NODES, SLURM_JOBS = "scontrol -a -o -d show node", "squeue -a -h -r -o %P|%t|%C|%l|%M"
NODE = "NodeName=n1 CPUAlloc={} CPUTot=8 State={} Partitions=main\n"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("jobferry.batch.doubting._PAUSES_S", (0, 0))


def slurm_without_jobs(node):
    cluster = Replay()
    cluster.answers |= {
        "scontrol show config": "SLURM_VERSION = 22.05.8\n",
        "scontrol -a -o show partition": "PartitionName=main State=UP TotalCPUs=8\n",
        SLURM_NODES: node,
        SLURM_JOBS: "",
    }
    return cluster


def test_no_jobs_on_busy_cpus_is_not_published(glue_ce):
    pool = Replay("condor")
    pool.answers[CONDOR_JOBS] = ""
    assert "condor_q lists no job, though CPUs are in use" in glue_ce("-lrms", "condor", on=pool).complaint
    assert "squeue lists no job" in glue_ce("-lrms", "slurm", on=slurm_without_jobs(NODE.format(2, "MIXED"))).complaint


def test_a_job_may_end_between_two_commands(monkeypatch):
    cluster = slurm_without_jobs(NODE.format(2, "MIXED"))
    monkeypatch.setattr("time.sleep", lambda _: cluster.answers.update({SLURM_NODES: NODE.format(0, "IDLE")}))
    [queue] = surveyor("slurm").survey(cluster, Access("site", whole_site=True)).queues
    assert (queue.running, queue.free_cpus, cluster.asked.count(SLURM_JOBS)) == (0, 8, 2)


def test_cpus_may_be_taken_by_something_else(glue_ce):
    reserved = slurm_without_jobs(NODE.format(0, "IDLE+RESERVED"))
    assert glue_ce("-lrms", "slurm", on=reserved).figures("main", "RunningJobs FreeCPUs") == [0, 0]
    flocked_to = Replay("condor")
    flocked_to.answers[CONDOR_JOBS] = flocked_to.files["empty_condor_q_global.json"]
    assert glue_ce("-lrms", "condor", on=flocked_to).figures("testpool", "RunningJobs") == [0]


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("-static", "# First\ndn: GlueCEUniqueID=(.*)*!\nGlueCEInfoDataDir: /data\n"),
        ("-static", f"# First\ndn: GlueCEUniqueID={'.*' * 30}!\nGlueCEInfoDataDir: /data\n"),
        ("-static", "# First\ndn: GlueCEUniqueID=" + "[\u0100-\uffff]" * 1900 + "\nGlueCEInfoDataDir: /data\n"),
        ("-cesebind", f"# First\n{'(.?|.?)' * 60}! se.example.org\n"),
    ],
    ids=["exponential", "polynomial", "slow to compile", "binding"],
)
def test_a_slow_expression_is_named(glue_ce, write, monkeypatch, flag, text):
    monkeypatch.setattr("jobferry.provider.patterns.MOST_CPU_FOR_ONE_S", 0.1)
    run = glue_ce(flag, write("file", text))
    assert run.status == 2
    assert "file:2: the regular expression" in run.complaint
    assert "takes too long" in run.complaint


def test_many_expressions_cannot_add_up_to_a_hang(glue_ce, write, monkeypatch):
    monkeypatch.setattr("jobferry.provider.patterns.MOST_CPU_FOR_ALL_S", 0.1)
    records = "".join(f"dn: GlueCEUniqueID=.*.*.*.*!{n}\nGlueCEInfoDataDir: /data\n" for n in range(1000))
    assert "takes too long" in glue_ce("-static", write("file", records)).complaint


@pytest.mark.parametrize("answer", [Result(4, stderr="does not evaluate to an integer"), Result(0, "-5\n")])
def test_a_job_limit_must_come_to_a_count(glue_ce, answer):
    pool = Replay("condor")
    pool.answers["condor_config_val MAX_JOBS_RUNNING"] = "Down for maintenance\n"
    pool.answers["condor_config_val -macro $INT(MAX_JOBS_RUNNING)"] = answer
    assert "'Down for maintenance' does not come to a count" in glue_ce("-lrms", "condor", on=pool).complaint
