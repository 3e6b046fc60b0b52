"""What holds on every kind of cluster."""

import json
import platform
import sys

from testbed.daemons import until
from tests.user import is_alive

AWKWARD = [
    "two words",
    'it\'s "so"',
    "$(touch pwned) `touch pwned` $HOME",
    "line\nbreak",
    "é ü 日本",
    "-n",
    "",
    "*",
    "a\\b",
]


def test_output_and_exit_code_are_passed_on(anywhere):
    done = anywhere("run", "--", "sh", "-c", "echo out; echo err >&2; exit 7", status=7)
    assert done.stdout == "out\n"
    assert "err\n" in done.stderr
    [job] = anywhere.json("status", 1)
    assert (job["state"], job["cause"], job["exit_code"]) == ("failed", "exit", 7)
    assert anywhere.results() == {"stdout": "out\n", "stderr": "err\n"}


def test_text_arrives_unchanged(anywhere):
    names = [name for name in AWKWARD if name]
    for name in names:
        anywhere.write(f"in {name}/{name}", name)
    program = (
        "import json, os, shutil, sys; print(json.dumps([sys.argv[1:], os.environ['TEXT']]));"
        "[shutil.copy(f'in {name}/{name}', name) for name in sys.argv[1:] if name]"
    )
    flags = [flag for name in names for flag in (f"--input=in {name}", f"--output={name}")]
    text = " ".join(AWKWARD)
    done = anywhere(
        "run", *flags, "--name", text, "--env", f"TEXT={text}", "--", sys.executable, "-c", program, *AWKWARD
    )
    assert json.loads(done.stdout) == [AWKWARD, text]
    assert anywhere.results().items() >= {name: name for name in names}.items()
    assert anywhere.json("status", 1)[0]["name"] == text
    assert not list(anywhere.folder.parent.rglob("pwned"))


def test_every_job_is_told_its_share_of_the_cluster(anywhere):
    script = 'echo $JOBFERRY_INDEX $JOBFERRY_CPUS $OMP_NUM_THREADS $JOBFERRY_NODES; cat "$JOBFERRY_HOSTFILE"'
    nodes = len(anywhere.json("clusters")[0]["nodes"])
    anywhere.write("single.toml", f"command = {json.dumps(script)}")
    anywhere.write("wide.toml", f"cpus = 2\ntasks = 2\nnodes = {nodes}\ncommand = {json.dumps(script)}")
    anywhere("run", "single.toml", "wide.toml")
    assert anywhere.results(1, 1)["stdout"] == f"1 1 1 1\n{platform.node()}\n"
    figures, *hosts = anywhere.results(1, 2)["stdout"].splitlines()
    assert (figures, len(hosts), len(set(hosts))) == (f"2 2 1 {nodes}", 2, nodes)


def test_with_no_outputs_declared_all_that_the_job_made_comes_back(anywhere):
    for name in ("kept", "changed", "replaced"):
        anywhere.write(f"data/{name}", "old")
    script = "echo new > data/changed; mkdir -p a/b; : > a/b/c; touch -t 200101010000 y; mv y data/replaced"
    anywhere("run", "--input", "data", "--", "sh", "-c", script)
    assert anywhere.results().keys() == {"stdout", "stderr", "data/changed", "data/replaced", "a/b/c"}


def test_success_needs_the_declared_outputs(anywhere):
    done = anywhere("run", "--output", "model", "--output", "*.log", "--", "touch", "a.log", "other", status=1)
    assert "did not make its output model" in done.stderr
    assert anywhere.json("status", 1)[0]["cause"] == "missing-output"
    assert anywhere.results().keys() == {"stdout", "stderr", "a.log"}


def test_a_job_stopped_at_its_time_limit_fails_even_if_it_exits_with_0(anywhere):
    anywhere("run", "--time", "1s", "--", "sh", "-c", "trap 'exit 0' TERM; echo begun; sleep 100 & wait", status=1)
    assert anywhere.json("status", 1)[0]["cause"] == "timeout"
    assert anywhere.results()["stdout"] == "begun\n"


def test_cancel_stops_running_and_waiting_jobs(anywhere):
    [cluster] = anywhere.json("clusters")
    everything = f"cpus = {cluster['queues'][0]['cpus']}\nnodes = {len(cluster['nodes'])}"
    anywhere.write("job.toml", f"{everything}\ncommand = {json.dumps(anywhere.counted('echo begun; sleep 100'))}")
    anywhere("submit", "job.toml", "job.toml", "job.toml")
    anywhere.await_states("running", "queued", "queued")
    anywhere("cancel", "1.2")
    assert anywhere.states() == ["running", "cancelled", "queued"]
    assert anywhere("logs", "1.1").stdout == "begun\n"
    anywhere("cancel", "1.1")
    anywhere.await_states("cancelled", "cancelled", "running")
    anywhere("cancel", 1)
    assert anywhere.starts() == ["1.1", "1.3"]


def test_cancel_stops_a_program_with_a_process_group_of_its_own(anywhere):
    anywhere("submit", "--", "timeout", 100, "sh", "-c", "echo $$; exec sleep 100")
    until(lambda: anywhere("logs", 1).stdout, "the job")
    anywhere("cancel", 1)
    until(lambda: not is_alive(int(anywhere("logs", 1).stdout)), "its end", 5)


def test_retries_and_retry_use_the_frozen_input(anywhere):
    anywhere.write("input", "first")
    command = anywhere.counted(f"cat input; test $(wc -l < {anywhere.tally}) -ge 3")
    anywhere("submit", "--retries", 1, "--input", "input", "--", *command)
    anywhere.write("input", "second")
    anywhere("wait", 1, status=1)
    assert anywhere.starts() == ["1.1"] * 2
    anywhere("retry", 1)
    anywhere("wait", 1)
    assert anywhere("logs", 1).stdout == "first"


def test_chdir_runs_in_place_and_clean_leaves_the_folder(anywhere):
    place = anywhere.write("my place/notes", "mine").parent
    if anywhere.json("clusters")[0]["flavour"] == "file-transfer":
        assert f"cannot run in {place}" in anywhere("run", "--chdir", place, "--", "true", status=None).stderr
        return
    anywhere("run", "--chdir", place, "--output", "copy", "--", "cp", "notes", "copy")
    anywhere("clean", 1)
    assert anywhere.results().keys() == {"stdout", "stderr", "copy"}
    assert {path.name for path in place.iterdir()} == {"notes", "copy"}
    assert "there is no folder" in anywhere("run", "--chdir", place / "gone", "--", "true", status=2).stderr
