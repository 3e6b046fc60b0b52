"""Brokering among real Slurm clusters, over ssh."""

import json
import shutil
import time

import pytest

from testbed import slurm
from testbed.daemons import free_port, until
from tests.prerequisites import need_programs

SBATCH, SQUEUE = shutil.which("sbatch"), shutil.which("squeue")


def test_a_request_is_placed_as_specified_and_each_job_runs_once(user, bed):
    for name in ("north", "south", "picky"):
        user.add(bed, name)
    bed.clusters["south"].occupy(waiting=1)
    gate = user.folder / "gate"
    user.write(
        "run.sh",
        f"""echo $JOBFERRY_JOB >> {user.tally}; until [ -e {gate} ]; do sleep 0.2; done
        tr a-z A-Z < in > out; echo $SLURM_CLUSTER_NAME""",
    )
    for number in range(1, 9):
        user.write(f"in{number}", f"text {number}")
    jobs = (f'(&(executable=run.sh)(inputfiles=(in in{n}))(outputfiles=(out ""))(jobname=j{n}))' for n in range(1, 9))
    user.write("request.xrsl", "+" + "\n".join(jobs))

    assert {job["cluster"] for job in user.json("plan", "--policy", "ngsub", "--seed", 1, "request.xrsl")} == {"picky"}
    assert "picky/main refused: " in user("submit", "--policy", "ngsub", "--seed", 1, "request.xrsl").stderr

    # Four take north's free CPUs. Its ratio, 0/4 and then 1/4, is below south's 1/2; at 2/4 the two tie,
    # and whichever loses the draw gets the last job.
    placed = [job["cluster"] for job in user.json("status", 1)]
    assert placed[:6] == ["north"] * 6
    assert sorted(placed[6:]) == ["north", "south"]

    gate.touch()
    bed.clusters["south"].run("scancel", "--name", "wrap")
    user("wait", 1)
    user("fetch", 1)
    assert user.starts() == [f"1.{number}" for number in range(1, 9)]
    for number, cluster in enumerate(placed, 1):
        assert user.results(1, number) == {"out": f"TEXT {number}", "stdout": f"{cluster}\n", "stderr": ""}


def test_a_job_that_every_queue_refuses_fails_in_slurms_words(user, bed):
    user.add(bed, "picky")
    assert "Time limit specification required" in user("submit", "--", "true", status=1).stderr
    assert user.json("status", 1)[0]["cause"] == "refused"


def test_requests_reach_slurm_with_overrides_and_environments(user, bed):
    user.add(bed, "north", setup="export SITE=north", environments={"PY-3.9": "V=old", "PY-3.12": "export V=$SITE-new"})
    user.add(bed, "south")
    user.write(
        "job.toml",
        """
        command = "echo $V; scontrol show job $SLURM_JOB_ID"
        cpus = 2
        gpus = "A100:1"
        memory = "2GB"
        time = "2h"
        needs = "PY>=3.10"
        [on.north]
        time = "7m"
        directives = ["--comment=two words"]
        """,
    )
    shown = user("run", "job.toml").stdout
    for fact in ("north-new", "NumCPUs=2", "gpu:a100:1", "MinMemoryNode=2G", "TimeLimit=00:07:00", "Comment=two words"):
        assert fact in shown
    assert "Requeue=0" in shown


def test_a_failing_set_up_sends_the_job_elsewhere(user, bed):
    user.add(bed, "picky", setup="echo no such module >&2; false")
    user.add(bed, "south")
    assert user("run", "--seed", 1, "--time", 1, "--", *user.counted("echo $SLURM_CLUSTER_NAME")).stdout == "south\n"
    assert (user.json("status", 1)[0]["attempts"], user.starts()) == (2, ["1.1"])


def test_a_partition_that_is_down_or_too_short_is_passed_over_though_sbatch_would_accept(user, bed):
    user.add(bed, "north")
    bed.clusters["north"].run("sbatch", "--test-only", "-p", "long", "-t", 120, "--wrap", "true")
    bed.clusters["north"].run("sbatch", "--test-only", "-p", "main", "-t", 120, "--wrap", "true")
    assert "Nothing was sent" in user("submit", "--time", "11h", "--", "true", status=1).stderr
    user("submit", "--time", "2h", "--", "true", status=None)
    assert not bed.clusters["north"].run("squeue", "-a", "-h")


