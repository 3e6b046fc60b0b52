"""No job is lost and none is doubled when a hand-over goes wrong. Starts are counted on the cluster."""

import shutil
import subprocess

import pytest

from testbed.daemons import until

SBATCH, TAR = shutil.which("sbatch"), shutil.which("tar")
TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"


def faulty_once(user, program, real, fault):
    once = user.folder / "once"
    return user.stand_in(program, f'[ ! -e {once} ] || exec {real} "$@"\ntouch {once}\n{fault}')


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(f'{SBATCH} "$@" >/dev/null; {TIMED_OUT}', id="taken, but timed out"),
        pytest.param(TIMED_OUT, id="not taken"),
        pytest.param(
            f'{SBATCH} "$@" >/dev/null; sleep 1; echo "sbatch: error: no" >&2; exit 1', id="taken, but refused"
        ),
        pytest.param(f'{SBATCH} "$@" >/dev/null; sleep 8', id="taken, and hangs"),
        pytest.param(f'{SBATCH} "$@" >/dev/null; exec {SBATCH} "$@"', id="taken twice"),
    ],
)
def test_a_doubtful_sbatch_runs_the_job_once(user, bed, fault):
    user.add(bed, "south", timeout=4, bin_path=faulty_once(user, "sbatch", SBATCH, fault))
    user.add(bed, "north", max_jobs=0)
    user("submit", "--", *user.counted(), status=None)
    user.add(bed, "north")
    if user("wait", 1, status=None).returncode:
        user("retry", 1)  # A plain refusal is final, if it came before the job could start.
        user("wait", 1)
    until(lambda: not bed.clusters["south"].run("squeue", "-h"), "the queue to empty")
    assert user.starts() == ["1.1"]


def test_a_batch_job_that_arrives_after_its_ticket_was_revoked_runs_nothing(user, bed):
    late = user.folder / "late"
    fault = f'for part in {SBATCH} "$@"; do printf "\'%s\' " "$part"; done > {late}; {TIMED_OUT}'
    user.add(bed, "south", bin_path=faulty_once(user, "sbatch", SBATCH, fault))
    user("run", "--", *user.counted())
    bed.clusters["south"].run("sh", late)
    until(lambda: not bed.clusters["south"].run("squeue", "-h"), "the late batch job")
    assert user.starts() == ["1.1"]


@pytest.mark.parametrize(
    ("program", "real", "before", "after"),
    [
        pytest.param("tar", TAR, "true", "true", id="during the upload"),
        pytest.param("sbatch", SBATCH, "true", "exit 1", id="before sbatch"),
        pytest.param("sbatch", SBATCH, f'{SBATCH} "$@"', "true", id="after sbatch"),
        pytest.param("sbatch", SBATCH, "true", f'sleep 1; {SBATCH} "$@"', id="while sbatch is slow"),
    ],
)
def test_a_killed_client_is_followed_up_by_the_next_command(user, bed, program, real, before, after):
    reached, killed = user.folder / "reached", user.folder / "killed"
    fault = f"{before}; touch {reached}; until [ -e {killed} ]; do sleep 0.1; done; {after}"
    user.add(bed, "south", bin_path=faulty_once(user, program, real, fault))
    client = user.start("submit", "--", *user.counted())
    until(reached.exists, "the hand-over")
    assert user.states() == ["unknown"]
    client.kill()
    client.communicate()
    killed.touch()
    user("wait", 1)
    until(lambda: not bed.clusters["south"].run("squeue", "-h"), "the queue to empty")
    assert user.starts() == ["1.1"]


def test_two_clients_send_a_held_job_once(user, bed):
    user.add(bed, "south", max_jobs=0)
    user("submit", "--", *user.counted())
    user.add(bed, "south")
    clients = [user.start("wait", 1) for _ in range(3)]
    assert [client.communicate() and client.returncode for client in clients] == [0, 0, 0]
    assert user.starts() == ["1.1"]


