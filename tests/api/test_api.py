"""The Python interface, as a script or a notebook uses it."""

import asyncio
import enum
import inspect
import os
import subprocess
import sys
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import pytest

import jobferry
from jobferry.api.work import Options
from jobferry.describe.options import OPTIONS


@pytest.fixture(autouse=True)
def at_home(user, monkeypatch):
    monkeypatch.setenv("JOBFERRY_HOME", str(user.home))
    monkeypatch.chdir(user.folder)


def test_every_name_loads_and_is_explained():
    for name in jobferry.__all__:
        value = getattr(jobferry, name)
        assert name == "Policy" or inspect.getdoc(value), name
    assert {"command", *Options.__annotations__} == {*OPTIONS, "any_queue", "system"}


def test_pythons_own_values_describe_a_sweep(user):
    each = {"n": range(2), "rate": (Fraction(1, 2),), "file": [user.write("in.txt", "x")]}
    work = jobferry.job(["fit", "{n}", "{rate}", 3], each=each, time=timedelta(minutes=1.5), inputs=[Path("in.txt")])
    assert (len(work), [job.command for job in work]) == (2, [("fit", "0", "0.5", "3"), ("fit", "1", "0.5", "3")])
    assert {(job.resources.walltime_s, job.inputs[0].name) for job in work} == {(90, "in.txt")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jobferry.job("true", cpu=2), "unknown option 'cpu'; did you mean 'cpus'"),
        (lambda: jobferry.job("true", memory="lots"), "^memory: 'lots' is not a size"),
        (lambda: jobferry.job("true", each={"n": range(10**12)}), "limit"),
        (lambda: jobferry.job("true", each={"n": "1-3"}), r"write 1\.\.3"),
        (lambda: jobferry.load("absent.toml"), "no such job file"),
        (lambda: jobferry.submit("echo hello"), r"jobferry\.job\(\)"),
        (lambda: jobferry.submit(jobferry.job("true"), policy="fastest"), "unknown policy"),
        (lambda: jobferry.submit(jobferry.job("true", inputs=["absent"])), "missing"),
        (lambda: jobferry.reopen(7), "no submission 7"),
        (lambda: jobferry.reopen(7.10), "float"),
    ],
)
def test_bad_input_is_named_and_nothing_is_sent(call, message):
    with pytest.raises(jobferry.InputError, match=message):
        call()
    assert jobferry.Client().submissions() == []


def test_a_plan_tells_what_fits():
    plan = jobferry.plan([jobferry.job("true", name="small"), jobferry.job("true", name="huge", cpus=9999)])
    assert [(choice.name, choice.cluster) for choice in plan] == [("small", "local"), ("huge", None)]
    assert plan.counts() == {"local/main": 1, None: 1}
    with pytest.raises(jobferry.NoPlaceError, match="huge"):
        jobferry.submit(jobferry.job("true", name="huge", cpus=9999))


def test_results_come_as_jobs_end(user):
    user.configure("local", cpus=2)
    gate = user.folder / "gate"
    script = f"echo {{n}}; [ {{n}} = 2 ] || until [ -e {gate} ]; do sleep 0.1; done; exit $(({{n}} - 1))"
    results = jobferry.submit(jobferry.job(script, each={"n": [1, 2]})).results()
    first = next(results)
    assert (first.id, first.cause, first.exit_code, first.stdout) == ("1.2", "exit", 1, "2\n")
    gate.touch()
    [second] = results
    assert (second.succeeded, second.parameters, second.folder) == (True, {"n": "1"}, user.folder / "jobferry-out/1/1")
    assert (user.folder / "jobferry-out/1/index.csv").read_text().count("local") == 2


def test_a_later_process_reopens_retries_fetches_and_cleans(user):
    user("submit", "--", "sh", "-c", f"cat {user.folder}/word")
    submission = jobferry.reopen(1)
    assert not submission.wait()
    user.write("word", "mended")
    assert len(submission.retry(time="5m")) == 1
    assert submission.wait()
    assert [result.stdout for result in submission.fetch(to="here")] == ["mended"]
    submission.clean()
    assert jobferry.Client().submissions() == []


def test_after_a_timeout_the_jobs_go_on_until_cancelled():
    submission = jobferry.submit(jobferry.job(["sleep", 100]))
    with pytest.raises(jobferry.WaitTimeoutError):
        submission.wait(timeout=0.2)
    assert submission.cancel()
    assert (repr(submission), [result.state for result in submission.results()]) == (
        "<Submission 1: 1 cancelled>",
        ["cancelled"],
    )


def test_it_works_inside_a_running_event_loop_and_across_threads():
    async def notebook():
        submission = jobferry.submit(jobferry.job(["echo", "hello"]))
        assert await asyncio.to_thread(submission.wait)
        return [result.stdout for result in submission.results()]

    assert asyncio.run(notebook()) == ["hello\n"]


def last_by_name(candidates, random):
    return max(candidates, key=lambda candidate: candidate.target.label), "last in the alphabet"


def test_a_policy_of_ones_own_places_jobs_and_no_other_stands_in_for_it(user):
    user.configure("alpha", system="local", max_jobs=0)
    user.configure("omega", system="local", max_jobs=0)
    submission = jobferry.submit(jobferry.job("true"), policy=last_by_name)
    user.configure("alpha", system="local")
    user.configure("omega", system="local")
    [choice] = jobferry.plan(jobferry.job("true"), policy=last_by_name)
    assert (choice.cluster, choice.reason.partition(";")[0]) == ("omega", "last in the alphabet")
    assert "policy=FUNCTION" in user("wait", submission.id, status=1).stderr
    later = f"import jobferry\n{inspect.getsource(last_by_name)}\nassert jobferry.reopen(1, last_by_name).wait()"
    subprocess.run([sys.executable, "-c", later], check=True, timeout=60)
    assert [job.cluster for job in submission] == ["omega"]


@pytest.mark.parametrize("answer", ["None", "candidates[0]", "('local', 'by name')", "(first, 'remembered')"])
def test_a_policy_must_choose_among_what_it_was_given(answer):
    seen = []

    def policy(candidates, random):
        seen.append(candidates[0])
        return eval(answer, {"candidates": candidates, "first": seen[0]})

    with pytest.raises(jobferry.InputError, match="one of the candidates"):
        jobferry.submit([jobferry.job("true", time=1), jobferry.job("true", time=30)], policy)
    assert jobferry.Client().submissions() == []


def test_another_runs_files_are_never_taken_for_the_results(user):
    user.write("jobferry-out/1/1/stdout", "old")
    submission = jobferry.submit(jobferry.job("echo new"))
    [result] = submission.results()
    for name in ("stdout", "folder"):
        with pytest.raises(jobferry.JobferryError, match="another run's file"):
            getattr(result, name)
    assert submission.fetch("elsewhere")[0].stdout == "new\n"


def test_a_job_that_is_retried_in_the_loop_comes_again(user):
    outcomes = []
    for result in jobferry.submit(jobferry.job(f"cat {user.folder}/word")).results(timeout=timedelta(minutes=1)):
        outcomes.append((result.state, result.stdout))
        if not result.succeeded:
            user.write("word", "mended")
            jobferry.reopen(result.id).retry()
    assert outcomes == [("failed", ""), ("succeeded", "mended")]


def test_values_are_what_they_hold_not_what_they_print(user):
    class Kind(str, enum.Enum):  # noqa: UP042
        FAST = "fast"

    user.write("data/a", "")
    [job] = jobferry.job(["echo", Kind.FAST, *os.scandir("data")])
    assert job.command == ("echo", "fast", "data/a")
