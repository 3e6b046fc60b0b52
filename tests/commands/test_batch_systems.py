"""What PBS, LSF and HTCondor add to the contract."""

import json

import pytest
import tomlkit

from testbed.daemons import until
from testbed.standins.scheduler import CommandError
from tests.recordings.replay import Replay

STAND_INS = ["openpbs", "torque", "openlava"]
EVERY_SYSTEM = [*STAND_INS, "condor"]


def outcome(user):
    [job] = user.json("status", 1)
    return job["state"], job["cause"]


def failure(recording, file):
    result = Replay(recording).files[file]
    return CommandError(result.status, result.stderr)


@pytest.mark.parametrize("kind", EVERY_SYSTEM)
def test_an_array_runs_each_job_once_with_our_variables_whatever_its_folder_is_called(user, join, kind):
    join(kind, workdir=str(user.home.parent / "it's a, b: 100%I $(x) `y`"))
    user.environment["KEPT"] = "two\nlines, 'quoted'"
    user.write("job.toml", f"name = '1st'\nmemory = '100M'\ncommand = {json.dumps(user.counted('printenv KEPT'))}")
    user("run", "job.toml", "job.toml", "job.toml")
    assert user.starts() == ["1.1", "1.2", "1.3"]
    assert user.results(1, 3)["stdout"] == "two\nlines, 'quoted'\n"


@pytest.mark.parametrize("kind", EVERY_SYSTEM)
def test_add_tells_the_systems_apart(user, join, kind):
    server = join(kind)
    user("clusters", "add", "new", "--here", "--bin-path", server.bin_path)
    stored = tomlkit.parse((user.home / "clusters.toml").read_text())["clusters"]
    assert stored["new"]["system"] == stored["north"]["system"]
    assert {cluster["flavour"] for cluster in user.json("clusters")} == {None if kind == "condor" else kind}


def test_add_is_not_misled_by_slurms_qsub(user):
    for program in ("qsub", "pbsnodes"):
        folder = user.stand_in(program, "exit 1\nuse Slurm ':all';")
    assert (
        "Slurm's imitation"
        in user("clusters", "add", "x", "--here", "--system", "pbs", "--bin-path", folder, status=1).stderr
    )


def test_add_passes_over_commands_whose_system_is_gone(user, join):
    server = join("openlava")
    for program in ("qsub", "pbsnodes", "qstat"):
        (server.bin_path / program).symlink_to("/bin/false")
    user("clusters", "add", "new", "--here", "--bin-path", server.bin_path)
    assert tomlkit.parse((user.home / "clusters.toml").read_text())["clusters"]["new"]["system"] == "lsf"


@pytest.mark.parametrize(
    ("kind", "why", "expected"),
    [
        ("openpbs", "time", ("failed", "timeout")),
        ("openpbs", "memory", ("failed", "memory")),
        ("torque", "time", ("failed", "timeout")),
        ("torque", "user", ("cancelled", None)),
        ("openlava", "time", ("failed", "timeout")),
        ("openlava-over-ssh", "user", ("cancelled", None)),
    ],
)
def test_a_job_that_the_batch_system_stops_says_why(user, join, kind, why, expected):
    server = join(kind)
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    server.stop(server.jobs[0], why)
    user("wait", 1, status=1)
    assert outcome(user) == expected


@pytest.mark.parametrize(
    ("kind", "command", "file"),
    [
        ("openpbs", "qselect", "down_qstat_B_f.txt"),
        ("openpbs", "qstat", "down_qstat_B_f.txt"),
        ("torque", "qstat", "down_qstat_B_f.txt"),
        ("openlava", "bjobs", "down_bjobs.txt"),
    ],
)
def test_a_server_that_is_down_is_not_taken_for_an_empty_queue(user, join, kind, command, file):
    server = join(kind, grace=0)
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    server.failures[command] = failure(kind, file)
    assert "cannot be asked" in user("status", 1).stderr
    assert outcome(user) == ("running", None)


