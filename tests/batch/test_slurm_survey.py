import re

import msgspec
import pytest

from jobferry.batch.base import Access, Result
from jobferry.batch.slurm import accounts, syntax
from jobferry.batch.slurm.jobs import COLUMNS
from jobferry.batch.slurm.nodes import count_gpus, parse_nodes
from jobferry.batch.slurm.survey import survey
from jobferry.model.cluster import BatchJob, Cap, Cluster, Gpus, Quota
from jobferry.model.errors import ClusterError
from tests.prerequisites import corpus_files
from tests.recordings.replay import Replay

SITE = Access("site", whole_site=True)
ME = Access("site")
CONFIG, PARTITIONS, NODES = "scontrol show config", "scontrol -a -o show partition", "scontrol -a -o -d show node"
SITE_JOBS = "squeue -a -h -r -o %P|%t|%C|%l|%M"
JOBS = "SLURM_TIME_FORMAT=%s squeue -a -h -r -S -p,i -O " + ",".join(f"{column}:|" for column in COLUMNS)
PLAIN = "1|1|cpu=1,node=1|N/A|N/A|N/A"
ASSOCIATIONS, QOS, PARENTS = (" ".join(command) for command in accounts.COMMANDS)


def slurm(partition="", version="22.05.8", enforced="none"):
    """One partition on one node, with alice in the account `sub`, below `top`."""
    cluster = Replay()
    cluster.answers |= {
        CONFIG: f"ClusterName=c\nSLURM_VERSION = {version}\nAccountingStorageEnforce = {enforced}\nMaxJobCount = 99\n",
        PARTITIONS: f"PartitionName=main {partition} MaxTime=01:00:00 State=UP TotalCPUs=8\n",
        NODES: "NodeName=n1 CPUAlloc=2 CPUTot=8 State=MIXED Partitions=main\n",
        SITE_JOBS: "main|R|2|1:00:00|1:05\nmain,other|PD|1|UNLIMITED|0:00\nmain|RH|1|5:00|0:00\n",
        JOBS: f"main|R|2|1:00:00|1:05|alice|7|935|{PLAIN}|sub|normal|None\n"
        f"main|PD|1|5:00|0:00|bob|8|N/A|{PLAIN}|top|normal|JobHeldUser\n",
        "date +%s": "1000\n",
        ASSOCIATIONS: "c|sub|sub||normal|||||||\n",
        QOS: "normal|||||||\ntight|1|3|00:10:00|cpu=4|||\n",
        PARENTS: "c|sub|top\nc|top|root\n",
    }
    return cluster


def queue(cluster, access=ME):
    [only] = survey(cluster, access).queues
    return only


@pytest.mark.parametrize(
    ("text", "expected"),
    [("5:00", 300), ("1:00:05", 3605), ("2-00:00:01", 172801), ("UNLIMITED", None), ("NOT_SET", None)],
)
def test_durations(text, expected):
    assert syntax.seconds(text) == expected


def test_trackable_resources():
    assert syntax.trackables("cpu=2K,mem=1.50G,gres/gpu:a100=1") == {"cpu": 2048, "mem": 1536, "gres/gpu:a100": 1}
    assert syntax.trackables("mem=999999999P,cpu=1") == {"cpu": 1}


def test_free_text_does_not_replace_a_field():
    [node], _ = parse_nodes("NodeName=n1 CPUTot=8 State=DOWN Reason=was State=IDLE CPUTot=99\n")
    assert (node.cpus, node.up) == (8, False)


@pytest.mark.parametrize(
    ("state", "up", "free"),
    [
        ("MIXED", True, 6),
        ("IDLE+DRAIN", False, 0),
        ("IDLE*", False, 0),
        ("IDLE+RESERVED", True, 0),
        ("IDLE+BLOCKED", True, 0),
        ("FUTURE", False, 0),
    ],
)
def test_node_states(state, up, free):
    [node], _ = parse_nodes(f"NodeName=n1 CPUAlloc=2 CPUTot=8 State={state}\n")
    assert (node.up, node.free_cpus) == (up, free)


@pytest.mark.parametrize("use", ["GresUsed=gpu:a100:3(IDX:0-1,3),gpu:t4:0(IDX:N/A)", "AllocTRES=cpu=1,gres/gpu=3"])
def test_gpus(use):
    [node], _ = parse_nodes(f"NodeName=n1 CPUTot=8 Gres=gpu:a100:4(S:0,1),gpu:t4:1,nsight:1 State=MIXED {use}\n")
    assert node.gpus == (Gpus("a100", 4, 1), Gpus("t4", 1, 1))
    assert count_gpus("gpu,gpu:2") == {None: 3}


