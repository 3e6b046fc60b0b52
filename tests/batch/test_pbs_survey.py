import re
from collections import Counter

import pytest

from jobferry.batch.base import Access, Result
from jobferry.batch.pbs.jobs import parse_jobs, parse_table
from jobferry.batch.pbs.nodes import parse_nodes
from jobferry.batch.pbs.survey import survey
from jobferry.model.cluster import BatchJob, Cap, Gpus, Quota
from jobferry.model.errors import ClusterError
from tests.prerequisites import corpus_files
from tests.recordings.replay import Replay

BOTH = pytest.mark.parametrize("recording", ["openpbs", "torque"])
SITE = Access("site", whole_site=True)
ME = Access("site")


def queues(pbs, access=ME):
    return {queue.name: queue for queue in survey(pbs, access).queues}


def with_settings(queue, *lines, recording="openpbs", **caller):
    pbs = Replay(recording, **caller)
    pbs.edit("qstat -Q -f", f"Queue: {queue}\n", f"Queue: {queue}\n" + "".join(f"    {line}\n" for line in lines))
    return pbs


@BOTH
def test_the_picture_for_a_broker(recording):
    cluster = survey(Replay(recording), ME)
    found = {queue.name: queue for queue in cluster.queues}
    assert cluster.flavour == recording
    assert [(node.cpus, node.free_cpus, node.memory_mb) for node in cluster.nodes] == [(4, 0, 24102), (8, 3, 24102)]
    assert {name: queue.closed for name, queue in found.items() if queue.closed} == {
        "disabledq": "disabled",
        "stoppedq": "stopped",
    }
    assert [queue.default for queue in cluster.queues] == [True] + [False] * 6
    limits = found["long"].limits
    assert (limits.max_walltime_s, limits.default_walltime_s, limits.max_memory_mb) == (259200, 129600, 8192)
    assert (found["short"].free_cpus, found["atlas"].free_cpus) == (0, 3)
    assert Quota("queue short", 5, 5, ("short",)) in cluster.quotas
    assert cluster.max_array == (10000 if recording == "openpbs" else None)


@BOTH
def test_each_member_of_an_array_is_a_job(recording):
    jobs = survey(Replay(recording), ME).jobs
    assert Counter(job.running for job in jobs if job.queue == "atlas") == {True: 2, False: 3}
    assert (len(jobs), sum(job.cpus for job in jobs if job.running), sum(job.mine for job in jobs)) == (16, 9, 13)


@BOTH
def test_a_jobs_variables_cannot_change_a_count(recording):
    pbs = Replay(recording)
    forged = "PBS_O_LANG=C\n\nJob Id: 99.ce01\n    job_state = R\n    queue = short\n    x = "
    pbs.edit("qstat -f -t", "PBS_O_LANG=C", forged)
    assert queues(pbs)["short"].running == 2


def test_a_waiting_array_counts_as_its_members():
    pbs = Replay("openpbs")
    pbs.edit("qstat -t", "17.ce01  ", "17[].ce01")
    pbs.answers["qstat -t"] += "".join(f"17[{index}].ce01   st2   alice   0 Q stoppedq\n" for index in range(7))
    assert queues(pbs, SITE)["stoppedq"].queued == 8


def test_jobs_hidden_from_the_caller_still_count():
    pbs = Replay("openpbs")
    pbs.edit("qstat -B -f", "query_other_jobs = True", "query_other_jobs = False")
    pbs.answers["qstat -t"] = pbs.answers["qstat -f -t"] = ""
    assert (queues(pbs)["short"].queued, queues(pbs)["short"].running) == (3, 2)
    assert survey(pbs, ME).jobs is None


@pytest.mark.parametrize(
    ("recording", "lines", "expected"),
    [
        ("openpbs", ["acl_user_enable = True", "acl_users = alice"], False),
        ("openpbs", ["acl_user_enable = True", "acl_users = bob@*"], True),
        ("openpbs", ["acl_user_enable = False", "acl_users = alice"], True),
        ("openpbs", ["acl_user_enable = True", "acl_users = +,-bob"], False),
        ("openpbs", ["acl_user_enable = True", "acl_users = -alice,+"], True),
        ("openpbs", ["acl_group_enable = True", "acl_groups = cms"], True),
        ("torque", ["acl_group_enable = True", "acl_groups = cms"], None),
        ("torque", ["acl_group_enable = True", "acl_groups = atlas"], False),
        (
            "torque",
            ["acl_group_enable = True", "acl_groups = users", "acl_user_enable = True", "acl_logic_or = True"],
            True,
        ),
    ],
)
def test_access_lists(recording, lines, expected):
    pbs = with_settings("long", *lines, recording=recording, user="bob", groups="users cms")
    assert queues(pbs)["long"].authorised is expected


