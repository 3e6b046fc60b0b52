"""Jobs that wait move to a real Slurm cluster that falls free. Starts are counted on the clusters."""

import sqlite3
from contextlib import closing

import pytest

from testbed.daemons import until


@pytest.fixture
def busy(user, bed):
    """Both clusters are full, and north has the longer queue."""
    north, south = bed.clusters["north"], bed.clusters["south"]
    user.add(bed, "north", queues=["main"])
    user.add(bed, "south")
    north.occupy(waiting=3)
    south.occupy()
    return north, south


def fall_free(cluster):
    cluster.run("scancel", "--name", "wrap")


def ours(cluster):
    return [name for name in cluster.run("squeue", "-h", "-r", "-o", "%j").split() if ".jf-" in name]


def test_a_waiting_job_moves_to_the_cluster_that_falls_free_and_runs_once(user, busy):
    north, south = busy
    user.write("input", "carried along")
    user("submit", "--time", 10, "--input", "input", "--", *user.counted("cat input"))
    assert [(job["cluster"], job["state"]) for job in user.json("status", 1)] == [("south", "queued")]
    fall_free(north)
    assert "Moving 1 waiting job of submission 1 from south/main to north/main" in user("wait", 1).stderr
    [job] = user.json("status", 1)
    assert (job["cluster"], job["attempts"], ours(south)) == ("north", 2, [])
    fall_free(south)
    assert (user.starts(), user("logs", 1).stdout) == (["1.1"], "carried along")


@pytest.mark.parametrize("count", [3, 200], ids=["array", "packed"])
def test_so_does_a_sweep(user, busy, count):
    north, south = busy
    user("submit", "--time", 1, "--each", f"n=1..{count}", "--", *user.counted())
    assert ours(south)
    fall_free(north)
    user("wait", 1)
    assert {job["cluster"] for job in user.json("status", 1)} == {"north"}
    assert (user.starts(), ours(south)) == (sorted(f"1.{n + 1}" for n in range(count)), [])


def test_jobs_stay_for_a_small_gain_another_policy_a_hold_or_a_named_cluster(user, busy):
    north, south = busy
    user("submit", "--time", 10, "--", *user.counted())
    user("wait", 1, "--timeout", 7, status=1)
    south.run("scontrol", "uhold", south.run("squeue", "-h", "-n", ours(south)[0], "-o", "%i").strip())
    user("submit", "--time", 10, "--policy", "shortest-queue", "--queue", "south/main,north/main", "--", "true")
    user("submit", "--time", 10, "--cluster", "south", "--", "true")
    places = [job["cluster"] for job in user.json("status", "--all")]
    fall_free(north)
    user("wait", "--timeout", 8, status=1)
    assert [(job["cluster"], job["attempts"]) for job in user.json("status", "--all")] == [(p, 1) for p in places]
    assert places == ["south"] * 3


def test_a_cluster_that_runs_dry_takes_unclaimed_jobs_from_a_slow_one(user, bed):
    user.add(bed, "north", queues=["main"], setup="export PAUSE=0")
    user.add(bed, "south", setup="export PAUSE=1")
    bed.clusters["north"].occupy()
    user("submit", "--each", "n=1..150", "--cluster", "north,south", "--", *user.counted("sleep $PAUSE"))
    until(user.starts, "the first job")
    fall_free(bed.clusters["north"])
    assert "from south/main to north/main" in user("wait", 1).stderr
    assert {job["cluster"] for job in user.json("status", 1)} == {"north", "south"}
    assert user.starts() == sorted(f"1.{n + 1}" for n in range(150))


def test_waits_that_were_seen_correct_the_forecast(user):
    user("run", "--", "true")
    with closing(sqlite3.connect(user.home / "journal.sqlite")) as db, db:
        [(forecast_s, waited_s)] = db.execute("SELECT forecast_s, waited_s FROM parcel")
        assert (forecast_s, waited_s is not None) == (0, True)
        db.execute("UPDATE parcel SET waited_s = 600")
    assert user.json("plan", "--", "true")[0]["expected_wait_s"] == 0
    user("run", "--", "true")
    with closing(sqlite3.connect(user.home / "journal.sqlite")) as db, db:
        db.execute("UPDATE parcel SET waited_s = 600")
    assert user.json("plan", "--", "true")[0]["expected_wait_s"] == 600
    with closing(sqlite3.connect(user.home / "journal.sqlite")) as db, db:
        db.execute("UPDATE parcel SET sent_at = sent_at - 15 * 86400")
    assert user.json("plan", "--", "true")[0]["expected_wait_s"] == 0
