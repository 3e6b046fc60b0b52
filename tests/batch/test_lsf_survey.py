import re
from collections import Counter

import pytest

from jobferry.batch.base import Access, Result
from jobferry.batch.lsf.hosts import parse_hosts
from jobferry.batch.lsf.jobs import parse_jobs
from jobferry.batch.lsf.survey import survey
from jobferry.batch.lsf.syntax import Groups
from jobferry.model.cluster import BatchJob, Limits
from jobferry.model.errors import ClusterError
from tests.prerequisites import corpus_files
from tests.recordings.replay import OPENLAVA_CLOCK, Replay

NARROW, WIDE = "bjobs -u all", "bjobs -u all -a -W"
SITE = Access("site", whole_site=True)
ME = Access("site")


def queues(lsf, access=ME):
    return {queue.name: queue for queue in survey(lsf, access).queues}


def counts(lsf):
    return {name: (queue.running, queue.queued) for name, queue in queues(lsf, SITE).items()}


def test_the_picture_for_a_broker():
    cluster = survey(Replay("openlava"), ME)
    found = {queue.name: queue for queue in cluster.queues}
    assert (cluster.flavour, cluster.max_array) == ("openlava", 1000)
    assert [(node.name, node.cpus, node.free_cpus) for node in cluster.nodes] == [
        ("ce01", 0, 0),
        ("wn01", 4, 2),
        ("wn02", 8, 1),
    ]
    assert found["short"].limits == Limits(
        1800, 600, max_total_cputime_s=900, default_cputime_s=900, max_cpus=2, max_memory_mb=1024
    )
    assert (found["long"].limits.max_cpus, found["long"].limits.default_cputime_s) == (4, 86400)
    assert {name: queue.free_cpus for name, queue in found.items() if not queue.closed} == {
        "short": 0,
        "atlas": 3,
        "normal": 3,
        "long": 0,
    }
    assert [name for name, queue in found.items() if queue.default] == ["normal"]
    assert BatchJob("long", True, 4, 129600, 120) in cluster.jobs
    assert (len(cluster.jobs), sum(job.mine for job in cluster.jobs), sum(job.held for job in cluster.jobs)) == (
        16,
        13,
        1,
    )


@pytest.mark.parametrize(
    ("users", "user", "expected"),
    [
        ("atlasusers/", "alice", True),
        ("atlasusers/", "bob", False),
        ("all ~atlasusers/", "alice", False),
        ("carol users/", "bob", True),
        ("unlisted/", "bob", None),
    ],
)
def test_access_lists(users, user, expected):
    lsf = Replay("openlava", user=user)
    lsf.edit("bqueues -l", "atlasusers/", users)
    assert queues(lsf)["atlas"].authorised is expected


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ("all ~small/", ("ce01", "wn02")),
        ("small/+2 wn02+1", ("wn01", "wn02")),
        ("none", ()),
        ("wn01\n        wn02", ("wn01", "wn02")),
    ],
)
def test_host_lists(hosts, expected):
    lsf = Replay("openlava")
    lsf.edit("bqueues -l", "workers/", hosts)
    assert queues(lsf)["atlas"].nodes == expected


def test_cut_group_names_are_asked_for_again_only_if_two_are_alike():
    lsf = Replay("openlava")
    lsf.edit("bqueues -l", "workers/", "a_long_group_1/")
    lsf.edit("bmgroup -r", "workers      wn01", "a_long_group")
    assert queues(lsf)["atlas"].nodes == ("wn02",)
    lsf.answers["bmgroup -r"] += "a_long_group wn01\n"
    lsf.answers["bmgroup -w -r"] = "GROUP_NAME HOSTS\nsmall wn01\na_long_group_1 wn02\na_long_group_2 wn01\n"
    assert queues(lsf)["atlas"].nodes == ("wn02",)


def test_a_users_slots_are_a_cap():
    lsf = Replay("openlava")
    [cap] = survey(lsf, ME).caps
    used = sum(job.cpus for job in survey(lsf, ME).jobs if job.mine and job.running and job.queue in cap.queues)
    assert (cap.resource, cap.limit, cap.used, survey(lsf, SITE).caps) == ("cpus", 5, used, ())