def test_jobs():
    assert survey(slurm(), ME).jobs == (
        BatchJob("main", True, 2, 3600, 65, mine=True),
        BatchJob("main", False, 1, 300, held=True),
    )
    found = queue(slurm(), SITE)
    assert (found.running, found.queued, found.used_cpus) == (1, 2, 2)


@pytest.mark.parametrize(
    ("start", "reason", "starts_in_s", "held"),
    [
        ("1600", "Priority", 600, False),
        ("N/A", "Priority", None, False),
        ("900", "Resources", None, False),
        ("31537000", "Resources", None, False),
        ("1600", "PartitionTimeLimit", None, True),
        ("1600", "QOSMaxJobsPerUserLimit", None, False),
        ("1600", "QOSMaxWallDurationPerJobLimit", None, True),
    ],
)
def test_slurms_estimate_is_taken_only_for_a_job_that_awaits_its_turn(start, reason, starts_in_s, held):
    cluster = slurm()
    cluster.answers[JOBS] = f"main|PD|1|5:00|0:00|alice|9|{start}|{PLAIN}|sub|normal|{reason}\n"
    assert survey(cluster, ME).jobs == (BatchJob("main", False, 1, 300, None, True, held, "9", starts_in_s),)


@pytest.mark.parametrize(
    ("partition", "version", "expected"),
    [
        ("AllowGroups=staff,users", "22.05.8", True),
        ("AllowGroups=staff", "22.05.8", False),
        ("RootOnly=YES", "22.05.8", False),
        ("AllowAccounts=sub", "22.05.8", True),
        ("AllowAccounts=top", "22.05.8", False),
        ("AllowAccounts=top", "23.02.1", True),
        ("DenyAccounts=top", "23.02.1", False),
        ("AllowQos=tight", "22.05.8", False),
        ("DenyQos=tight", "22.05.8", True),
    ],
)
def test_access_lists(partition, version, expected):
    assert queue(slurm(partition, version, "associations")).authorised is expected


def test_access_is_unknown_when_accounting_is_silent():
    cluster = slurm("AllowAccounts=sub", enforced="associations")
    cluster.answers[ASSOCIATIONS] = Result(None)
    assert queue(cluster).authorised is None


def test_a_partitions_qos_binds_everyone_but_its_caps_are_personal():
    cluster = slurm("QoS=tight", enforced="associations,limits")
    mine, everyones = queue(cluster), queue(cluster, SITE)
    assert mine.limits == everyones.limits
    assert (mine.limits.max_walltime_s, mine.limits.max_cpus, mine.free_cpus, everyones.free_cpus) == (600, 4, 0, 6)
    assert Quota("QOS tight", 3, 1, ("main",)) in survey(cluster, ME).quotas
    assert survey(cluster, SITE).quotas == (Quota("the cluster", 99, 3, ("main",)),)


@pytest.mark.parametrize(
    ("asked", "gpus"),
    [
        ("2|2|cpu=2,mem=3G,gres/gpu=6,gres/gpu:a100=6|N/A|gres/gpu:a100:3|N/A", 6),
        ("2|2|cpu=2,mem=3G|N/A|gpu:3|N/A", 6),
        ("2|2|cpu=2,mem=3G|N/A|gres:gpu,gres:nsight:4|N/A", 2),
        ("2|2|cpu=2,mem=3G|N/A|gres:gpu:2080ti|N/A", 2),
        ("2|2|cpu=2,mem=3G|gres/gpu:1g.5gb:3|N/A|N/A", 3),
        ("2|4|cpu=4,mem=3G|N/A|N/A|cpu=1,gres/gpu:a100=2", 8),
        ("2|2|cpu=2,mem=3G|N/A|gres/gpumem:9|N/A", 0),
    ],
)
def test_a_jobs_gpus_and_its_memory_where_slurm_counts_that(asked, gpus):
    cluster = slurm()
    cluster.answers[JOBS] = f"main|PD|2|5:00|0:00|bob|9|N/A|{asked}|top|normal|Resources\n"
    assert [(job.gpus, job.memory_mb) for job in survey(cluster, ME).jobs] == [(gpus, 0)]
    cluster.answers[CONFIG] += "SelectTypeParameters = CR_CORE_MEMORY\n"
    assert [(job.gpus, job.memory_mb) for job in survey(cluster, ME).jobs] == [(gpus, 3072)]


