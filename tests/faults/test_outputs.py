"""Success is real, and results are neither stale nor lost, whatever a job or a site's purge does to the folders."""

import json
import os
import subprocess

import pytest

from jobferry.model.patterns import as_ere, covers
from testbed.daemons import until
from tests.prerequisites import need_programs
from tests.user import is_alive


def outcome(user, submission=1):
    [job] = user.json("wait", submission, status=None)
    return job["cause"] or job["state"]


def purge_empty_folders(user):
    subprocess.run(["find", user.home / "work", "-depth", "-type", "d", "-empty", "-delete"], check=True)


def test_a_sweeps_values_reach_a_shell_behind_a_wrapper_that_drops_variables(user):
    user("run", "--each", "n=it's $HOME,8", "--", "env", "-i", "/bin/sh", "-c", "echo n={n}")
    assert user.results(1, 1)["stdout"] == "n=it's $HOME\n"


@pytest.mark.parametrize(
    ("way", "output"),
    [("--input=.", "out/model"), ("--input=.", "out"), ("--input=out", "**/model"), ("--chdir=.", "out/*")],
)
def test_files_from_before_the_job_do_not_count_as_made(user, way, output):
    user.write("out/model", "old")
    user("submit", way, "--output", output, "--", "sh", "-c", "chmod -R g+w out; touch out/tmp; rm out/tmp")
    assert outcome(user) == "missing-output"
    user("run", way, "--output", output, "--", "sh", "-c", "echo new >out/model")
    user("run", way, "--output", output, "--", "sh", "-c", "echo older >x; touch -t 200101010000 x; mv x out/model")


def test_an_input_does_not_satisfy_a_pattern_unless_it_is_named_as_an_output(user):
    user.write("a.dat", "old")
    assert "there before" in user("run", "--input", "a.dat", "--output", "*.dat", "--", "true", status=1).stderr
    user("run", "--input", "a.dat", "--output", "a.dat", "--", "true")


@pytest.mark.parametrize("name", ["data", "data/large"])
def test_no_job_succeeds_on_an_input_that_a_sibling_changed(user, name):
    user.configure("local", cpus=2)
    user.write("data/large", "L" * 2**20)
    started, written = user.folder / "started", user.folder / "written"
    reader = f"touch {started}; until [ -e {written} ]; do sleep 0.05; done; tail -c 1 data/large"
    writer = (
        f"until [ -e {started} ]; do sleep 0.05; done; chmod u+w data/large; printf X >>data/large; touch {written}"
    )
    user("submit", "--input", name, "--", "sh", "-c", reader)
    user("run", "--input", name, "--", "sh", "-c", writer, status=1)
    assert outcome(user) == "missing-output"


@pytest.fixture
def modest(user):
    """A user whom the modes of files bind."""
    if os.geteuid() == 0:
        need_programs("setpriv")
        overrides = "-dac_override,-dac_read_search"
        user.prefix = ["setpriv", f"--bounding-set={overrides}", f"--inh-caps={overrides}"]
    return user


@pytest.mark.parametrize(
    "flags",
    [
        "--input data --output data/large",
        "--input data --output data",
        "--input . --output **/l*",
        "--input data --input data/large --output data/large",
    ],
)
def test_a_large_input_that_is_an_output_too_may_be_changed(modest, flags):
    modest.write("data/large", "L" * 2**20)
    modest("run", *flags.split(), "--", "sh", "-c", "printf X >>data/large")
    assert modest.results()["data/large"].endswith("LX")


def test_an_input_that_became_a_link_is_fetched(user):
    user.write("data/latest", "old")
    user.write("data/small", "old")
    for name in ("large", "data/unchanged", "unchanged"):
        user.write(name, "L" * 2**20)
    script = "echo new >data/2; ln -sf 2 data/latest; sleep 0.05; mv large data/small"
    user("run", "--input", "data", "--input", "large", "--input", "unchanged", "--", "sh", "-c", script)
    found = {name: text[:3] for name, text in user.results().items() if text}
    assert found == {"data/2": "new", "data/latest": "new", "data/small": "LLL"}