def test_an_empty_list_is_not_a_failure():
    lsf = Replay("openlava")
    lsf.answers[NARROW], lsf.answers[WIDE] = lsf.files["empty_bjobs_u_all_w.txt"], lsf.files["empty_bjobs_a.txt"]
    lsf.answers["bqueues -l"] = re.sub(r"HOSTS: .*", "HOSTS: all", lsf.files["empty_bqueues_l.txt"].stdout)
    lsf.answers["bmgroup -r"] = Result(255, stderr="No host group defined in the system\n")
    assert set(counts(lsf).values()) == {(0, 0)}


def test_slots_stand_in_for_jobs_that_are_hidden():
    lsf = Replay("openlava")
    lsf.answers[NARROW], lsf.answers[WIDE] = lsf.files["empty_bjobs_u_all_w.txt"], lsf.files["empty_bjobs_a.txt"]
    assert counts(lsf)["long"] == (5, 3)


def test_daemons_that_are_down_are_noticed_before_a_command_can_hang():
    lsf = Replay("openlava")
    lsf.answers["lsid"] = lsf.files["down_lsid.txt"]
    with pytest.raises(ClusterError, match="LIM is down"):
        survey(lsf, SITE)
    assert lsf.asked == ["lsid"]


def test_a_jobs_name_cannot_change_a_count():
    lsf = Replay("openlava")
    lsf.edit(WIDE, "short3 ", "x\n999     eve     RUN   short      ce01        9999*wn01   y 99/99-99:99:99 - \nz")
    lsf.edit(NARROW, "short3    ", "\n9 e RUN a")
    assert counts(lsf) == counts(Replay("openlava"))


def test_a_stray_line_among_the_jobs_is_an_error():
    lsf = Replay("openlava")
    lsf.edit(NARROW, "108 ", "oops\n108 ")
    with pytest.raises(ClusterError, match="bjobs printed something unreadable: 'oops'"):
        survey(lsf, SITE)


def test_queues_whose_names_are_cut_alike_are_told_apart():
    lsf = Replay("openlava")
    for old, new in (("short", "grid_atlas_short"), ("long", "grid_atlas_long")):
        lsf.edit("bqueues -l", f"QUEUE: {old}", f"QUEUE: {new}")
        for command, printed in ((NARROW, new[:10]), (WIDE, new)):
            lsf.answers[command] = re.sub(rf" {old} +ce01", f" {printed} ce01", lsf.result(command).stdout)
    assert (counts(lsf)["grid_atlas_short"], counts(lsf)["grid_atlas_long"]) == ((2, 3), (2, 1))


def test_a_job_that_began_last_year():
    lsf = Replay("openlava")
    lsf.edit(WIDE, "01/02-17:12:32", "12/31-17:14:32")
    assert survey(lsf, SITE).jobs[0].elapsed_s == 2 * 86400


@pytest.mark.parametrize(
    ("status", "slots", "expected"),
    [("ok", "-", (2, 1, True)), ("closed_Full", "4", (4, 0, True)), ("closed_Adm", "4", (4, 0, False))],
)
def test_hosts(status, slots, expected):
    hardware = (
        "HOST_NAME type model cpuf ncpus maxmem maxswp server RESOURCES\nwn X86_64 Opteron 1.0 2 1.5T 2G Yes ()\n"
    )
    [node] = parse_hosts(f"HOST_NAME STATUS JL/U MAX NJOBS\nwn {status} - {slots} 1\n", hardware)
    assert (node.cpus, node.free_cpus, node.up) == expected
    assert (node.memory_mb, node.virtual_memory_mb, node.architecture) == (1572864, 1574912, "x86_64")


def test_ibms_newer_words():
    lsf = Replay("openlava")
    lsf.answers["lsid"] = "IBM Spectrum LSF Standard 10.1.0.13, Apr 15 2022\nCopyright\n"
    lsf.edit("bqueues -l", " MEMLIMIT\n 1048576 K", " TASKLIMIT\n 2 2 8\n\n CORELIMIT MEMLIMIT\n 0 K   1.5 G")
    cluster = survey(lsf, SITE)
    assert (cluster.flavour, cluster.version) == ("lsf", "10.1.0.13")
    assert (cluster.queues[0].limits.min_cpus, cluster.queues[0].limits.max_memory_mb) == (2, 1536)


