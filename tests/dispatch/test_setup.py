"""Which failures of a cluster's set-up keep a job from starting, and what is said of them."""

import subprocess

import pytest

from jobferry.sites.settings import ClusterSettings
from jobferry.sites.spec import setup_script

FILES = {
    "guarded": "false\nB=1\n[ -f /none ] && . /none\n",
    "nested": ". ./guarded\n",
    "broken": "[ -f /none ] && true\nsh -c 'exit 3'\n",
    "checking": "[ -f /none ]\n",
}


def set_up(folder, text, shell="bash"):
    script = setup_script(ClusterSettings(name="north", system="slurm", setup=text), [])
    for name, content in {**FILES, "setup.sh": script}.items():
        (folder / name).write_text(content)
    return subprocess.run([shell, "-c", ". ./setup.sh && echo ran $A"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    "text",
    [
        "source ./guarded\nA=$B",
        "A=1; . ./nested",
        "A=1\n[ -f /none ] && A=2",
        "A=1; [[ -f /none ]] && A=2 # Optional.",
        "A=1; test -f /none && A=2",
        ". ./broken || true; A=1",
        "set -u; : 1; A=$_",
        "module() { false; A=$(false; echo 1); }; module",
    ],
)
def test_harmless(tmp_path, text):
    done = set_up(tmp_path, text)
    assert (done.stdout, done.stderr) == ("ran 1\n", "")


@pytest.mark.parametrize(
    ("text", "command", "status"),
    [
        ("false\nA=1", "false", 1),
        (". ./broken\nA=1", ". ./broken", 3),
        (". ./checking\nA=1", ". ./checking", 1),
        (". ./guarded\nfalse\nA=1", "false", 1),
        ("[ -f /none ]\nA=1", "[ -f /none ]", 1),
        (". ./guarded\n(exit 1)\nA=1", "( exit 1 )", 1),
        ("[ -d / ] && false", "false", 1),
        ("cd /none && A=1", "cd /none", 1),
        ("check() { [ -f /none ]; }; check; A=1", "check", 1),
        ("module() { return 2; }; module load gcc; A=1", "module load gcc", 2),
    ],
)
def test_a_failure_is_named(tmp_path, text, command, status):
    done = set_up(tmp_path, text)
    assert not done.stdout
    assert f"'{command}' ended with status {status}; if that is harmless, write '|| true' after it" in done.stderr


@pytest.mark.parametrize("text", [". ./guarded\n(exit 4) && A=1", "if then"])
def test_a_false_test_excuses_nothing_after_it(tmp_path, text):
    assert not set_up(tmp_path, text).stdout


def test_any_sh_checks_the_last_command(tmp_path):
    assert set_up(tmp_path, "A=1", "sh").stdout == "ran 1\n"
    assert "status 1" in set_up(tmp_path, "false", "sh").stderr
