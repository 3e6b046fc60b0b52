"""Subclusters and their file systems."""

import pytest

from jobferry.model.cluster import Node
from jobferry.provider.hardware import FileSystem, Hosts
from jobferry.provider.subclusters import as_many
from jobferry.provider.worker import parse_worker

FACTS = ("GlueSubClusterLogicalCPUs", "GlueHostArchitectureSMPSize", "GlueHostMainMemoryRAMSize")
HOSTS = """\
os_name = "AlmaLinux"

[filesystems."/home"]
server = "nfs.example.org"
size = "2T"
available = 0

[hosts.wn01]
cpus = 6
sockets = 2
memory = "64G"

[hosts.wn01.filesystems.scratch]
read_only = false
"""


def facts(run):
    return {name: [int(record.get(fact, 0)) for fact in FACTS] for name, record in run.subclusters.items()}


def file_systems(run):
    return [dn.partition(",GlueClusterUniqueID")[0] for dn, _ in run.entries if dn.startswith("GlueHostRemote")]


@pytest.mark.parametrize("recording", ["openpbs", "torque", "openlava"])
def test_one_subcluster_is_described_by_its_main_kind_of_node(glue_ce, recording):
    assert facts(glue_ce(on=recording)) == {"ce.example.org": [12, 8, 24102]}


def test_many_subclusters_are_the_kinds_of_node(glue_ce):
    assert facts(glue_ce("-subclusters", "many")) == {"wn01": [4, 4, 24102], "wn02": [8, 8, 24102]}


def test_only_nodes_of_published_queues_count(glue_ce):
    assert facts(glue_ce("-subclusters", "many", "-queue", "short", on="openlava")) == {"wn01": [4, 4, 24102]}


@pytest.mark.parametrize(
    ("recording", "expected"),
    [("torque", ["x86_64", "Linux", "7.3.0-fc-v793"]), ("condor", ["x86_64", "Debian", "13"])],
)
def test_platform_and_system_come_from_the_batch_system(glue_ce, recording, expected):
    [record] = glue_ce(on=recording).subclusters.values()
    names = ("ArchitecturePlatformType", "OperatingSystemName", "OperatingSystemRelease")
    assert [record[f"GlueHost{name}"] for name in names] == expected


def test_like_nodes_go_together_unless_named_apart():
    nodes = [Node(f"n{index}", 8, 0, memory_mb=size) for index, size in enumerate([16030, 16029, 16030, 64000])]

    def grouped(*named):
        return {each.name: (len(each.nodes), each.hardware.memory_mb) for each in as_many(nodes, Hosts(), named)}

    assert grouped() == {"n0": (3, 16029), "n3": (1, 64000)}
    assert grouped("n2", "n1", "annex") == {"n2": (2, 16030), "n1": (1, 16029), "n3": (1, 64000), "annex": (0, None)}


def test_the_file_overrides_the_batch_system(glue_ce, write):
    run = glue_ce("-subclusters", "many", "-subcluster-file", write("hosts.toml", HOSTS), on="torque")
    assert facts(run) == {"wn01": [6, 6, 65536], "wn02.example.org": [8, 8, 24102]}
    assert run.subclusters["wn01"]["GlueSubClusterPhysicalCPUs"] == "2"
    assert run.subclusters["wn01"]["GlueHostOperatingSystemName"] == "AlmaLinux"
    assert "GlueHostOperatingSystemRelease" not in run.subclusters["wn01"]
    assert file_systems(run) == [
        "GlueHostRemoteFileSystemName=/home,GlueSubClusterUniqueID=wn01",
        "GlueHostRemoteFileSystemName=scratch,GlueSubClusterUniqueID=wn01",
        "GlueHostRemoteFileSystemName=/home,GlueSubClusterUniqueID=wn02.example.org",
    ]
    home = run.records("GlueHostRemoteFileSystem", "GlueHostRemoteFileSystemName")["/home"]
    assert [home[f"GlueHostRemoteFileSystem{name}"] for name in ("Size", "AvailableSpace")] == [str(2**41), "0"]


def test_the_first_host_of_the_file_describes_the_one_subcluster(glue_ce, write):
    assert facts(glue_ce("-subcluster-file", write("hosts.toml", HOSTS))) == {"ce.example.org": [6 + 8, 6, 65536]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("memory = 16G", "need quotes"),
        ('memory = "lots"', "not a size"),
        ("cpu = 4", "did you mean 'cpus'?"),
        ("os_release = 8.10", "in quotes"),
        ("[hosts.wn01.example.org]", "must be in quotes"),
        ('[hosts."a b"]', "not a host name"),
    ],
)
def test_a_bad_line_in_the_file_is_named(glue_ce, write, line, cause):
    complaint = glue_ce("-subcluster-file", write("hosts.toml", f"sockets = 2\n{line}\n")).complaint
    assert "hosts.toml:2: " in complaint
    assert cause in complaint


STATIC = """\
dn: GlueHostRemoteFileSystemName=.*
GlueHostRemoteFileSystemType: nfs

dn: GlueHostRemoteFileSystemName=/sw, GlueSubClusterUniqueID=wn02, GlueClusterUniqueID=.*
GlueHostRemoteFileSystemReadOnly: TRUE

dn: GlueSubClusterUniqueID=wn02
GlueHostMainMemoryRAMSize: 1000

dn: GlueSubClusterUniqueID=GPU nodes
GlueSubClusterLogicalCPUs: 64
"""


def test_plain_static_names_create_records(glue_ce, write):
    run = glue_ce("-subclusters", "many", "-static", write("static", STATIC))
    assert facts(run) == {"wn01": [4, 4, 24102], "wn02": [8, 8, 1000], "GPU nodes": [64, 0, 0]}
    assert file_systems(run) == ["GlueHostRemoteFileSystemName=/sw,GlueSubClusterUniqueID=wn02"]
    assert "GlueHostRemoteFileSystemType: nfs\n" in run.stdout


def test_the_one_subcluster_answers_to_its_nodes_names(glue_ce, write):
    run = glue_ce("-static", write("static", STATIC), on="torque")
    assert facts(run) == {"ce.example.org": [12, 8, 1000]}
    assert "static:10: this dn matches no record" in run.stderr


def test_a_workers_remote_file_systems():
    hardware = parse_worker(
        "processor\t: 0\nphysical id\t: 0\n\nprocessor\t: 1\nphysical id\t: 1\ncpu MHz\t\t: 2600.5\n",
        "MemTotal:  2097152 kB\nSwapTotal:  1048576 kB\n",
        "x86_64\n",
        "/dev/sda1 / ext4 rw 0 0\nnfs1:/export/sw /our\\040sw nfs4 ro,hard 0 0\n",
        'NAME="AlmaLinux"\nVERSION_ID="9.4"\n',
        "Filesystem 1024-blocks Used Available Capacity Mounted on\nnfs1:/export/sw 100 60 40 60% /our sw\n",
    )
    assert (hardware.cpus, hardware.sockets, hardware.cpu_mhz, hardware.virtual_memory_mb) == (2, 2, 2600, 3072)
    assert (hardware.os_name, hardware.os_release) == ("AlmaLinux", "9.4")
    assert hardware.file_systems == {"/our sw": FileSystem("/our sw", "nfs1", "nfs4", 102400, 40960, True)}