def test_pbs_pros_limits_by_entity():
    lines = ("max_run = [u:PBS_GENERIC=2],\n\t[o:PBS_ALL=40]", "max_queued = [u:PBS_GENERIC=10],[u:alice=7]")
    pbs = with_settings("atlas", *lines)
    assert (queues(pbs)["atlas"].max_running, queues(pbs)["atlas"].free_cpus) == (40, 0)
    assert Quota("each user on queue atlas", 7, 5, ("atlas",)) in survey(pbs, ME).quotas
    assert queues(pbs, SITE)["atlas"].free_cpus == 3
    assert all("atlas" not in quota.queues for quota in survey(pbs, SITE).quotas)


@pytest.mark.parametrize(
    ("line", "resource", "limit"),
    [
        ("max_user_run = 3", "jobs", 3),
        ("max_run = [u:PBS_GENERIC=3],[u:alice=4]", "jobs", 4),
        ("max_run_res.ncpus = [u:PBS_GENERIC=16]", "cpus", 16),
    ],
)
def test_caps_on_what_the_user_has_running(line, resource, limit):
    pbs = with_settings("atlas", line)
    assert Cap(resource, limit, 2, ("atlas",)) in survey(pbs, ME).caps
    assert not survey(pbs, SITE).caps


@pytest.mark.parametrize("asked", ["ncpus = 4,ngpus = 2,mem = 2gb", "nodes = 2:ppn=2:gpus=1,pmem = 512mb"])
def test_a_jobs_gpus_and_memory(asked):
    lines = "".join(f"    Resource_List.{line}\n" for line in asked.split(","))
    [job] = parse_jobs(f"Job Id: 1.s\n    job_state = Q\n    queue = q\n{lines}", "alice")
    assert (job.cpus, job.gpus, job.memory_mb) == (4, 2, 2048)


@BOTH
def test_a_routing_queue_takes_what_a_destination_would(recording):
    route = queues(Replay(recording))["route"]
    assert (route.destinations, route.limits.max_walltime_s, route.limits.max_memory_mb) == (
        ("short", "long"),
        259200,
        8192,
    )


@pytest.mark.parametrize(
    ("destinations", "reached", "walltime_s", "closed"),
    [
        ("short@ce01,route", ("short",), 1800, False),
        ("disabledq", ("disabledq",), 345600, True),
        ("short,far@elsewhere", ("short", "far@elsewhere"), 345600, False),
    ],
)
def test_odd_routes(destinations, reached, walltime_s, closed):
    route = queues(with_settings("route", f"route_destinations = {destinations}"))["route"]
    assert (route.destinations, route.limits.max_walltime_s, bool(route.closed)) == (reached, walltime_s, closed)


def test_a_reservations_queue_is_listed_only_when_named():
    pbs = Replay("openpbs")
    pbs.edit("qstat -Q -f", "Queue: atlas", "Queue: R123")
    assert "R123" not in queues(pbs)
    assert "R123" in queues(pbs, Access("site", queues=("R123",)))


def test_a_queue_for_routed_jobs_is_closed_but_still_a_destination():
    found = queues(with_settings("long", "from_route_only = True"))
    assert found["long"].closed == "only for routed jobs"
    assert "long" in found["route"].destinations


@pytest.mark.parametrize(
    ("recording", "queue_line", "node_line"),
    [
        ("openpbs", "default_chunk.Qlist = big", "resources_available.Qlist = all,big"),
        ("openpbs", "hasnodes = True", "queue = long"),
        ("torque", "resources_default.neednodes = big", "properties = all,big"),
    ],
)
def test_a_queue_may_have_its_own_nodes(recording, queue_line, node_line):
    pbs = with_settings("long", queue_line, recording=recording)
    pbs.edit("pbsnodes -a", "     state = free\n", f"     state = free\n     {node_line}\n")
    assert (queues(pbs)["long"].cpus, queues(pbs)["short"].cpus) == (8, 4 if node_line == "queue = long" else 12)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("state = free|np = 8|jobs = 0,2-3/1.a,5/2[1].a, 6/3.a|gpus = 2", (True, 3, (Gpus(None, 2, 0),))),
        ("state = down,job-exclusive|np = 8", (False, 0, ())),
        ("state = offline|resources_available.ncpus = 8", (False, 0, ())),
        ("state = resv-exclusive|resources_available.ncpus = 8", (True, 0, ())),
        (
            "state = free|resources_available.ncpus = 8|resources_available.ngpus = 4|resources_assigned.ngpus = 1"
            "|resources_available.mem = @other",
            (True, 8, (Gpus(None, 4, 3),)),
        ),
    ],
)
def test_nodes(lines, expected):
    [entry] = parse_nodes("n1\n" + "".join(f"     {line}\n" for line in lines.split("|")))
    assert (entry.node.up, entry.node.free_cpus, entry.node.gpus) == expected


