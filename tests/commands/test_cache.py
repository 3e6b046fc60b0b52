"""The cache of inputs on a cluster."""

import hashlib
import json
import os
import random
import shutil
import subprocess

import pytest

from jobferry.dispatch.inputs.freezing import freeze, open_frozen
from jobferry.journal.contents import Contents
from jobferry.model.job import Input, Job

LARGE = 2**20
SUMS = "find data -type f -exec cksum {} + -o -print | LC_ALL=C sort | cksum"
TAR = shutil.which("tar")


def sent(user, *arguments):
    answer = user.json("submit", *arguments)
    user("wait", answer["id"])
    return sum(answer["sent_bytes"].values())


def entries(user):
    return [path for path in user.home.glob("work/cache-*/**/*") if len(path.name) > 60]


def test_only_new_content_is_sent(anywhere):
    anywhere.write("data/large", "L" * LARGE)
    anywhere.write("data/sub/small", "s" * 10)
    anywhere.write("copy", "L" * LARGE)
    linked = "test -L data/large && test -L copy && ls -lL copy | grep -q '^-r--'"
    check = f"{linked} && ! test -L data/sub/small && cat data/sub/small"
    job = ("--input", "data", "--input", "copy", "--", "sh", "-c", check)
    assert sent(anywhere, *job) == LARGE + 10
    assert sent(anywhere, *job) == 0
    anywhere.write("data/sub/small", "changed")
    assert sent(anywhere, *job) == 7
    assert anywhere("logs", 3).stdout == "changed"


def tamper(entry):
    before = entry.stat()
    entry.chmod(0o600)
    entry.write_text("X" * before.st_size)
    os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [tamper, os.unlink])
def test_an_entry_that_was_changed_or_purged_is_sent_again(user, damage):
    user.write("large", "L" * LARGE)
    job = ("--input", "large", "--", "grep", "-q", "L", "large")
    sent(user, *job)
    damage(*entries(user))
    assert sent(user, *job) == LARGE


@pytest.mark.parametrize("name", ["data", "data/small"])
def test_also_while_the_job_waits(user, name):
    user.configure("local", cpus=1)
    user.write("data/small", "right")
    user("submit", "--", "sleep", 100)
    user("submit", "--input", name, "--", "cat", "data/small")
    entries(user)[0].write_text("wrong")
    user("cancel", 1)
    user("wait", 2)
    assert user("logs", 2).stdout == "right"


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_upload_resumes(user, damaged):
    content = random.Random(1).randbytes(20 * 2**20)
    (user.folder / "large").write_bytes(content)
    cut = f'head -c 15000000 | {TAR} "$@"; kill -KILL 0'
    user.configure("local", bin_path=user.stand_in("tar", cut))
    user("submit", "--input", "large", "--", "true")
    user("cancel", 1)
    arrived = entries(user)[0].stat().st_size
    assert 14_000_000 < arrived < 15_000_000
    if damaged:
        tamper(entries(user)[0])
    user.configure("local")
    rest = len(content) - arrived
    assert sent(user, "--input", "large", "--", "sha256sum", "large") == rest + damaged * len(content)
    assert user("logs", 2).stdout.startswith(hashlib.sha256(content).hexdigest())


def test_the_files_that_arrived_before_a_break_are_not_sent_again(user):
    for name in "abcd":
        user.write(f"data/{name}", name * 100_000)
    user.configure("local", bin_path=user.stand_in("tar", f'head -c 203000 | {TAR} "$@"; kill -KILL 0'))
    user("submit", "--input", "data", "--", "true")
    user("cancel", 1)
    user.configure("local")
    assert 200_000 <= sent(user, "--input", "data", "--", "sh", "-c", "cat data/? | tr -s a-d") < 210_000
    assert user("logs", 2).stdout == "abcd"


def crowd(user):
    """A folder with enough small files for bundles, some of them awkward."""
    names = [f"{number % 7}/{number}" for number in range(1200)] + ["long/" * 30 + "name", "a\\n b\n'é", "-f", "empty"]
    for name in names:
        user.write(f"data/{name}", name * 20 * (name != "empty"))
    user.write("data/medium", "m" * 100_000)
    user.write("data/program", "#!/bin/sh\n")
    (user.folder / "data/program").chmod(0o755)
    (user.folder / "data/hollow").mkdir()
    return "--input", "data", "--", "sh", "-c", f"data/program && {SUMS} && echo new > data/0/0"