def test_arrays_keep_to_the_sites_limit(user, bed):
    user.add(bed, "south", bin_path=user.stand_in("sbatch", f'echo >> {user.folder}/calls; exec {SBATCH} "$@"'))
    user.write("job.toml", f"command = {json.dumps(user.counted())}")
    user("run", *["job.toml"] * 5)
    assert (len(user.starts()), (user.folder / "calls").read_text()) == (5, "\n\n")


def test_a_job_for_a_full_queue_is_held_until_wait_sends_it(user, bed):
    user.add(bed, "south", max_queued=1)
    bed.clusters["south"].occupy(waiting=1)
    told = user("submit", "--", *user.counted()).stderr
    assert "south/main is full (1 of 1 queued); waiting may help" in told
    assert "`jobferry wait 1` will send it" in told
    bed.clusters["south"].cancel_all()
    assert user.states() == ["held"]
    user("wait", 1)
    assert user.starts() == ["1.1"]


def test_a_job_that_would_wait_for_ever_is_taken_back(user, bed):
    user.add(bed, "south", directives=["--time=100"])
    assert "it would wait for ever: Partition" in user("run", "--", "true", status=1).stderr
    assert not bed.clusters["south"].run("squeue", "-h")


def test_an_sbatch_that_gives_no_id_and_makes_no_job_is_a_refusal(user, bed):
    user.add(bed, "south", directives=["--test-only"])
    assert "it gave no job id" in user("run", "--", "true", status=1).stderr


def test_a_preempted_job_runs_again(user, bed):
    user.add(bed, "north")
    user("submit", "--cpus", 4, "--", *user.counted(f"[ $(wc -l < {user.tally}) -gt 1 ] || sleep 100"))
    until(user.starts, "the first attempt")
    bed.clusters["north"].run("sbatch", "-p", "urgent", "-c", 4, "-o", "/dev/null", "--wrap", "true")
    user("wait", 1)
    assert user.starts() == ["1.1", "1.1"]


def test_scancel_by_hand_is_a_cancellation(user, bed):
    user.add(bed, "south")
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    bed.clusters["south"].cancel_all()
    user("wait", 1, status=1)
    assert (user.states(), user.starts()) == (["cancelled"], ["1.1"])


def test_silent_clusters_are_asked_side_by_side_and_left_out(user, bed):
    barrier = user.folder / "barrier"
    # Each waits for the other to be asked, and then hangs.
    hanging = user.stand_in(
        "scontrol",
        f"echo >> {barrier}; [ $(wc -l < {barrier}) -gt 1 ] || sleep 1; wc -l < {barrier} >> {barrier}.seen; sleep 20",
    )
    user.add(bed, "picky", bin_path=hanging, timeout=4)
    user.add(bed, "north", bin_path=hanging, timeout=4)
    user.add(bed, "south")
    user.configure("dead", system="slurm", ssh="127.0.0.1", ssh_options=["-F", "/dev/null", "-p", free_port()])
    done = user("plan", "--", "true")
    assert "south/main" in done.stdout
    assert "north is left out: no answer in time" in done.stderr
    assert "dead is left out: ssh: connect to host" in done.stderr
    assert (user.folder / "barrier.seen").read_text().split() == ["2", "2"]


def test_poll_interval_holds_across_processes_while_results_are_still_seen(user, bed):
    calls = user.folder / "calls"
    user.add(
        bed, "south", poll_interval="10m", bin_path=user.stand_in("squeue", f'echo >> {calls}; exec {SQUEUE} "$@"')
    )
    user("submit", "--", "true")
    user("run", "--", "true")
    user("wait", 1)
    assert calls.read_text() == "\n"


def test_clusters_add_test_and_remove(user, bed):
    user.configure("local")
    path = user.home / "clusters.toml"
    path.write_text("# mine\n")
    home = bed.clusters["south"].home
    (home / ".bashrc").write_text("echo 'Welcome!'; printf 'no line end' >&2\n")
    (home / ".bash_profile").write_text(f"echo Welcome; export SCRATCH='{user.folder}'\n")
    try:
        assert "south/main" in user("clusters", "add", "south", "-F", bed.ssh_config).stdout
        assert "ok      south job" in user("clusters", "test").stdout
    finally:
        (home / ".bashrc").unlink()
        (home / ".bash_profile").unlink()
    assert f'workdir = "{user.folder}/jobferry"' in path.read_text()
    assert not list((user.folder / "jobferry").iterdir())
    user("clusters", "login", "south")
    user("submit", "--", "sleep", 100)
    assert "not known to have ended" in user("clusters", "remove", "south", status=1).stderr
    user("cancel", 2)
    user("clusters", "remove", "south")
    assert path.read_text().strip() == "# mine"