@pytest.mark.parametrize("line", ["resources_max.walltime = soon", "Priority = high", "state_count = Transit:0 Que"])
def test_a_value_that_makes_no_sense_is_an_error(line):
    with pytest.raises(ClusterError, match="qstat -Q -f printed something unreadable"):
        survey(with_settings("long", line), SITE)


def test_a_named_server_is_asked_by_the_name_that_it_gives():
    pbs = Replay("openpbs")
    pbs.answers["qstat -B -f alias"] = pbs.result("qstat -B -f ce01")
    pbs.answers |= {"pbsnodes -a -s ce01": pbs.result("pbsnodes -a"), "qstat -t @ce01": pbs.result("qstat -t")}
    survey(pbs, Access("site", servers=("alias",), whole_site=True))
    assert pbs.asked == ["qstat -B -f alias", "qstat -Q -f @ce01", "pbsnodes -a -s ce01", "qstat -t @ce01"]


@BOTH
def test_a_named_server_that_is_down_is_not_replaced(recording):
    pbs = Replay(recording)
    pbs.answers["qstat -B -f other"] = pbs.files["down_qstat_B_f.txt"]
    with pytest.raises(ClusterError, match="Connection refused"):
        survey(pbs, Access("site", servers=("other",)))


def test_a_named_server_that_torque_cannot_resolve_is_replaced():
    pbs = Replay("torque")
    pbs.answers["qstat -B -f other"] = Result(1, stderr="Cannot resolve specified server host 'other'.\n")
    assert survey(pbs, Access("site", servers=("other",))).version == "6.1.3"


CORPUS_SITES = {
    "cigi-torque": ("torque", "2.1.9", 40, 32, 7, "batch", 40),
    "lbl-torque": ("torque", "2.1.7", 60, 50, 6, "batch", 60),
    "nebraska-pbspro9": ("pbspro", "PBSPro_9.1.0.72982", 452, 193, 261, "pushpa", 20),
}


@pytest.mark.parametrize("path", corpus_files("pbs/*.qstat_-B_-f.txt"))
def test_other_sites(path):
    site, pbs = path.name.partition(".")[0], Replay()
    for file in path.parent.glob(f"{site}.*"):
        pbs.answers[file.name.split(".")[1].replace("_", " ")] = file.read_text()
    pbs.answers["qstat -t"] = pbs.result("qstat")
    cluster = survey(pbs, SITE)
    *expected, queue, its_cpus = CORPUS_SITES[site]
    cpus, free = sum(node.cpus for node in cluster.nodes), sum(node.free_cpus for node in cluster.nodes)
    assert [cluster.flavour, cluster.version, cpus, free, sum(each.running for each in cluster.queues)] == expected
    assert queues(pbs, SITE)[queue].cpus == its_cpus


@pytest.mark.parametrize("path", corpus_files("pbs/*.qstat.txt"))
def test_other_sites_tables(path):
    text = path.read_text()
    assert parse_table(text.replace(" R ", " Q ")).jobs.total() == len(re.findall(r"^\d", text, re.MULTILINE))


@pytest.mark.parametrize("path", corpus_files("pbs/aiida-*"))
def test_other_sites_jobs(path):
    jobs = parse_jobs(path.read_text(), "somebody")
    assert [job.running for job in jobs] == [
        state == "R" for state in re.findall("job_state = ([RQH])", path.read_text())
    ]
    if "stray" in path.name:
        assert jobs[1] == BatchJob("ProdQ", True, 96, 70 * 3600, 150313, mine=True)


def test_a_host_whose_vnodes_differ_is_still_counted():
    pbs = with_settings("workq", "default_chunk.kind = fat")
    values = ["state", "queue", "resources_available.ngpus", "resources_available.kind"]
    lines = [
        *(f"{name} = <various>" for name in values),
        "resources_available.ncpus = 8",
        "resources_assigned.ncpus = 4",
    ]
    pbs.answers["pbsnodes -a"] = "wn01\n" + "".join(f"     {line}\n" for line in lines)
    assert (queues(pbs)["workq"].cpus, queues(pbs)["workq"].free_cpus) == (8, 4)


@pytest.mark.parametrize(("queue", "expected"), [("workq", 10), ("disabledq", 10000)])
def test_a_usable_queues_limit_on_arrays_counts(queue, expected):
    assert survey(with_settings(queue, "max_array_size = 10"), ME).max_array == expected
