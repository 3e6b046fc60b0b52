"""Control characters from a cluster do not reach the terminal in tables and messages."""

import json
import unicodedata
from unittest import mock

import pytest

from jobferry.cli.output import is_screen
from tests.recordings.replay import Replay

# A new window title, the one-byte form of ESC [, a return, and right-to-left text. click strips only colours.
STEERING = "\x1b]0;title\x07\x9b2J\x7f\u202e"
IN_SH = "".join(f"\\{byte:03o}" for byte in STEERING.encode())


def shown(user, *arguments, program="jobferry"):
    """Checks that the text arrived, and is harmless."""
    run = user(*arguments, status=None, program=program)
    text = run.stdout + run.stderr
    assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} <= {"\n"}, arguments
    return text


def test_what_a_failed_job_said_and_made(user):
    script = f'x=$(printf \'{IN_SH}\'); echo "said$x" >&2; mkdir d; ln -s d "link$x"; echo >"file$x"; exit 1'
    user("submit", "--name", f"name{STEERING}", "--each", "n=1,2", "--", "sh", "-c", script)
    assert "said\\x1b]0;title" in shown(user, "wait", 1)
    assert "name\\x1b" in shown(user, "status")
    assert "name\\x1b" in shown(user, "status", 1)
    user.write(f"jobferry-out/1/1/file{STEERING}", "mine")
    fetched = shown(user, "fetch", 1)
    assert "link\\x1b" in fetched
    assert "file\\x1b" in fetched
    assert json.loads(shown(user, "logs", "--json", 1))[0]["stderr"] == f"said{STEERING}\n"
    assert json.loads(shown(user, "status", "--json", 1))[0]["name"].startswith(f"name{STEERING}")


def test_a_refusal(user, bed):
    user.add(bed, "north", bin_path=user.stand_in("sbatch", f"printf 'refused{IN_SH}\\n' >&2; exit 1"))
    request = '&(executable="/bin/true")'
    for arguments in (("-v", "submit", "--", "true"), ("status", 1), ("retry", 1), ("clusters", "test")):
        assert "refused\\x1b" in shown(user, *arguments), arguments
    assert "refused\\x1b" in shown(user, "-e", request, program="ngsub")


@pytest.mark.parametrize("fault", ["complaint", "queue"])
def test_a_survey(user, tmp_path, fault):
    pbs = Replay("torque")
    pbs.edit("qstat -Q -f", "Queue: short", f"Queue: odd{STEERING}")
    bin_path = pbs.install(tmp_path / "bin")
    if fault == "complaint":
        user.stand_in("qstat", f"printf 'odd{IN_SH}\\n' >&2; exit 1")
    user.configure("north", system="pbs", bin_path=str(bin_path))
    for arguments in (("clusters",), ("clusters", "--json"), ("plan", "--explain", "--", "true")):
        assert "odd\\" in shown(user, *arguments), arguments
    assert "odd\\" in shown(user, "-cluster-batch-system-bin-path", bin_path, program="glue-ce")


def test_bytes_that_are_not_utf8(user, tmp_path):
    bin_path = Replay("torque").install(tmp_path / "bin")
    for answer in bin_path.glob("*.out"):
        answer.write_bytes(answer.read_bytes().replace(b"Queue: short", b"Queue: caf\xe9"))
    user.configure("north", system="pbs", bin_path=str(bin_path), poll_interval="1m")
    assert "north/caf" in shown(user, "plan", "--explain", "--", "true")


@pytest.mark.parametrize(("variable", "value"), [("NO_COLOR", "1"), ("TERM", "dumb")])
def test_a_terminal_may_ask_for_no_escapes(monkeypatch, variable, value):
    terminal = mock.Mock(isatty=lambda: True)
    monkeypatch.setattr("os.environ", {"TERM": "xterm"})
    assert is_screen(terminal)
    monkeypatch.setattr("os.environ", {"TERM": "xterm", variable: value})
    assert not is_screen(terminal)