def test_silence_is_not_an_outcome(user, bed):
    user.add(bed, "south", grace=0)
    user.add(bed, "north")
    user("submit", "--cluster", "south,north", "--queue", "south/main", "--", *user.counted("sleep 100"))
    user.await_states("running")
    user.add(
        bed, "south", grace=0, bin_path=user.stand_in("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    )
    assert "south cannot be asked" in user("wait", 1, "--timeout", 2, status=1).stderr
    [job] = user.json("status", 1)
    assert (job["state"], job["stale"], user.starts()) == ("running", True, ["1.1"])


def test_a_purged_folder_permits_nothing_and_the_job_is_lost_until_retried(user, bed):
    user.add(bed, "south", grace=0)
    bed.clusters["south"].occupy()
    user("submit", "--", *user.counted())
    shutil.rmtree(user.workdir("south"))
    bed.clusters["south"].run("scancel", "--name", "wrap")
    user("wait", 1, status=1)
    assert (user.json("status", 1)[0]["cause"], user.starts()) == ("lost", [])
    user("retry", 1)
    user("wait", 1)
    assert user.starts() == ["1.1"]


@pytest.mark.parametrize("shell", [["sh"], ["bash"], ["busybox", "sh"]], ids=" ".join)
def test_racing_and_restarted_runners_start_a_job_once(user, shell):
    if not shutil.which(shell[0]):
        pytest.skip(f"{shell[0]} is not installed")
    user.write("job.xrsl", f'&(executable=/bin/sh)(arguments=-c "{user.counted()[2]}")(starttime="2035-01-01 00:00")')
    user("submit", "job.xrsl")
    [runner] = user.home.rglob("runner.sh")
    for winners in (1, 0):
        racers = [subprocess.Popen([*shell, runner, runner.parent]) for _ in range(8)]
        assert sorted(racer.wait() for racer in racers) == [0] * winners + [1] * (8 - winners)
    assert (user.starts(), user.states()) == (["1.1"], ["succeeded"])


def test_an_upload_that_fails_is_never_used_and_the_job_goes_elsewhere(user, bed):
    full_disk = user.stand_in(
        "tar", f"head -c 20000 | {TAR} \"$@\" 2>/dev/null; echo 'tar: No space left on device' >&2; exit 2"
    )
    user.add(bed, "picky", bin_path=full_disk)
    user.add(bed, "south")
    user.write("input", "x" * 100_000)
    done = user("run", "--seed", 1, "--time", 1, "--input", "input", "--", "wc", "-c", "input")
    assert "No space left on device" in done.stderr
    assert done.stdout.split() == ["100000", "input"]
    assert not [path for path in user.workdir("picky").rglob("*") if path.is_file()]


def test_a_claim_that_is_purged_under_its_runner_is_not_made_again(user, bed):
    """A new claim would lack the earlier records, and its jobs would pass for ones that never started."""
    user.add(bed, "south", grace=0)
    purge = f"[ {{n}} -ne 3 ] || rm {user.workdir('south')}/*/*/claims/*"
    user("submit", "--cpus", 2, "--each", "n=1..40", "--", *user.counted(purge))
    until(lambda: not bed.clusters["south"].run("squeue", "-h"), "the queue to empty")
    user("wait", 1, status=1)
    assert [job["cause"] for job in user.json("status", 1)[:3]] == ["lost"] * 3
    assert len(user.starts()) == len(set(user.starts()))


def test_a_runner_stops_at_a_record_that_it_cannot_write(user):
    """If the end of 1.1 got through after the news of its missing output had not, it would pass for a success."""
    user.write("job.xrsl", '&(executable=/bin/true)(outputfiles=(out ""))(starttime="2035-01-01 00:00")')
    user("submit", "job.xrsl")
    [settings] = user.home.rglob("parcel.sh")
    with settings.open("a") as file:
        file.write('printf() { case $2 in missing*) return 1 ;; esac; command printf "$@"; }\n')
    assert subprocess.run(["sh", settings.with_name("runner.sh"), settings.parent]).returncode == 1
    assert user.states() == ["running"]


def test_results_too_deep_to_write_are_reported(user):
    deep = 'p=$(printf "a/%.0s" $(seq 1100)); mkdir -p $p; echo x >$p/f; echo x >shallow'
    assert "nested too deeply" in user("run", "--", "sh", "-c", deep, status=1).stderr
    assert (user.folder / "jobferry-out/1/1/shallow").exists()
    user("clean", "--force", 1)


@pytest.mark.parametrize("moment", ["first", "start"])
def test_a_packed_job_that_is_cancelled_as_it_starts_does_not_run(user, moment):
    """The runner has looked for the marker, and is held just before it records the start, or just after."""
    user.configure("local", cpus=1)
    user("submit", "--", "sleep", 100)
    user("submit", "--each", "n=1..40", "--", *user.counted())
    held, gate = user.folder / "held", user.folder / "gate"
    [settings] = [path for path in user.home.rglob("parcel.sh") if "jf_shared_tickets=0" not in path.read_text()]
    pause = f": >{held}; until [ -e {gate} ]; do sleep 0.05; done"
    # The watchdog would stop it too, but only after it had run for a while.
    hooks = f'jf_tick_s=100\nprintf() {{ command printf "$@"; case "${{2:-}} " in "{moment} 1 "*) {pause} ;; esac; }}\n'
    settings.write_text(settings.read_text() + hooks)
    user("cancel", 1)
    until(held.exists, "the runner")
    cancelling = user.start("cancel", "2.1")
    until(settings.with_name("cancel").joinpath("1").exists, "the marker")
    if moment == "first":
        assert cancelling.wait() == 0
    gate.touch()
    assert cancelling.communicate()[0] == "1 cancelled.\n"
    user("wait", 2, status=1)
    assert user.states(2) == ["cancelled"] + ["succeeded"] * 39
    assert user.starts() == sorted(f"2.{number}" for number in range(2, 41))