def test_a_folder_that_cannot_be_read_keeps_back_nothing_else(modest):
    modest("submit", "--each", "n=1..3", "--", "sh", "-c", "echo {n}; [ {n} != 2 ] || mkdir -m 000 shut")
    modest("wait", 1)
    assert [bool(job["problem"]) for job in json.loads(modest("fetch", 1, "--json", status=1).stdout)] == [0, 1, 0]
    assert [modest.results(1, n)["stdout"] for n in (1, 2, 3)] == ["1\n", "2\n", "3\n"]


@pytest.mark.parametrize("pattern", ["**/m.json", "**/a*.txt", "a/**", "**/[!x]?.txt", "**/(x)+{1}|$.txt", "**/b/**/c"])
def test_the_runner_and_fetch_agree_on_a_pattern(pattern):
    names = ["m.json", "best_m.json", "mxjson", "a/m.json", "a/b.txt", "b/a1.txt", "x1.txt", "(x)+{1}|$.txt", "a/b/x/c"]
    for name in names:
        parts = name.split("/")
        listing = "".join(f"./{'/'.join(parts[: end + 1])}\n" for end in range(len(parts)))
        found = subprocess.run(["grep", "-qE", "-e", as_ere(pattern)], input=listing, text=True).returncode
        assert found == (not covers(pattern, name)), name


def test_a_near_miss_of_a_pattern_is_no_success(user):
    user("submit", "--output", "**/model.json", "--", "touch", "best_model.json")
    assert outcome(user) == "missing-output"


def test_an_output_is_not_moved_to_be_kept_while_another_is_missing(user):
    user("run", "--keep", "model=m", "--output", "log", "--", "sh", "-c", "echo x >model", status=1)
    assert user.results()["model"] == "x\n"


def test_a_purge_of_empty_folders_loses_no_finished_job(user):
    user("submit", "--output", "out", "--", "sh", "-c", "echo x >out")
    until(lambda: any("finished" in path.read_text() for path in user.home.glob("work/*/*/claims/*")), "its end")
    purge_empty_folders(user)
    assert outcome(user) == "succeeded"


def test_nor_does_it_keep_waiting_jobs_from_running_or_being_cancelled(user):
    user.configure("local", cpus=1)
    user("submit", "--", "sleep", 100)
    user("submit", "--each", "n=1,2", "--", *user.counted())
    purge_empty_folders(user)
    user("cancel", "2.1")
    user("cancel", 1)
    user("wait", "2.2")
    assert user.starts() == ["2.2"]


def test_a_folder_that_got_only_some_files_gets_the_rest(user):
    user("run", "--", "touch", "made")
    user("fetch", 1, "--only", "stdout", "--to", "second")
    user("fetch", 1, "--to", "second")
    assert (user.folder / "second/1/1/made").exists()


def test_a_pattern_whose_files_were_purged_is_reported(user):
    user("submit", "--output", "*.dat", "--", "touch", "a.dat")
    user("wait", 1)
    next(user.home.rglob("a.dat")).unlink()
    assert "*.dat is no longer on local" in user("fetch", 1, status=1).stderr


def test_cancelling_a_packed_job_stops_what_it_left_in_the_background(user):
    child = user.folder / "child"
    script = f"[ {{n}} != 1 ] || (sleep 100 & echo $! >{child}); sleep 100"
    user("submit", "--each", "n=1..40", "--", "sh", "-c", script)
    until(lambda: child.exists() and child.read_text(), "the child")
    user("cancel", "1.1")
    assert not is_alive(int(child.read_text()))


def test_jobs_may_chmod_a_large_program_in_an_input_folder(user):
    user.write("bin/program", "x" * 2**21)
    user("run", "--each", "n=1..8", "--input", "bin", "--", "chmod", "+x", "bin/program")
    assert {job["attempts"] for job in user.json("status", 1)} == {1}