def sums_here(user):
    return subprocess.check_output(SUMS, shell=True, cwd=user.folder, text=True)


def test_many_small_files_travel_in_bundles(anywhere):
    anywhere("run", *crowd(anywhere))
    assert anywhere.results(1, 1) == {"data/0/0": "new\n", "stdout": sums_here(anywhere), "stderr": ""}


def test_of_a_bundle_only_the_changes_are_sent(user):
    job = crowd(user)
    sent(user, *job)
    assert len(entries(user)) < 20
    assert sent(user, *job) == 0
    user.write("data/3/3", "changed")
    user.write("data/3/new", "added")
    (user.folder / "data/5/5").unlink()
    user("plan", *job)
    assert sent(user, *job) == 2 * 1024  # Each with its tar header.
    assert user("logs", 3).stdout == sums_here(user)


def test_a_bundled_file_can_be_had_by_itself_as_it_was(user, monkeypatch):
    monkeypatch.setenv("JOBFERRY_HOME", str(user.home))
    crowd(user)
    [snapshot] = freeze([Job("job", ("x",), inputs=(Input("data", str(user.folder / "data")),))], print).all
    (user.folder / "data").rename(moved := user.folder / "moved")
    assert len(snapshot.files) - len(snapshot.loose) > 1000
    with Contents(user.home) as contents:
        for file in snapshot.files:
            with open_frozen(snapshot, file, contents) as source:
                assert source.read() == (moved / os.fsdecode(file.path)).read_bytes()


def test_a_patch_that_goes_wrong_is_sent_whole(user):
    job = crowd(user)
    sent(user, *job)
    user.write("data/3/3", "changed")
    spoiled = f'case $1 in if=../*) echo spoiled ;; *) exec {shutil.which("dd")} "$@" ;; esac'
    user.configure("local", bin_path=user.stand_in("dd", spoiled))
    assert sent(user, *job) > 10_000
    assert user("logs", 2).stdout == sums_here(user)


def test_two_clients_send_a_file_once(user):
    (user.folder / "large").write_bytes(bytes(size := 9 * 2**20))
    user.configure("local", bin_path=user.stand_in("tar", f'sleep 1; exec {TAR} "$@"'))
    clients = [user.start("submit", "--json", "--input", "large", "--", "true") for _ in range(2)]
    assert sorted(json.loads(client.communicate()[0])["sent_bytes"]["local"] for client in clients) == [0, size]
    user("wait", 1, 2)


def test_clean_frees_only_what_no_submission_needs(user):
    for name in ("shared", "own"):
        user.write(name, name)
    user("run", "--input", "shared", "--input", "own", "--", "true")
    user("run", "--input", "shared", "--", "false", status=1)
    user("clean", 1)
    assert [entry.read_text() for entry in entries(user)] == ["shared"]
    user("clean", 2)
    assert not list(user.home.glob("work/*"))


def test_an_unchanged_file_is_not_hashed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBFERRY_HOME", str(tmp_path))
    job = Job("job", ("x",), inputs=(Input("settled", os.__file__),))
    first = freeze([job], print).all
    monkeypatch.delattr(hashlib, "sha256")
    monkeypatch.delattr(hashlib, "file_digest")
    assert freeze([job], print).all == first


def test_a_submit_with_new_inputs_of_any_size_takes_four_round_trips(user, bed):
    user.add(bed, "south")
    user("clusters")
    user.write("data/small", "x")
    for name in "ab":
        user.write(f"data/{name}", name * 20 * LARGE)
    calls = user.folder / "calls"
    user.environment["PATH"] = (
        user.stand_in("ssh", f'echo >>{calls}; exec {shutil.which("ssh")} "$@"') + ":/usr/bin:/bin"
    )
    assert user.json("submit", "--input", "data", "--", "true")["sent_bytes"] == {"south": 40 * LARGE + 1}
    assert len(calls.read_text()) == 4
