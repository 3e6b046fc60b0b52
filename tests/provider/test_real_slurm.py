"""glue-ce on a real Slurm cluster, and on its node over real ssh."""

import os
import platform
import shutil

import pytest

from testbed import slurm
from testbed.daemons import until
from tests.prerequisites import need_programs

PARTITIONS = """\
NodeName=n2 NodeHostname=absent NodeAddr=127.0.0.1 Port=1 CPUs=16 State=DOWN
PartitionName=long Nodes=n1,n2 MaxTime=UNLIMITED DefaultTime=30 PriorityTier=5
PartitionName=paused Nodes=n1 State=DOWN
PartitionName=leaving Nodes=n1 State=DRAIN
PartitionName=shut Nodes=n1 State=INACTIVE
PartitionName=secret Nodes=n1 Hidden=YES
"""
FORGERY = "x\nmain|R|1|1:00|0:01\nmain|R|1|1:00|0:01|a|a|a|None"


@pytest.fixture(scope="module")
def bed():
    need_programs(*slurm.PROGRAMS)
    with slurm.SlurmBed() as bed:
        bed.start(site={"extra": PARTITIONS})
        cluster = bed.clusters["site"]
        submit = ("sbatch", "-o", "/dev/null", "--wrap", "sleep 1800")
        cluster.run(*submit, "-c", 3, "-J", FORGERY, "-A", FORGERY, "--comment", FORGERY)
        cluster.run(*submit, "--array", "1-5", "--hold")
        cluster.run(*submit, "-p", ",paused,")
        until(lambda: cluster.run("squeue", "-h", "-t", "R", "-o", "%i"), "a job to start")
        yield bed


@pytest.fixture
def on_slurm(bed, glue_ce, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", bed.clusters["site"].environment["SLURM_CONF"])
    return lambda *arguments: glue_ce("-lrms", "slurm", *arguments, on=None)


def test_figures(on_slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "R")
    run = on_slurm()
    columns = "Status Priority RunningJobs WaitingJobs TotalCPUs FreeCPUs MaxWallClockTime"
    assert {queue: run.figures(queue, columns) for queue in run.ces} == {
        "main": ["Production", 1, 1, 5, 4, 1, 60],
        "long": ["Production", 5, 0, 0, 4, 1, 999999999],
        "paused": ["Queueing", 1, 0, 1, 4, 1, 999999999],
        "leaving": ["Draining", 1, 0, 0, 4, 1, 999999999],
        "shut": ["Closed", 1, 0, 0, 4, 1, 999999999],
    }
    assert run.figures("long", "WorstResponseTime") == [0]
    assert run.ces["main"]["GlueCEUniqueID"] == "ce.example.org:2119/jobmanager-slurm-main"
    assert run.subclusters["ce.example.org"]["GlueHostMainMemoryRAMSize"] == "8000"


def test_a_hidden_partition_is_published_when_named(on_slurm):
    assert list(on_slurm("-queue", "secret").ces) == ["secret"]


@pytest.mark.parametrize("form", ["glue1", "glue2"])
def test_a_directory_takes_it(on_slurm, load, whole_site, form):
    load(on_slurm("-format", form))
    assert "slurm" in load(on_slurm("-format", form, "-subclusters", "many", *whole_site))


def test_a_silent_controller_publishes_nothing(on_slurm, bed, tmp_path, monkeypatch):
    settings = (bed.clusters["site"].folder / "slurm.conf").read_text()
    (tmp_path / "slurm.conf").write_text(f"{settings}\nSlurmctldPort={slurm.free_port()}\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    assert "scontrol show config: " in on_slurm("-timeout", "1").complaint


@pytest.fixture
def ssh(bed, script, tmp_path, monkeypatch):
    """The bed's sshd answers to n1 and site; any other name leads to a closed port."""
    hosts = bed.ssh_config.read_text().replace("Host site", "Host n1 site")
    (tmp_path / "ssh_config").write_text(f"{hosts}Host *\n    HostName 127.0.0.1\n    Port {slurm.free_port()}\n")
    script("ssh", f'exec {shutil.which("ssh")} -F {tmp_path}/ssh_config "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.mark.usefixtures("ssh")
class TestWorkerNode:
    def test_it_describes_the_subcluster_unless_the_file_does(self, on_slurm, write):
        run = on_slurm("-sshworkernode", "n1", "-subcluster-file", write("hosts.toml", 'cpu_model = "Ours"'))
        record = run.subclusters["ce.example.org"]
        assert int(record["GlueHostMainMemoryRAMSize"]) == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20
        assert record["GlueHostOperatingSystemName"] == platform.freedesktop_os_release()["NAME"]
        assert record["GlueHostProcessorModel"] == "Ours"

    def test_nodes_that_the_static_file_names_are_asked_too(self, on_slurm, write):
        static = write("static", "dn: GlueSubClusterUniqueID=n1\nGlueHostBenchmarkSI00: 1")
        run = on_slurm("-sshworkernode", "site", "-subclusters", "many", "-static", static)
        names = {name: record["GlueHostOperatingSystemName"] for name, record in run.subclusters.items()}
        assert names == dict.fromkeys(["n1", "site"], platform.freedesktop_os_release()["NAME"])

    def test_one_that_cannot_be_reached_publishes_nothing(self, on_slurm):
        assert "worker node gone: ssh: connect to host 127.0.0.1" in on_slurm("-sshworkernode", "gone").complaint