def test_clusters_test_says_what_to_fix(user, bed):
    user.add(bed, "south", environments={"GOOD": "true", "BAD": "no-such-command"})
    user.add(bed, "north", workdir="/dev/null/work")
    shown = user("clusters", "test", status=1).stdout
    assert "ok      south environment GOOD" in shown
    assert "FAILED  south environment BAD" in shown
    assert "To fix it, mend setup" in shown
    assert "To fix it, set workdir" in shown


def test_a_cluster_that_needs_login_never_prompts(user, bed):
    stranger = user.write(
        "ssh_config", bed.ssh_config.read_text().replace("/id\n", "/none\n    IdentitiesOnly yes\n    LogLevel QUIET\n")
    )
    user.add(bed, "north", ssh_options=["-F", str(stranger)])
    user.add(bed, "south")
    assert "north is left out: needs login" in user("run", "--", "true").stderr


def test_an_unknown_host_key_is_not_trusted(user, bed):
    unknown = user.write("ssh_config", bed.ssh_config.read_text().replace("/known_hosts", "/none"))
    assert "Host key verification failed" in user("clusters", "add", "north", "-F", unknown, status=1).stderr
    assert not (user.home / "clusters.toml").exists()


@pytest.fixture(scope="module")
def accounted():
    need_programs(*slurm.PROGRAMS, *slurm.ACCOUNTING_PROGRAMS)
    with slurm.SlurmBed() as bed:
        bed.start(ledger={"accounting": True, "extra": "PartitionName=theirs Nodes=n1 AllowAccounts=other"})
        ledger = bed.clusters["ledger"]
        ledger.run("sacctmgr", "-i", "add", "account", "proj")
        ledger.run("sacctmgr", "-i", "add", "user", slurm.USER, "account=proj", "MaxSubmit=2", "MaxWall=10")
        ledger.run("sacctmgr", "-i", "modify", "qos", "normal", "set", "Flags=DenyOnLimit")
        time.sleep(1)
        yield bed


@pytest.mark.parametrize("limits_are_visible", [True, False])
@pytest.mark.xdist_group("accounting")
def test_a_cap_on_submitted_jobs_is_back_pressure(user, accounted, limits_are_visible):
    hidden = {} if limits_are_visible else {"bin_path": user.stand_in("sacctmgr", "true")}
    user.add(accounted, "ledger", account="proj", **hidden)
    user.write("job.toml", f"command = {json.dumps(user.counted('sleep 1'))}")
    if limits_are_visible:
        explained = user("plan", "--explain", "--time", "11m", "job.toml", status=1).stdout
        assert "allows 10m; the job needs 11m" in explained
        assert "is not open to you or your account" in explained
    assert user.json("submit", *["job.toml"] * 4)["held"] >= 2
    user("wait", 1)
    assert user.starts() == ["1.1", "1.2", "1.3", "1.4"]
    accounted.clusters["ledger"].cancel_all()


@pytest.mark.xdist_group("accounting")
def test_a_cap_that_other_jobs_fill_is_told_from_a_limit_on_size(user, accounted):
    """Both are unknown beforehand, and sbatch ends both refusals with the same line."""
    user.add(accounted, "ledger", account="proj", bin_path=user.stand_in("sacctmgr", "true"))
    assert "violates accounting/QOS policy" in user("submit", "--time", "11m", "--", "true", status=1).stderr
    assert user.json("status", 1)[0]["cause"] == "refused"
    for _ in range(2):
        accounted.clusters["ledger"].run("sbatch", "-A", "proj", "-t", 5, "--hold", "--wrap", "true")
    assert user.json("submit", "--time", "1m", "--", *user.counted())["held"] == 1
    accounted.clusters["ledger"].cancel_all()
    user("wait", 2)
    assert user.starts() == ["2.1"]
