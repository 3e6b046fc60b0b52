import gzip
import json
import sys
from random import Random

import pytest
from click.testing import CliRunner

from jobferry.cli.main import main
from jobferry.model.errors import InputError
from jobferry.simulate.replay import Arrival, Replay, Workload
from jobferry.simulate.simulation import ALL_POLICIES, simulate
from jobferry.simulate.traces import TraceJob, read_trace
from tests.prerequisites import corpus_files


def line(submit_s, run_s, cpus, limit_s, user=1):
    return f"1 {submit_s} -1 {run_s} {cpus} -1 -1 {cpus} {limit_s} -1 1 {user} 1 -1 -1 -1 -1 -1\n"


@pytest.fixture
def trace(tmp_path):
    """Six days of a cluster that is busy three quarters of the time."""
    random, path = Random(1), tmp_path / "trace.swf"
    jobs = [(random.randrange(6 * 86400), random.randint(60, 7200), 2 ** random.randint(0, 4)) for _ in range(280)]
    path.write_text("; MaxProcs: 16\n" + "".join(line(*job, 2 * job[1]) for job in sorted(jobs)))
    return path


def arrival(submit_s, run_s, cpus, limit_s=None, home=0, brokered=False, user="a"):
    return Arrival(TraceJob(submit_s, run_s, cpus, limit_s or run_s, user), home, brokered)


def replay(arrivals, policy="home", scheduler="easy", sizes=(4,), stale_s=120):
    return Replay(Workload(sizes, arrivals), policy, scheduler, stale_s, 1).run()


@pytest.mark.parametrize(("scheduler", "limit_s", "wait_s"), [("easy", 98, 0), ("easy", 99, 198), ("fcfs", 10, 198)])
def test_backfilling_goes_by_limits(scheduler, limit_s, wait_s):
    arrivals = [arrival(0, 100, 2), arrival(1, 100, 4), arrival(2, 10, 2, limit_s, brokered=True)]
    assert replay(arrivals, scheduler=scheduler).waits_s == [wait_s]


@pytest.mark.parametrize(("scheduler", "wait_s"), [("easy", 198), ("fairshare", 98)])
def test_fairshare_puts_a_new_user_first(scheduler, wait_s):
    arrivals = [arrival(0, 100, 4), arrival(1, 100, 4), arrival(2, 100, 4, brokered=True, user="b")]
    assert replay(arrivals, scheduler=scheduler).waits_s == [wait_s]


@pytest.mark.parametrize(
    ("policy", "wait_s", "submissions"), [("home", 4870, 1), ("soonest", 470, 2), ("race", 370, 2)]
)
def test_the_broker_is_misled_by_a_limit_and_moves_at_the_next_picture(policy, wait_s, submissions):
    arrivals = [arrival(0, 5000, 4), arrival(0, 500, 4, limit_s=90_000, home=1), arrival(130, 10, 4, brokered=True)]
    done = replay(arrivals, policy, sizes=(4, 4))
    assert (done.waits_s, done.submissions) == ([wait_s], submissions)


@pytest.mark.parametrize(("stale_s", "free_cpus"), [(120, 4), (30, 1), (0, 1)])
def test_a_picture_is_as_old_as_asked(stale_s, free_cpus):
    seen = []

    def look(candidates, random):
        seen.append(candidates[0].free_cpus)
        return candidates[0], ""

    replay([arrival(130, 500, 3), arrival(170, 10, 1, brokered=True)], look, stale_s=stale_s)
    assert seen == [free_cpus]


@pytest.mark.parametrize("scheduler", ["easy", "fcfs", "fairshare"])
def test_every_job_runs_once_and_soonest_beats_chance(trace, scheduler):
    def first(candidates, random):
        return candidates[0], "first"

    windows = [f"{trace}@{day}" for day in (0, 2, 4)]
    outcomes = simulate(windows, [*ALL_POLICIES, first], days=2, share=1, scheduler=scheduler)
    assert {outcome.jobs for outcome in outcomes.values()} == {280}
    assert 2 * outcomes["soonest"].mean_wait_s < outcomes["random"].mean_wait_s < outcomes["first"].mean_wait_s


def test_a_policy_must_choose_among_this_jobs_candidates(trace):
    kept = []

    def stale(candidates, random):
        kept.append(candidates[0])
        return kept[0], "as before"

    for policy in (stale, lambda candidates, random: candidates[0]):
        with pytest.raises(InputError, match="must return one of the candidates"):
            simulate([trace, trace], [policy])


def test_a_trace_reads_the_same_however_it_was_saved(trace, tmp_path):
    other = tmp_path / "other"
    other.write_bytes(gzip.compress(b"\xef\xbb\xbf; caf\xe9\r\n" + trace.read_bytes().replace(b"\n", b" x\r\n\r\n")))
    assert read_trace(other) == read_trace(trace)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"; x\n1 2 3\n", ":2: a job has 18 fields"),
        (line(0, "soon", 1, 1).encode(), ":1: field 4, 'soon', is not a number"),
        (line(0, "nan", 1, 1).encode(), ":1: run time cannot be nan"),
        (line(-1, 1, 1, 1).encode(), ":1: the job has no submit time"),
        (line(0, 1, 1, 1).encode("utf-16"), ":1: holds a NUL"),
        (gzip.compress(line(0, 1, 1, 1).encode())[:-9], "gzip data is damaged"),
        (line(0, -1, 1, 1).encode(), "holds no job that ran"),
        (line(0, 1, 1, 1).encode(), "give the cluster's size with --cpus"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_trace_is_refused(tmp_path, text, complaint):
    (path := tmp_path / "bad").write_bytes(text)
    with pytest.raises(InputError, match=complaint):
        simulate([path])


@pytest.mark.parametrize("path", corpus_files("traces/*.swf.gz"))
def test_public_traces_are_read(path):
    jobs = read_trace(path).jobs
    assert len(jobs) > 3000
    assert all(0 < job.run_s <= (job.limit_s or job.run_s) for job in jobs)


def command(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def test_the_command_prints_a_table_or_json_and_draws(trace, tmp_path):
    table = command(trace, f"{trace}@3", "--days", 3, "--plot", tmp_path / "waits.png")
    assert [row.split()[0] for row in table.stdout.splitlines()] == ["POLICY", *ALL_POLICIES]
    assert (tmp_path / "waits.png").read_bytes().startswith(b"\x89PNG")
    narrow = command(trace, trace, "--policy", "race", "--cpus", 8, "--json")
    assert json.loads(narrow.stdout)["race"]["submissions_per_job"] == 2
    assert "jobs wider than its 8 CPUs" in narrow.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--policy", "sonest"], "did you mean 'soonest'?"),
        (["--share", "nan"], "share must be above 0"),
        (["--days", "0"], "days must be a number above 0"),
        (["--cpus", 1, "--cpus", 2], "2 sizes for 1 trace"),
        (["--plot", "waits.doc"], "must end in one of"),
        (["--plot", "waits.png"], "pip install '.[plot]'"),
    ],
)
def test_bad_flags_are_explained(trace, flags, complaint, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = command(trace, *flags)
    assert done.exit_code
    assert complaint in done.stderr