def test_a_job_that_ends_between_qselect_and_qstat_does_not_spoil_the_poll(user, join):
    server = join("openpbs")
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    server.failures["qselect"] = CommandError(0, "", "0.ce01\n9999.ce01\n")
    done = user("status", 1)
    assert "running" in done.stdout
    assert "cannot be asked" not in done.stderr


def test_a_refusal_is_shown_in_the_systems_words_and_a_full_queue_is_tried_again(user, join):
    server = join("openpbs")
    server.failures["qsub"] = failure("openpbs", "err_qsub_acl.txt")
    assert "Unauthorized Request" in user("run", "--", "true", status=1).stderr
    assert outcome(user) == ("failed", "refused")
    server.failures["qsub"] = failure("openpbs", "err_qsub_queue_full.txt")
    user("submit", "--", "true")
    assert user.states(2) == ["held"]


@pytest.mark.parametrize(("kind", "submit"), [("openpbs", "qsub"), ("torque", "qsub"), ("openlava", "bsub")])
def test_calls_grow_with_parcels_not_jobs(user, join, kind, submit):
    server = join(kind)
    user("submit", "--each", "n=1..25", "--tasks", 2, "--cpus", 2, "--", "sleep", 100)
    assert len(server.jobs) == 25
    # The PBS stand-ins allow arrays of 10.
    assert [call[0] for call in server.calls].count(submit) == (3 if submit == "qsub" else 1)
    server.calls.clear()
    assert set(user.states()) <= {"queued", "running"}
    assert len(server.calls) <= 3
    user("cancel", "1.12", "1.25")
    assert [number for number, job in enumerate(server.jobs, 1) if job.stopped_for] == [12, 25]


def test_a_job_gets_a_whole_condor_machine_and_not_before_its_start_time(user, join):
    pool = join("condor")
    user.write("job.xrsl", "&(executable=/bin/sleep)(arguments=100)(exclusiveexecution=yes)")
    user.write("later.xrsl", '&(executable=/bin/true)(starttime="2035-01-01 00:00")')
    user("submit", "later.xrsl", "job.xrsl")
    user.await_states("queued", "running")
    until(lambda: pool.column("condor_q", "-run", "-af", "CpusProvisioned") == ["4"], "all four CPUs", 10)


def test_a_held_job_shows_its_reason_and_runs_when_released(user, join):
    pool = join("condor", directives=["-append hold = true"])
    user.environment["SECRET"] = "hunter2"
    user("submit", "--", "true")
    assert "submitted on hold at user's request" in user("status", 1).stdout
    assert "hunter2" not in pool.run("condor_q", "-long")
    pool.run("condor_release", "-all")
    user("wait", 1)


def test_a_job_that_condor_cannot_start_is_refused_with_the_reason_for_its_hold(user, join):
    join("condor", directives=["-append output = /no/such/folder/out", "-disable"])
    assert "/no/such/folder/out" in user("run", "--", "true", status=1).stderr
    assert outcome(user) == ("failed", "refused")


def test_an_evicted_job_is_sent_again_and_a_removed_one_is_cancelled(user, join):
    pool = join("condor")
    user("submit", "--", *user.counted("sleep 100"))
    until(user.starts, "the job")
    pool.run("condor_vacate_job", "-all")
    until(lambda: user("wait", "--timeout", "1s", 1, status=None) and len(user.starts()) == 2, "the second attempt")
    pool.run("condor_rm", "-all")
    user("wait", 1, status=1)
    assert outcome(user) == ("cancelled", None)
    assert user.starts() == ["1.1", "1.1"]


def test_one_sweep_runs_across_slurm_and_condor_each_job_once(user, join, bed):
    join("condor-over-ssh")
    user.add(bed, "south")
    user("run", "--each", "n=1..60", "--", *user.counted('wc -l < "$JOBFERRY_HOSTFILE"'))
    assert user.starts() == sorted(f"1.{number}" for number in range(1, 61))
    assert {job["cluster"] for job in user.json("status", 1)} == {"north", "south"}
    assert {path.read_text().strip() for path in user.folder.glob("jobferry-out/1/*/stdout")} == {"1"}
