"""The values of --env appear in no message or process list, and in no file that others can read."""

import subprocess
import sys

import pytest

from testbed.daemons import until
from tests.trust.watching import SECRET


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a process change what ps shows")
def test_a_value_that_was_typed_leaves_the_process_list(user):
    script = f"echo $A $B > {user.tally}; sleep 60"
    client = user.start("run", "--env", f"A={SECRET}", f"--env=B=x={SECRET}", "--", "sh", "-c", script)
    try:
        until(user.starts, "the job")
        listed = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    finally:
        client.kill()
        client.communicate()
    assert set(user.starts()) == {SECRET, f"x={SECRET}"}
    assert "jobferry run --env A=***" in listed
    assert SECRET not in listed


def test_files_that_hold_a_value_are_their_owners_alone(user, tmp_path):
    user.home.chmod(0o755)
    user.configure("local", workdir=str(user.workdir("local")))
    user.environment["KEY"] = SECRET
    user("submit", "--env", "KEY", "--", "sleep", "60")
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert len(holders) >= 2  # The journal, and the job's spec.
    for path in holders:
        way = [step for step in (path, *path.parents) if tmp_path in step.parents]
        assert any(step.stat().st_mode & 0o077 == 0 for step in way), path


@pytest.mark.parametrize("given", ["MY-KEY={}", "={}", "KEY ={}", "KEY={}\udcff"])
def test_a_refused_flag_is_not_quoted(user, given):
    complaint = user("check", "--env", given.format(SECRET), "--", "true", status=2).stderr
    assert "--env" in complaint
    assert SECRET not in complaint


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.toml", 'command = "true"\nenv = {{KEY = ["{}"]}}'),
        ("job.toml", 'command = "true"\nenv = {{KEY = "{}\\u0000"}}'),
        ("job.toml", 'command = "true"\n[env]\nKEY = x{}'),
        ("job.toml", 'command = "true"\n[env]\nKEY = "{}' + "x" * 200_000 + '"'),
        ("job.xrsl", '&(executable=/bin/true)(environment=("KEY" "{}" "more"))'),
    ],
    ids=["list", "NUL", "unquoted", "too long", "xRSL"],
)
def test_a_refused_file_is_not_quoted(user, name, text):
    complaint = user("check", user.write(name, text.format(SECRET)), status=2).stderr
    assert name in complaint
    assert SECRET not in complaint


def test_a_signed_url_is_no_argument_of_a_process(user):
    curl = user.stand_in("curl", f'echo "$@" > {user.tally}; cat > {user.folder}/given; exit 22')
    user.environment["PATH"] = f"{curl}:{user.environment['PATH']}"
    user.write("job.toml", f'command = "true"\ninputs = ["https://localhost/data?signature={SECRET}"]')
    run = user("run", "job.toml", status=1)
    assert SECRET in (user.folder / "given").read_text()
    assert SECRET not in user.tally.read_text() + run.stderr + user("status", 1).stdout
