"""What an HTCondor pool without a shared file system adds to the contract."""

import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest
import tomlkit

from testbed import condor
from testbed.daemons import until
from tests.user import is_alive


@pytest.fixture
def north(join):
    return join("apart", grace=0)


def job_of(user, submission=1):
    [job] = user.json("status", submission)
    return job


def wrapped(user, pool, program, script):
    """Settings with which one of the pool's commands is the script. It finds the real one in $real."""
    folder = user.stand_in(program, f"real={pool.bin_path / program}\n{script}")
    return {"system": "condor", "bin_path": f"{folder}:{pool.bin_path}", "grace": 0}


def test_jobs_there_cannot_see_the_access_points_folders(user, apart):
    user.write("seen", "")
    user("clusters", "add", "north", "--here", "--bin-path", apart.bin_path, "--system", "condor")
    assert tomlkit.parse((user.home / "clusters.toml").read_text())["clusters"]["north"]["shared_files"] is False
    assert user("run", "--", "find", user.home, user.folder, "-mindepth", 1).stdout == ""
    assert "cannot keep a checkpoint" in user("run", "--checkpoint", "state", "--", "true", status=None).stderr
    user.configure("north", system="condor", bin_path=str(apart.bin_path), shared_files=True)
    user("submit", "--", *user.counted())
    until(lambda: apart.column("condor_history", "-limit", "1", "-af", "ShouldTransferFiles") == ["NO"], "its end")
    assert user.starts() == []


def test_every_kind_of_input_gets_there_and_only_results_come_back(user, join):
    join("apart-over-ssh")
    large = "x" * 2**20
    for name, text in {"large": large, "tree/large": f"{large}y", "tree/a,b": "small", "set/in/part": "listed"}.items():
        user.write(name, text)
    (user.folder / "set/link").symlink_to("in")
    user("replicas", "add", "set", f"north:{user.folder}/set")
    script = "cat large tree/large | wc -c; cat tree/a,b set/link/part; mkdir model; echo kept > model/a; mkfifo pipe"
    script += "; touch tree/a,b set/in/part"
    inputs = ["--input=large", "--input=tree", "--input=rc:set"]
    user(
        "run",
        *inputs,
        "--keep",
        "model=model",
        "--output",
        "tree/a,b",
        "--output",
        "set/in/*",
        "--",
        "sh",
        "-c",
        script,
    )
    printed = f"{2 * len(large) + 1}\nsmalllisted"
    assert user.results() == {"stdout": printed, "stderr": "", "tree/a,b": "small", "set/in/part": "listed"}
    assert not list(user.workdir("north").glob("*/*/jobs/**/large"))
    user("clean", 1)
    assert user("run", "--input", "rc:model", "--", "cat", "model/a").stdout == "kept\n"


def test_an_input_that_cannot_be_had_is_no_start(user, north):
    purged = user.write("purged", "")
    user("replicas", "add", "set", f"north:{purged}")
    purged.unlink()
    assert "No such file" in user("run", "--input", "rc:set", "--", *user.counted(), status=1).stderr
    assert (job_of(user)["cause"], user.starts()) == ("refused", [])


def test_a_submit_file_runs_there_and_its_output_is_the_log(user, north):
    user.write("in.txt", "carried")
    user.write("job.sh", "#!/bin/sh\nsleep 0.3; cat in.txt\n").chmod(0o755)
    user.write("job.sub", "executable = job.sh\ntransfer_input_files = in.txt\noutput = out.$(Process)\nqueue\n")
    assert user("run", "job.sub").stdout == user.results()["out.0"] == "carried"


def test_an_evicted_job_is_started_again_by_jobferry_alone(user, north):
    user("submit", "--", *user.counted("echo begun; sleep 100"))
    until(lambda: user("logs", 1).stdout, "the job")
    north.run("condor_vacate_job", "-all")
    until(lambda: north.column("condor_q", "-af", "JobStatus") != ["2"], "the eviction")
    # A job that was submitted later gets its turn, and this one none.
    user("run", "--", *user.counted())
    assert user.starts() == ["1.1", "2.1"]
    until(lambda: user("wait", "--timeout", "1s", 1, status=None) and len(user.starts()) == 3, "the second attempt")
    until(lambda: user.states() == ["running"], "its start")
    north.run("condor_rm", "-all")
    user("wait", 1, status=1)
    assert (job_of(user)["state"], job_of(user)["attempts"]) == ("cancelled", 2)


