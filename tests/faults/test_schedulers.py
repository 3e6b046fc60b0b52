"""What a real Slurm, its file system and its clock do to jobs that are under way."""

import os
import shutil
import time
from datetime import datetime, timedelta, timezone

import pytest

from testbed import slurm
from testbed.daemons import until
from tests.prerequisites import need_programs

SQUEUE = shutil.which("squeue")
DAY_S = 86400


def outcome(user):
    [job] = user.json("status", 1)
    return job["state"], job["cause"], job["attempts"]


def queued_ids(cluster):
    return cluster.run("squeue", "-h", "-o", "%i").strip()


def await_empty_queue(cluster):
    until(lambda: not queued_ids(cluster), "the queue to empty")


def first_time(user, command):
    return user.counted(f"[ $(wc -l < {user.tally}) -gt 1 ] || {{ {command}; }}")


@pytest.mark.parametrize("lagging", ["its end", "its whole folder"])
def test_records_that_lag_are_waited_for(user, bed, lagging):
    user.add(bed, "south")
    user("submit", "--", *user.counted())
    await_empty_queue(bed.clusters["south"])
    [claim] = user.workdir("south").glob("*/*/claims/*")
    hidden = claim if lagging == "its end" else claim.parent.parent
    hidden.rename(aside := user.folder / "aside")
    if hidden == claim:
        claim.write_text(aside.read_text().partition("end ")[0])
    user("wait", 1, "--timeout", 1, status=1)
    assert "waiting for its records" in user.json("status", 1)[0]["detail"]
    aside.rename(hidden)
    user("wait", 1)
    assert user.starts() == ["1.1"]


def test_an_id_that_another_job_has_now_is_neither_believed_nor_cancelled(user):
    need_programs(*slurm.PROGRAMS)
    with slurm.SlurmBed() as bed:
        bed.start(amnesic={})
        cluster = bed.clusters["amnesic"]
        user.add(bed, "amnesic", grace=0, directives=["--hold"])
        for _ in range(2):
            user("submit", "--", *user.counted())
        ids = sorted(queued_ids(cluster).split())
        cluster.daemons.stop("slurmctld")
        for state in (cluster.folder / "state").glob("job_state*"):
            state.unlink()
        cluster.resume("slurmctld")
        assert [cluster.run("sbatch", "--parsable", "--hold", "--wrap", "true").strip() for _ in ids] == ids
        user.add(bed, "amnesic", grace=0)
        user("cancel", 1)
        assert sorted(queued_ids(cluster).split()) == ids
        cluster.cancel_all()
        user("wait", 2)
        assert user.starts() == ["2.1"]


@pytest.mark.parametrize("sacct", ['echo "$(cat {id})|CANCELLED by 0|None|last year\'s"', "true", "exit 1"])
def test_accounting_that_is_old_late_or_off_decides_nothing(user, bed, sacct):
    user.stand_in("sacct", f"touch {user.folder}/asked; " + sacct.format(id=user.folder / "id"))
    forgetful = user.stand_in("squeue", f'{SQUEUE} "$@" | grep -v "|FAILED|"; true')
    user.add(bed, "south", grace=0, bin_path=forgetful)
    user("submit", "--", *first_time(user, f"echo $SLURM_JOB_ID > {user.folder}/id; kill -KILL 0"))
    user("wait", 1)
    assert (user.starts(), (user.folder / "asked").exists()) == (["1.1", "1.1"], True)


def test_a_job_that_slurm_stops_at_its_limit_is_no_success(user, bed):
    user.add(bed, "south")
    user("submit", "--", *user.counted("trap 'exit 0' TERM; sleep 100 & wait"))
    until(user.starts, "the job")
    bed.clusters["south"].run("scontrol", "update", f"job={queued_ids(bed.clusters['south'])}", "EndTime=now+1")
    user("wait", 1, status=1)
    assert outcome(user) == ("failed", "timeout", 1)


@pytest.mark.parametrize("on_term", ["-", "''"], ids=["terminated", "killed"])
def test_a_job_that_is_requeued_all_the_same_has_one_copy_and_two_attempts(user, bed, on_term):
    south = bed.clusters["south"]
    user.add(bed, "south", grace=0)
    user("submit", "--", *first_time(user, f"trap {on_term} TERM; sleep 100"))
    until(user.starts, "the job")
    south.run("scontrol", "update", f"job={(job := queued_ids(south))}", "Requeue=1")
    south.run("scontrol", "requeue", job)
    until(lambda: south.run("squeue", "-h", "-t", "PD"), "the requeue")
    time.sleep(1)  # slurmd refuses a job in the second in which it ended it.
    south.run("scontrol", "update", f"job={job}", "StartTime=now")
    await_empty_queue(south)
    assert user.starts() == ["1.1"]
    user("wait", 1)
    assert (user.starts(), outcome(user)) == (["1.1", "1.1"], ("succeeded", None, 2))


def test_one_query_serves_any_number_of_jobs(user, bed):
    calls = user.folder / "calls"
    user.add(bed, "north", bin_path=user.stand_in("squeue", f'echo >> {calls}; exec {SQUEUE} "$@"'))
    bed.clusters["north"].occupy()
    for size in (1, 20, 2000):
        user("submit", "--each", f"n=1..{size}", "--", "true")
    calls.unlink()
    user("status")
    assert calls.read_text() == "\n"


def test_nothing_arrives_with_a_time_that_a_purge_would_take_for_old(user, bed):
    user.add(bed, "south")
    for name, size in (("data/small", 1), ("data/large", 2**20), ("huge", 9 * 2**20)):
        os.utime(user.write(name, "x" * size), (10**9, 10**9))
    user("run", "--input", "data", "--input", "huge", "--", "true")
    found = [path.lstat() for path in user.workdir("south").rglob("*")]
    assert min(min(each.st_mtime, each.st_atime) for each in found) > time.time() - DAY_S


@pytest.mark.parametrize(("skew_days", "zone_hours"), [(3, -11), (-3, 13)])
def test_this_machines_clock_and_zone_are_not_the_clusters(user, bed, skew_days, zone_hours):
    skew = f"import time; real = time.time; time.time = lambda: real() + {skew_days * DAY_S}"
    user.environment |= {"PYTHONPATH": str(user.write("skew/sitecustomize.py", skew).parent), "TZ": f"XXX{-zone_hours}"}
    user.add(bed, "south", batch_env={"TZ": "YYY-5"})
    user.write("data", "cached")
    assert user("run", "--time", "1m", "--input", "data", "--", "cat", "data").stdout == "cached"
    assert 0 <= user.json("status", 1)[0]["runtime_s"] < 3600

    in_two_hours = datetime.now(timezone(timedelta(hours=zone_hours))) + timedelta(days=skew_days, hours=2)
    user.write("job.xrsl", f'&(executable=/bin/true)(inputfiles=(data ""))(starttime="{in_two_hours:%Y-%m-%d %H:%M}")')
    assert user.json("submit", "job.xrsl")["sent_bytes"] == {"south": 0}
    start = bed.clusters["south"].run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-t", "PD", "-o", "%S")
    assert int(start) == pytest.approx(time.time() + 7200, abs=900)
    assert user.states(2) == ["queued"]