@pytest.mark.parametrize("path", corpus_files("lsf/cern-lsf7.lsid.txt"))
def test_a_large_site(path):
    lsf = Replay(user="atlas143")
    commands = {"lsid": "lsid", "bqueues -l": "bqueues_-l", "bhosts -w": "bhosts", "lshosts -w": "lshosts_-w"}
    commands |= {"bmgroup -r": "bmgroup_-r", "bugroup": "bugroup_-r", NARROW: "bjobs_-u_all_-r"}
    lsf.answers |= {command: path.with_name(f"cern-lsf7.{name}.txt").read_text() for command, name in commands.items()}
    lsf.answers |= {WIDE: "", "bparams -l": ""}
    cluster = survey(lsf, ME)
    found = {queue.name: queue for queue in cluster.queues}
    assert (cluster.version, len(found), len(cluster.nodes), len(cluster.jobs)) == ("7 Update 2", 60, 2126, 4595)
    assert sum(not node.up for node in cluster.nodes) == 34
    assert {job.queue for job in cluster.jobs} <= found.keys()
    assert (found["1nd"].running, found["cmsinter"].running) == (655, 3)
    assert (found["grid_ops"].limits.max_walltime_s, found["grid_ops"].limits.default_cputime_s) == (45 * 60, 44 * 60)
    assert (found["grid_atlas"].authorised, found["grid_ops"].authorised) == (True, False)
    assert all(queue.nodes for queue in cluster.queues)


@pytest.mark.parametrize("path", [*corpus_files("lsf/osc.bjobs*"), *corpus_files("lsf/lsfmonitor.bjobs*")])
def test_other_sites_wide_listings(path):
    jobs = parse_jobs(path.read_text(), path.read_text(), OPENLAVA_CLOCK, {}, "")
    expected = {"script-as-name": {}, "slots": {"sn_xlong": 1}, "two-jobs": {"short": 2}}
    cpus = Counter(job.queue for job in jobs for _ in range(job.cpus))
    assert cpus == expected.get(path.name.split(".")[2], {"normal": 2})
    assert all((job.elapsed_s is not None) == ("-W" in path.name) for job in jobs)


@pytest.mark.parametrize("path", corpus_files("lsf/lsfmonitor.bmgroup*"))
def test_a_groups_administrators_are_not_hosts(path):
    assert len(Groups("bmgroup", path.read_text()).expand(["pd/"], set())) == 7


@pytest.mark.parametrize("path", corpus_files("lsf/lsfmonitor.bhosts*"))
def test_a_host_that_lshosts_does_not_list(path):
    [node] = parse_hosts(path.read_text(), "HOST_NAME ncpus maxmem")
    assert (node.name, node.cpus, node.free_cpus, node.memory_mb) == ("cmp01", 4, 2, None)


def test_a_sites_own_columns_for_bjobs_are_overridden():
    lsf = Replay("openlava")
    usual = counts(lsf)
    lsf.answers["lsid"] = "IBM Spectrum LSF Standard 10.1.0.13, Apr 15 2022\n"
    columns = "jobid:12 user:7 stat:5 queue:10 from_host:11 submit_time"
    rows = [line.split() for line in lsf.result(NARROW).stdout.splitlines() if line[:1].isdigit()]
    lsf.answers[f"{NARROW} -o {columns}"] = "JOBID USER STAT QUEUE FROM_HOST SUBMIT_TIME\n" + "".join(
        "{:12} {:7} {:5} {:10} {:11} Jan  2 17:12\n".format(*row) for row in rows
    )
    lsf.answers[NARROW] = "JOBID JOB_NAME USER STAT\n101 sim alice RUN\n"
    assert counts(lsf) == usual


def test_start_times_may_have_a_year():
    lsf = Replay("openlava")
    usual = survey(lsf, ME).jobs
    lsf.answers[WIDE] = lsf.result(WIDE).stdout.replace(" 01/02-", " 2027/01/02-")
    assert survey(lsf, ME).jobs == usual
