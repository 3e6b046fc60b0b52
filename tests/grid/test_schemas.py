"""Saved records in each schema."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.grid.identity import Identity
from jobferry.grid.sources import cluster_in_arc_info, clusters_in_ldif
from jobferry.model.cluster import Limits, Quota
from tests.grid.samples import (
    ARC,
    LOCAL,
    NOBODY,
    SERVICE,
    SUBJECT,
    ce,
    entry,
    names,
    ng_cluster,
    ng_queue,
    ng_users,
    only_queue,
    read,
    service,
    share,
)
from tests.prerequisites import corpus_files

RECORDED = {schema: (ARC / f"{schema}.provider.ldif").read_text() for schema in ("nordugrid", "glue1", "glue2")}
ATLAS = Identity(vo="atlas")


@pytest.mark.parametrize("text", [*RECORDED.values(), "\n".join(RECORDED.values())], ids=[*RECORDED, "together"])
def test_arc_says_the_same_in_every_schema(text):
    (cluster,) = read(text, Identity(vo="testvo"))
    assert (cluster.name, cluster.system, cluster.version) == ("localhost", "slurm", "22.05.8")
    assert cluster.benchmarks["clock_mhz"] == 2600
    main, short = cluster.queues
    assert (main.name, main.running, main.queued, main.cpus, main.free_cpus) == ("main", 1, 0, 8, 7)
    assert (main.limits.max_walltime_s, short.limits.max_cputime_s) == (172800, 3600)
    assert (main.limits.max_memory_per_node_mb, main.architecture, main.opsys[0]) == (16000, "x86_64", "debian-12")
    assert (main.authorised, read(text, ATLAS)[0].queues[0].authorised) == (True, False)


def test_a_queue_is_open_over_rest_while_gridftp_is_down():
    assert read(RECORDED["nordugrid"])[0].queues[0].closed == "inactive, gridftpd is down"
    (cluster,) = read("\n".join(RECORDED.values()))
    assert (cluster.queues[0].closed, cluster.arc_url) == (None, "https://localhost:8443/arex")
    assert cluster.host_names == ("localhost", "localhost:8443", "localhost:2811")


def test_arc_info():
    tree = json.loads((ARC / "rest-info-busy.json").read_text())
    cluster = cluster_in_arc_info(tree, "mine", Identity(vo="testvo"), pytest.fail)
    assert (cluster.name, cluster.disk_mb, cluster.middleware) == ("mine", 72 * 1024, ("nordugrid-arc-6.17.0",))
    assert (cluster.arc_url, cluster.benchmarks["hepspec"]) == ("https://localhost:8443/arex", 1)
    assert {"https", "gsiftp"} <= set(cluster.url_schemes)
    assert [(q.name, q.queued, q.running, q.cpus, q.authorised, q.closed) for q in cluster.queues] == [
        ("main", 560, 1, 8, True, None),
        ("short", 575, 0, 8, True, None),
    ]


def test_arc_info_with_software():
    software = {"ApplicationEnvironment": {"AppName": "APPS/X", "AppVersion": "1.2"}}
    tree = {"ComputingService": {"ComputingManager": {"ApplicationEnvironments": software}}}
    assert cluster_in_arc_info(tree, "mine", NOBODY, pytest.fail).environments == ("APPS/X-1.2",)


@pytest.mark.parametrize("tree", [None, [], "text", {"Domains": {"ComputingService": "x"}}])
def test_arc_info_that_is_something_else(tree):
    assert "no computing service" in cluster_in_arc_info(tree, "mine", NOBODY, pytest.fail).error


@pytest.mark.parametrize("path", corpus_files("ldif/*.ldif"))
def test_corpus(path):
    clusters = read(path.read_text(), Identity("/O=Grid/O=NorduGrid/OU=hip.fi/CN=Example UserTwo", "cms"))
    assert [(c.name, q.name, q.authorised, q.running, q.cpus) for c in clusters for q in c.queues] == {
        "nordugrid-uio.ldif": [
            ("grid.uio.no", "bigmem", None, None, None),
            ("grid.uio.no", "smallmem", True, None, None),
        ],
        "glue1-static-ce.ldif": [("red.unl.edu", "workq", None, None, 444)],
        "glue1-nebraska-dump.ldif": [
            ("red.unl.edu", "default", False, 0, 972),
            ("red.unl.edu", "group_cms_user", True, 74, 972),
            ("red.unl.edu", "group_cms_prod", True, 1, 972),
            ("red.unl.edu", "group_lcgadmin", True, 0, 972),
            ("red.unl.edu", "group_other", False, 101, 972),
        ],
    }.get(path.name, [])


def test_nordugrid_cluster_and_user():
    text = ng_cluster(
        "north",
        contactstring="https://north/arex",
        architecture="i686",
        nodememory=512,
        runtimeenvironment="APP-1",
        nodeaccess="outbound",
        localse="gsiftp://se/data",
        benchmark="SPECINT2000 @ 900",
    )
    text += ng_queue("north", nodememory=2048, running=6, gridqueued=2, localqueued=1, prelrmsqueued=1, maxqueuable=10)
    text += ng_users("north", "main", [SUBJECT], freecpus="2 4:25", diskspace=700)
    (cluster,) = read(text, Identity(SUBJECT))
    assert (cluster.environments, cluster.node_access) == (("APP-1",), ("outbound",))
    assert (cluster.storage_elements, cluster.benchmarks) == (("gsiftp://se/data",), {"specint2000": 900})
    assert (cluster.arc_url, cluster.host_names) == ("https://north/arex", ("north", "north:443"))
    assert cluster.quotas == (Quota("queue main", 10, 10, ("main",)),)
    (queue,) = cluster.queues
    assert (queue.queued, queue.architecture, queue.limits) == (4, "i686", Limits(max_memory_per_node_mb=2048))
    assert (queue.free_cpus, queue.free_cpus_for, queue.disk_mb) == (4, ((2, None), (4, 1500)), 700)


@pytest.mark.parametrize(
    ("cluster", "queue", "free"),
    [
        ({}, {"totalcpus": 8, "running": 3}, 5),
        ({"totalcpus": 8, "usedcpus": 7}, {"totalcpus": 8, "running": 3}, 1),
        ({"totalcpus": 8, "usedcpus": 3}, {"running": 3, "maxrunning": 5}, 2),
        ({}, {"totalcpus": 8, "running": 3, "queued": 1}, 0),
        ({}, {"totalcpus": 8}, None),
    ],
)
def test_free_cpus_from_totals(cluster, queue, free):
    assert only_queue(ng_cluster("north", **cluster) + ng_queue("north", **queue)).free_cpus == free


@pytest.mark.parametrize("placeholder", [444444, 999999999, 999999, -1, 2146660842, "UNDEFINED", ""])
def test_placeholders_are_unknown(placeholder):
    for text in (
        ce(StateWaitingJobs=placeholder, PolicyMaxWallClockTime=placeholder),
        ng_queue("north", queued=placeholder, maxwalltime=placeholder),
        service() + share("main", WaitingJobs=placeholder, MaxWallTime=placeholder),
    ):
        assert (only_queue(text).queued, only_queue(text).limits) == (None, Limits())


def test_a_vo_view_gives_the_free_slots():
    text = ce(AccessControlBaseRule=["VO:atlas", "VO:cms"], StateFreeJobSlots=9, StateWaitingJobs=5)
    for vo, free in (("cms", 9), ("atlas", 2)):
        dn = f"GlueVOViewLocalID={vo},GlueCEUniqueID=ce.example.org:2119/jobmanager-pbs-main,{LOCAL}"
        text += entry(
            dn, "GlueVOView", "GlueCE", AccessControlBaseRule=f"VO:{vo}", StateFreeJobSlots=free, StateWaitingJobs=1
        )
    assert (only_queue(text, ATLAS).free_cpus, only_queue(text, ATLAS).queued) == (2, 5)
    assert only_queue(text).free_cpus == 9


def test_unlike_subclusters():
    text = ce(HostingCluster="c", PolicyMaxCPUTime=60, PolicyMaxObtainableCPUTime=120)
    for platform, memory, score in (("x86_64", 1000, 2000), ("aarch64", 4000, 1500)):
        values = {"ArchitecturePlatformType": platform, "MainMemoryRAMSize": memory, "BenchmarkSI00": score}
        text += entry(
            f"GlueSubClusterUniqueID={platform},GlueClusterUniqueID=c,{LOCAL}", "GlueSubCluster", "GlueHost", **values
        )
    queue = only_queue(text)
    assert (queue.architecture, queue.benchmarks) == (None, {"specint2000": 1500})
    assert queue.limits == Limits(max_cputime_s=7200, max_memory_per_node_mb=4000)


def test_shares_of_one_queue():
    text = service() + share("a", ["vo:atlas"], WaitingJobs=1, RunningJobs=2, MaxWallTime=60, MaxDiskSpace=2)
    text += share("c", ["vo:cms"], WaitingJobs=10, RunningJobs=20, MaxWallTime=600, FreeSlots=5)
    queue = only_queue(text, ATLAS)
    assert (queue.authorised, queue.queued, queue.running) == (True, 11, 22)
    assert (queue.limits.max_walltime_s, queue.disk_mb) == (60, 2048)
    assert only_queue(text, Identity(vo="lhcb")).authorised is False
    assert only_queue(text + share("main", WaitingJobs=12), ATLAS).queued == 12


def test_software_of_one_execution_environment():
    text = service()
    for name in "ab":
        text += share(name, MappingQueue=name, ExecutionEnvironmentForeignKey=name)
        hardware = {"TotalInstances": 3, "UnavailableInstances": 1, "LogicalCPUs": 4}
        text += entry(
            f"GLUE2ResourceID={name},{SERVICE}", "GLUE2ExecutionEnvironment", "GLUE2ExecutionEnvironment", **hardware
        )
    kind = "GLUE2ApplicationEnvironment"
    text += entry(f"{kind}ID=1,{SERVICE}", kind, kind, AppName="ALL", AppVersion="2")
    text += entry(f"{kind}ID=2,{SERVICE}", kind, kind, AppName="RARE", ExecutionEnvironmentForeignKey="b")
    (cluster,) = read(text)
    assert cluster.environments == ("ALL-2",)
    assert [(queue.cpus, queue.environments) for queue in cluster.queues] == [(8, ()), (8, ("RARE",))]


@pytest.mark.parametrize(
    ("endpoint", "closed"),
    [
        ({"ServingState": "draining"}, "draining"),
        ({"HealthState": "critical", "HealthStateInfo": "full"}, "down: full"),
    ],
)
def test_an_endpoint_closes_its_queues(endpoint, closed):
    assert only_queue(service(**endpoint) + share("main")).closed == closed


def test_arc_rest_is_only_taken_over_https():
    assert read(service(URL="http://ce.example.org/arex") + share("main"))[0].arc_url is None


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (ce(queue="bad", StateWaitingJobs="many"), "GlueCEStateWaitingJobs is 'many', not a number"),
        (ce(queue="bad") + "no colon\n\n", "expected 'Name: value'"),
        (ce(queue="bad").replace("dn: ", "dn "), "expected 'Name: value'"),
        (ce(queue="bad").partition("\n")[2], "does not begin with a dn"),
        (ce("a b:2119/jobmanager-pbs"), "does not name a host"),
        (ce(queue="a", StateStatus="Closed"), "an earlier record has the same dn"),
        ("dn: nonsense\n\n", "not a distinguished name"),
        ("dn: o=grid\njpegPhoto:< file:///picture\n\n", "not read from URLs"),
        ("search: 2\nresult: 4 Size limit exceeded\n\n", "records may be missing"),
        (share("orphan"), "no endpoint that takes jobs"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_record_hides_no_other(bad, complaint):
    told = []
    text = ce(queue="a") + bad.replace("\n\nno colon", "\nno colon") + ce(queue="z")
    (cluster,) = clusters_in_ldif(text, "saved.ldif", NOBODY, told.append)
    assert [(queue.name, queue.closed) for queue in cluster.queues] == [("a", None), ("z", None)]
    assert len(told) == 1
    assert told[0].startswith("saved.ldif:")
    assert complaint in told[0]


def test_a_bad_cluster_record_leaves_its_queues():
    told = []
    (cluster,) = clusters_in_ldif(ng_cluster("north", totalcpus="x") + ng_queue("north"), "f", NOBODY, told.append)
    assert (names(cluster.queues), len(told)) == (["main"], 1)


def test_control_characters_do_not_reach_the_terminal():
    assert only_queue(ng_queue("north", status="off\x1b[2J")).closed == "off [2J"


@given(
    st.sampled_from(list(RECORDED)),
    st.text(max_size=12) | st.sampled_from(["1e99", "9" * 5000, "nan", "[", ""]),
    st.data(),
)
def test_any_value_is_read_or_reported(schema, value, data):
    lines = RECORDED[schema].split("\n")
    attribute = data.draw(st.sampled_from(sorted({line.partition(":")[0] for line in lines})))
    text = "\n".join(f"{attribute}: {value}" if line.startswith(f"{attribute}:") else line for line in lines)
    for cluster in clusters_in_ldif(text, "f", Identity(SUBJECT, "testvo"), lambda text: None):
        assert all(queue.name and (queue.queued or 0) >= 0 for queue in cluster.queues)