def test_caps_on_what_the_user_has_running():
    cluster = slurm(enforced="associations,limits")
    cluster.answers[ASSOCIATIONS] = "c|sub|sub||normal||5|||||cpu=7\n"
    cluster.edit(QOS, "normal|||||||", "normal||||||gres/gpu=2|")
    caps = {Cap(*facts, ("main",)) for facts in (("jobs", 5, 1), ("cpus", 7, 2), ("gpus", 2, 0))}
    assert (set(survey(cluster, ME).caps), queue(cluster).free_cpus, survey(cluster, SITE).caps) == (caps, 5, ())


def test_the_site_needs_four_commands():
    survey(cluster := slurm(), SITE)
    assert cluster.asked == [CONFIG, PARTITIONS, NODES, SITE_JOBS]


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (CONFIG, "what?\n"),
        (PARTITIONS, "PartitionName=main MaxTi"),
        (NODES, "NodeName=n1 CPUAll"),
        (NODES, Result(1, stderr="Access/permission denied")),
        (SITE_JOBS, "main|R|2|1:00:00|1:05\nwhat?\n"),
    ],
)
def test_the_site_takes_no_partial_answer(command, answer):
    cluster = slurm()
    cluster.answers[command] = answer
    with pytest.raises(ClusterError, match=command.split()[0]):
        survey(cluster, SITE)


def test_a_broker_does_without_nodes():
    cluster = slurm()
    cluster.answers[NODES] = Result(1, stderr="Access/permission denied")
    assert (queue(cluster).cpus, queue(cluster).free_cpus) == (8, None)


def test_hidden_jobs_are_not_published_as_none(monkeypatch):
    monkeypatch.setattr("jobferry.batch.doubting._PAUSES_S", ())
    cluster = slurm()
    cluster.answers[CONFIG] += "PrivateData = jobs,usage\n"
    cluster.answers[SITE_JOBS] = ""
    with pytest.raises(ClusterError, match="PrivateData"):
        survey(cluster, SITE)


@pytest.mark.parametrize("path", corpus_files("slurm/*scontrol_show_node_-o.txt"))
def test_other_sites_nodes(path):
    nodes, members = parse_nodes(text := path.read_text())
    assert len(nodes) == len(members["cpu"]) + len(members.get("gpu", ())) == 20
    assert sum(node.cpus - node.free_cpus for node in nodes) == sum(map(int, re.findall(r"CPUAlloc=(\d+)", text)))
    first = nodes[0]
    assert (first.cpus, first.sockets, first.memory_mb, first.free_memory_mb, first.architecture) == (
        32,
        1,
        15867,
        7675,
        "x86_64",
    )


@pytest.mark.parametrize("path", corpus_files("slurm/*scontrol_show_partition_-o.txt"))
def test_other_sites_partitions(path):
    cluster = slurm()
    cluster.answers[PARTITIONS] = text = path.read_text()
    queues = survey(cluster, SITE).queues
    assert [each.cpus for each in queues] == list(map(int, re.findall(r"Hidden=NO.* TotalCPUs=(\d+)", text)))
    first = (queues[0].name, queues[0].closed, queues[0].limits.max_walltime_s, queues[0].limits.default_walltime_s)
    assert first == (("batch", "inactive", 604800, 3600) if "owens" in path.name else ("partition1", None, 259200, 300))


@pytest.mark.parametrize(("tasks", "expected"), [("", 1001), (",max_array_tasks=50", 50)])
def test_arrays_are_capped_by_index_and_by_count(tasks, expected):
    cluster = slurm()
    cluster.answers[CONFIG] += f"MaxArraySize = 1001\nSchedulerParameters = bf_continue{tasks}\n"
    assert survey(cluster, ME).max_array == expected


def test_percentages_of_a_relative_qos_are_not_taken_for_cpus():
    cluster = slurm("QoS=tight", "23.11.1", "associations,limits")
    cluster.edit(QOS, "cpu=4|||", "cpu=4|||Relative")
    assert (queue(cluster).limits.max_cpus, queue(cluster).limits.max_walltime_s) == (None, 600)


def test_cloud_nodes_that_are_not_listed_are_unknown():
    cluster = slurm("TotalNodes=5")
    cluster.edit(NODES, "Partitions=main", "Partitions=other")
    assert (queue(cluster).nodes, queue(cluster).cpus) == (None, 8)


def test_an_account_cannot_pose_as_further_jobs(user, bed):
    user.add(bed, "south")
    forged = "x|x|1|N/A|None\nmain|R|99|5:00|1:00|bob|x"
    bed.clusters["south"].run("sbatch", "--hold", "--account", forged, "-o", "/dev/null", "--wrap", "true")
    [cluster] = msgspec.convert(user.json("clusters"), list[Cluster])
    assert [(job.running, job.cpus) for job in cluster.jobs] == [(False, 1)]
