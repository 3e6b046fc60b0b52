"""Sweeps, packing, and what happens when their jobs fail."""

import csv
import json
import subprocess
import sys

import pytest

from testbed import slurm
from testbed.daemons import until
from tests.commands.test_contract import AWKWARD
from tests.prerequisites import need_programs


def ids(count, submission=1):
    return sorted(f"{submission}.{number}" for number in range(1, count + 1))


def index(user, submission=1):
    with (user.folder / f"jobferry-out/{submission}/index.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def batch_jobs(cluster, name):
    return cluster.run("squeue", "-h", "-r", "-t", "all", "-o", "%j").count(f"{name}.jf-")


@pytest.mark.xdist_group("accounting")
def test_a_sweep_over_three_clusters_with_limits(user):
    need_programs(*slurm.PROGRAMS, *slurm.ACCOUNTING_PROGRAMS)
    user.write("shared", "x" * 2_000_000)
    sweep = ("--name", "big", "--each", "n=1..5000", "--time", "1m", "--input", "shared", "--")
    command = user.counted("test -s shared && echo $((2 * {n})) $SLURM_CLUSTER_NAME")
    with slurm.SlurmBed() as bed:
        bed.start(wide={"cpus": 6}, narrow={"cpus": 2, "extra": "MaxArraySize=3"}, capped={"accounting": True})
        bed.clusters["capped"].run("sacctmgr", "-i", "add", "account", "proj")
        bed.clusters["capped"].run("sacctmgr", "-i", "add", "user", slurm.USER, "account=proj", "MaxSubmit=2")
        user.add(bed, "wide")
        user.add(bed, "narrow")
        user.add(bed, "capped", account="proj")
        assert user.json("submit", *sweep, *command)["sent_bytes"] == dict.fromkeys(bed.clusters, 2_000_000)
        user("wait", 1)
        user("fetch", 1)
        assert user.starts() == ids(5000)
        rows = index(user)
        assert {row["cluster"] for row in rows} == set(bed.clusters)
        for number, row in enumerate(rows, 1):
            assert user.results(1, number)["stdout"] == f"{2 * number} {row['cluster']}\n"
        assert batch_jobs(bed.clusters["capped"], "big") <= 2
        assert sum(batch_jobs(cluster, "big") for cluster in bed.clusters.values()) < 50

        for cluster in bed.clusters.values():
            cluster.cancel_all()
        assert user.json("submit", *sweep, "true")["sent_bytes"] == dict.fromkeys(bed.clusters, 0)


def test_values_arrive_unchanged_in_scripts_arguments_and_names(anywhere):
    values = [*filter(None, AWKWARD), "=1+1", *map(str, range(-15, 15))]
    script = "printf '%s|' {v} '{v}' \"{v}\" \"$V\" > ./{v}.out"
    anywhere.write(
        "job.toml",
        f'command = {json.dumps(script)}\noutputs = ["{{v}}.out"]\nenv.V = "{{v}}"\neach.v = {json.dumps(values)}',
    )
    anywhere("run", "job.toml")
    for number, value in enumerate(values, 1):
        assert anywhere.results(1, number)[f"{value}.out"] == f"{value}|" * 4
    assert [row["v"] for row in index(anywhere)] == [
        {"-n": "'-n", "=1+1": "'=1+1"}.get(value, value) for value in values
    ]
    assert not list(anywhere.folder.parent.rglob("pwned"))


def test_a_table_with_inputs_for_each_row(user):
    user.write("samples.csv", "sample id;dose\n" + "".join(f"s{number};{number}\n" for number in range(40)))
    for number in range(40):
        user.write(f"data/s{number}.fq", f"reads {number}")
    user(
        "run", "--table", "samples.csv", "--input", "data/{sample id}.fq", "--", "sh", "-c", "cat data/*; echo -{dose}"
    )
    assert [user.results(1, number + 1)["stdout"] for number in range(40)] == [f"reads {n}-{n}\n" for n in range(40)]
    user("fetch", 1)
    user.write("samples.csv", "sample id\nmissing\n")
    assert (
        "is missing" in user("submit", "--table", "samples.csv", "--input", "{sample id}", "--", "x", status=2).stderr
    )


def test_one_packed_jobs_failure_harms_no_other(anywhere):
    script = "case {n} in 3) echo broken >&2; exit 9;; 5) sleep 100;; 7) kill 0;; 9) exit 0;; esac; touch out"
    anywhere("run", "--each", "n=1..60", "--time", "2s", "--output", "out", "--", *anywhere.counted(script), status=1)
    failed = {job["id"]: job["cause"] for job in anywhere.json("status", 1) if job["state"] != "succeeded"}
    assert failed == {"1.3": "exit", "1.5": "timeout", "1.7": "exit", "1.9": "missing-output"}
    assert anywhere.starts() == ids(60)
    assert "exit code 9\n  For example: broken" in anywhere("status", 1).stdout


def test_cancelling_packed_jobs_lets_the_others_go_on(user):
    user.configure("local", cpus=1)
    user("submit", "--each", "n=1..60", "--", *user.counted("[ {n} != 2 ] || sleep 100"))
    until(lambda: len(user.starts()) == 2, "the second job")
    user("cancel", "1.4", "1.59")
    user("cancel", "1.2")
    user("wait", 1, status=1)
    assert set(ids(60)) - set(user.starts()) == {"1.4", "1.59"}
    assert user.states().count("succeeded") == 57


def test_cancelling_a_whole_sweep(anywhere):
    anywhere("submit", "--each", "n=1..500", "--", *anywhere.counted("sleep 100"))
    until(anywhere.starts, "the first job")
    anywhere("cancel", 1)
    assert set(anywhere.states()) == {"cancelled"}
    assert len(anywhere.starts()) <= 4


def test_a_lane_hands_back_what_it_has_no_time_for(user):
    user.configure("local", cpus=1)
    user.write("job.xrsl", f'&(executable=/bin/sh)(arguments=-c "{user.counted()[2]}")(starttime="2035-01-01 00:00")')
    user("submit", "--each", "n=1..40", "--time", "1m", "job.xrsl")
    [settings] = user.home.rglob("parcel.sh")
    settings.write_text(settings.read_text().replace("jf_budget_s=0", "jf_budget_s=61"))
    for ran in (1, 2, 3):
        subprocess.run(["sh", settings.with_name("runner.sh"), settings.parent], check=True)
        assert user.starts() == ids(ran)
    assert user.states()[:4] == ["succeeded"] * 3 + ["queued"]


def test_jobs_that_prove_short_are_packed_after_all(user, bed):
    user.add(bed, "north", queues=["main"])
    user("run", "--name", "short", "--each", "n=1..400", "--time", "20m", "--", *user.counted())
    assert user.starts() == ids(400)
    assert batch_jobs(bed.clusters["north"], "short") < 200


def test_when_the_first_jobs_all_fail_the_rest_are_held(user):
    mended = user.folder / "mended"
    done = user("run", "--each", "n=1..2000", "--", *user.counted(f"cat {mended}"), status=1)
    assert "For example: cat: " in done.stderr
    assert "held, because the first ones all failed" in done.stderr
    assert len(user.starts()) < 500
    mended.touch()
    user("retry", 1)
    user("wait", 1)


def test_so_they_are_when_the_first_all_time_out(user):
    user.configure("local", cpus=30)
    user("run", "--each", "n=1..300", "--time", "1s", "--", "sleep", 100, status=1)
    assert user.states().count("held") > 100


def test_keep_going_runs_them_regardless(user):
    user("run", "--each", "n=1..200", "--", "false", status=1)
    assert "held" in user.states()
    user("wait", "--keep-going", 1, status=1)
    assert set(user.states()) == {"failed"}


def test_a_cluster_that_fails_every_job_stops_getting_them(user, bed):
    user.add(bed, "north", queues=["main"])
    user.add(bed, "south")
    done = user(
        "run", "--each", "n=1..600", "--retries", 1, "--", *user.counted("[ $SLURM_CLUSTER_NAME = north ]"), status=None
    )
    assert "fails on south, so the rest go elsewhere" in done.stderr
    assert len(user.starts()) < 700
    assert user.states().count("succeeded") > 550
    user("retry", 1)
    user("wait", 1)


def test_a_sweep_leaves_a_cluster_whose_set_up_fails(user, bed):
    user.add(bed, "north", queues=["main"], setup="false")
    user.add(bed, "south")
    user("run", "--each", "n=1..300", "--", *user.counted())
    assert user.starts() == ids(300)


def test_retry_reruns_just_the_failed_jobs_with_a_new_time(user):
    user("run", "--each", "s=0,3", "--time", "1s", "--", *user.counted("sleep {s}"), status=1)
    user("retry", 1, "--time", "1m")
    user("wait", 1)
    assert user.starts() == ["1.1", "1.2", "1.2"]


def test_a_checkpoint_carries_a_job_past_its_time_limit_on_one_cluster(user):
    user.configure("one", system="local", workdir=str(user.workdir("one")))
    user.configure("two", system="local", workdir=str(user.workdir("two")))
    script = "pwd >> state/log; [ $(wc -l < state/log) -eq 3 ] || sleep 100; cp state/log out"
    user("run", "--time", "1s", "--checkpoint", "state", "--output", "out", "--", "sh", "-c", script)
    assert len({line.rsplit("/", 5)[0] for line in user.results()["out"].splitlines()}) == 1
    user(
        "run",
        "--time",
        "1s",
        "--checkpoint",
        "state",
        "--",
        *user.counted("test -e state/x || touch state/x; sleep 100"),
        status=1,
    )
    assert user.starts() == ["2.1", "2.1"]


def test_a_kept_output_stays_on_its_cluster_and_draws_the_next_step(user):
    user.configure("one", system="local", workdir=str(user.workdir("one")))
    user.configure("two", system="local", workdir=str(user.workdir("two")))
    make = "import os; os.mkdir('model'); open('model/w', 'w').write('weights {n}'); open('log', 'w')"
    user("run", "--cluster", "two", "--each", "n=1,2", "--keep", "model=model-{n}", "--", sys.executable, "-c", make)
    assert user.results().keys() == {"stdout", "stderr", "log"}
    user("clean", 1)
    assert user("run", "--input", "rc:model-2/w", "--", "cat", "w").stdout == "weights 2"
    assert user.json("status", 2)[0]["cluster"] == "two"
