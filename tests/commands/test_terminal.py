"""What the commands are like to use in a terminal and in a pipe."""

import json
import os
import pty
import signal
import subprocess

import pytest

from testbed.daemons import until
from tests.user import COMMANDS


def completions(user, line):
    script = f"""eval "$(jobferry completion bash)"
        COMP_WORDS=({line}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _jobferry_completion jobferry; printf '%s\\n' "${{COMPREPLY[@]}}" """
    environment = user.environment | {"PATH": f"{COMMANDS}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout.split()


def test_bash_completes_commands_ids_clusters_and_policies(user):
    user.configure("north", system="local", max_jobs=0)
    user("submit", "--each", "n=1..11", "--", "true")
    assert completions(user, "jobferry st") == ["status"]
    assert completions(user, "jobferry fetch ''") == ["1"]
    assert completions(user, "jobferry logs 1.1") == ["1.1", "1.10", "1.11"]
    assert completions(user, "jobferry submit --cluster n") == ["north"]
    assert completions(user, "jobferry clusters test ''") == ["local", "north"]
    assert completions(user, "jobferry plan --policy s") == ["soonest", "shortest-queue"]
    (user.home / "clusters.toml").write_text("[broken")
    assert completions(user, "jobferry clusters test ''") == []


def test_status_watch_prints_each_change_and_ends_with_the_jobs(user):
    gate = user.folder / "gate"
    user("submit", "--", "sh", "-c", f"until [ -e {gate} ]; do sleep 0.1; done")
    user.await_states("running")
    watcher = user.start("status", 1, "--watch", "--json")
    assert json.loads(watcher.stdout.readline())[0]["state"] == "running"
    gate.touch()
    assert [json.loads(line)[0]["state"] for line in watcher.communicate()[0].splitlines()] == ["succeeded"]


def test_ctrl_c_says_what_goes_on_and_how_to_pick_it_up(user):
    client = user.start("run", "--", "sh", "-c", "echo begun; sleep 100")
    assert client.stdout.readline() == "begun\n"
    client.send_signal(signal.SIGINT)
    said = client.communicate()[1]
    assert "The jobs go on: 1 running.\n`jobferry wait 1` follows them again" in said
    assert (client.returncode, user.states()) == (130, ["running"])


def test_wait_tells_someone_who_comes_back_how_the_latest_ended(user):
    user("run", "--", "false", status=1)
    assert "1.1 false: failed" in user("wait", status=1).stderr


def on_a_terminal(user, *arguments, **variables):
    ours, theirs = pty.openpty()
    command = [COMMANDS / "jobferry", *arguments]
    with subprocess.Popen(command, env=user.environment | variables, stdout=theirs, stderr=theirs) as client:
        os.close(theirs)
        until(lambda: client.poll() is not None, "the command")
    with open(ours, "rb", buffering=0) as screen:  # noqa: PTH123
        return screen.read(2**16).decode()


@pytest.mark.parametrize(
    ("variables", "escapes"), [({"TERM": "xterm"}, True), ({"TERM": "dumb"}, False), ({"NO_COLOR": "1"}, False)]
)
def test_only_a_willing_terminal_gets_escapes(user, variables, escapes):
    user("submit", "--each", "n=1,2", "--", "sleep", "{n}")
    shown = on_a_terminal(user, "status", "--watch", **variables) + on_a_terminal(user, "wait", **variables)
    assert "2 succeeded" in shown
    assert ("\x1b" in shown) == escapes


def test_a_pipe_gets_plain_lines_and_may_close_early(user):
    done = user("run", "--each", "n=1,2", "--", "sleep", 2)
    assert not {"\x1b", "\r"} & set(done.stdout + done.stderr)
    client = user.start("check", "--json", "--each", "n=1..50000", "--", "true")
    client.stdout.read(1)
    client.stdout.close()
    assert client.stderr.read() == ""
    client.wait()


def test_v_shows_each_remote_command_but_no_variable(user, bed):
    user.add(bed, "south", batch_env={"SITE_KEY": "site-secret"})
    user.environment["API_KEY"] = "own-secret"
    said = user("run", "-v", "--env", "API_KEY", "--", "true").stderr
    assert all(f" {command} " in said for command in ("sbatch", "squeue", "jf_unpack"))
    assert "south$ " in said
    assert "secret" not in said
