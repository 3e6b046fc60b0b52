"""The cache of inputs on a cluster."""

import hashlib
import json
import os
import random
import shutil

import pytest

from jobferry.dispatch.freezing import freeze
from jobferry.model.job import Input, Job

LARGE = 2**20


def sent(user, *arguments):
    answer = user.json("submit", *arguments)
    user("wait", answer["id"])
    return sum(answer["sent_bytes"].values())


def entries(user):
    return [path for path in user.home.glob("work/cache-*/*/*") if len(path.name) > 60]


def test_only_new_content_is_sent(anywhere):
    anywhere.write("data/large", "L" * LARGE)
    anywhere.write("data/sub/small", "s" * 10)
    anywhere.write("copy", "L" * LARGE)
    linked = "{ test -w copy || { test -L data/large && test -L copy; }; } && ls -lL copy | grep -q '^-r--'"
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
    cut = f'[ $# -gt 0 ] && exec {shutil.which("cat")} "$@"; head -c 15000000; kill -KILL 0'
    user.configure("local", bin_path=user.stand_in("cat", cut))
    user("submit", "--input", "large", "--", "true")
    user("cancel", 1)
    if damaged:
        entries(user)[0].write_bytes(bytes(15_000_000))
    user.configure("local")
    rest = len(content) - 15_000_000
    assert sent(user, "--input", "large", "--", "sha256sum", "large") == rest + damaged * len(content)
    assert user("logs", 2).stdout.startswith(hashlib.sha256(content).hexdigest())


def test_two_clients_send_a_file_once(user):
    (user.folder / "large").write_bytes(bytes(size := 9 * 2**20))
    user.configure("local", bin_path=user.stand_in("cat", f'[ $# -gt 0 ] || sleep 2; exec {shutil.which("cat")} "$@"'))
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


def test_a_submit_with_new_small_inputs_takes_four_round_trips(user, bed):
    user.add(bed, "south")
    user("clusters")
    user.write("data/small", "x")
    calls = user.folder / "calls"
    user.environment["PATH"] = (
        user.stand_in("ssh", f'echo >>{calls}; exec {shutil.which("ssh")} "$@"') + ":/usr/bin:/bin"
    )
    assert user.json("submit", "--input", "data", "--", "true")["sent_bytes"] == {"south": 1}
    assert len(calls.read_text()) == 4
