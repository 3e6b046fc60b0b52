"""A cluster that hangs delays the news of no other. Its timeout here is longer than any command may take."""

import shutil
import signal
import threading

import pytest

from jobferry.dispatch.following import errands
from jobferry.model.errors import ClusterError
from testbed.daemons import until
from tests.user import is_alive


def test_status_and_wait_go_on_without_a_silent_cluster(user):
    hung = user.folder / "hung"
    user.configure("north", system="local", cpus=1)
    user.configure("south", system="local", cpus=1, workdir=str(user.workdir("south")))
    user("submit", "--cluster", "south", "--", "sleep", 100)
    user("submit", "--cluster", "north", "--", "true")
    # It fails once, and is sent again after a survey of both clusters.
    user("submit", "--retries", 1, "--", *user.counted(f"[ $(wc -l <{user.tally}) -gt 1 ]"))
    hanging = user.stand_in("find", f'echo $$ >>{hung}; sleep 600; exec {shutil.which("find")} "$@"')
    user.configure("south", system="local", cpus=1, workdir=str(user.workdir("south")), bin_path=hanging, timeout=600)

    assert [job["stale"] for job in user.json("status", 1, 2)] == [True, False]
    waiting = user.start("wait", 1, 3)
    try:
        until(lambda: user.starts() == ["3.1", "3.1"], "the second attempt")
    finally:
        waiting.send_signal(signal.SIGINT)
    assert "south is left out: no answer yet" in waiting.communicate()[1]
    until(lambda: not any(map(is_alive, hung.read_text().split())), "the abandoned questions to be stopped")


def test_a_late_survey_is_dropped_and_not_asked_twice_at_once(monkeypatch):
    monkeypatch.setattr(errands, "_PATIENCE_S", 0.2)
    hurry, gate, asked = errands.Hurry(), threading.Event(), []

    def ask():
        asked.append(gate.wait())
        return len(asked)

    def answer():
        try:
            return hurry("north", ask)
        except ClusterError:
            return None

    with pytest.raises(ClusterError, match="no answer yet"):
        hurry("north", ask)
    assert (answer(), hurry("south", lambda: "quick")) == (None, "quick")
    gate.set()
    answers = []
    until(lambda: answers.append(answer()) or answers[-1], "an answer")
    assert answers[-1] == 2