@pytest.mark.usefixtures("pool_apart")
def test_a_job_whose_shadow_dies_before_it_counts_the_start_is_not_started_again(user):
    # A pool of its own, since the machine keeps that slot until the job's lease ends.
    with condor.PoolApart("own", 2) as pool:
        user.configure("own", system="condor", bin_path=str(pool.bin_path))
        user("submit", "--", *user.counted("echo $$; exec sleep 100"))
        until(lambda: user("logs", 1).stdout, "the job")
        shadow = re.findall(r"shadow pid = (\d+)", (pool.folder / "log/SchedLog").read_text())[-1]
        os.kill(int(shadow), signal.SIGKILL)
        program = int(user("logs", 1).stdout)
        until(lambda: not is_alive(program), "HTCondor to stop it", 30)
        user("run", "--", *user.counted())
        assert user.starts() == ["1.1", "2.1"]


def test_a_hold_for_memory_fails_the_job_with_its_reason_and_its_log(user, north):
    user("submit", "--", "sh", "-c", "echo begun; sleep 100")
    until(lambda: user("logs", 1).stdout, "the job")
    north.run("condor_hold", "-all", "-reason", "Job has gone over memory limit")
    user("wait", 1, status=1)
    assert job_of(user)["cause"] == "memory"
    assert "gone over memory limit" in job_of(user)["detail"]
    assert user("logs", 1).stdout == "begun\n"
    until(lambda: not north.column("condor_q", "-af", "ProcId"), "the queue to empty")


def test_waiting_jobs_are_taken_back_in_one_call_and_running_ones_stay(user, apart):
    calls = user.folder / "calls"
    user.configure("north", **wrapped(user, apart, "condor_rm", f'echo >> {calls}; exec $real "$@"'))
    user("submit", "--each", "n=1..40", "--cpus", 4, "--", *user.counted("sleep 100"))
    assert apart.column("condor_q", "-af", "ClusterId") == apart.column("condor_q", "-af", "ClusterId")[:1] * 40
    user.await_states("running", *["queued"] * 39)
    for change, states in (("moving_from = 30", ["queued"] * 29 + ["held"] * 10), ("recalled = 1", ["held"] * 39)):
        with closing(sqlite3.connect(user.home / "journal.sqlite")) as journal, journal:
            journal.execute(f"UPDATE parcel SET {change}")
        user.await_states("running", *states)
    assert calls.read_text() == "\n\n"
    assert apart.column("condor_q", "-af", "ProcId") == ["0"]
    assert user.starts() == ["1.1"]


def test_a_job_is_not_given_back_while_its_removal_fails(user, apart):
    settings = wrapped(user, apart, "condor_rm", "exit 1")
    user.configure("north", **settings, directives=["-append hold = true"])
    user("submit", "--", "true")
    with closing(sqlite3.connect(user.home / "journal.sqlite")) as journal, journal:
        journal.execute("UPDATE parcel SET recalled = 1")
    assert "submitted on hold at user's request" in user("status", 1).stdout
    assert user.states() == ["queued"]


def test_a_submission_whose_answer_was_lost_is_found_by_its_token(user, apart):
    user.configure(
        "north", **wrapped(user, apart, "condor_submit", '$real "$@" >/dev/null; echo timed out >&2; exit 1')
    )
    user("run", "--", *user.counted())
    assert (user.starts(), job_of(user)["attempts"]) == (["1.1"], 1)


def test_a_token_that_is_not_found_proves_nothing(user, apart):
    user.configure("north", **wrapped(user, apart, "condor_submit", "echo timed out >&2; exit 1"))
    user("submit", "--", *user.counted(), status=None)
    user("wait", "--timeout", "1s", 1, status=None)
    assert (job_of(user)["state"], job_of(user)["attempts"]) == ("unknown", 1)
    user("cancel", 1)
    # It arrives after all, but its ticket is no longer among its inputs.
    [description] = user.home.glob("work/*/*/job.sub")
    apart.run("sh", "-c", 'cd "$0" && condor_submit -disable job.sub', description.parent)
    until(lambda: apart.column("condor_q", "-af", "HoldReasonCode") == ["13"], "its hold")
    assert (user.states(), user.starts()) == (["cancelled"], [])


def test_a_refusal_is_shown_in_htcondors_words(user, join):
    join("apart", directives=["-append request_memory = ("])
    assert "Parse error" in user("run", "--", "true", status=1).stderr
    assert job_of(user)["cause"] == "refused"
