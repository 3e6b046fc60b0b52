"""The commands, on the embedded cluster."""

import functools
import http.server
import os
import signal
import sys
import threading

import pytest

from testbed.daemons import until
from tests.prerequisites import need_programs
from tests.user import is_alive


def test_the_first_command_needs_no_set_up(user):
    assert user("run", "--", sys.executable, "-c", "print(6 * 7)").stdout == "42\n"
    for private in (user.home / "journal.sqlite", *user.home.glob("work/*")):
        assert private.stat().st_mode & 0o077 == 0


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system cannot pin processes to CPUs")
def test_jobs_keep_to_their_cpus(user):
    assert user("run", "--", sys.executable, "-c", "import os; print(len(os.sched_getaffinity(0)))").stdout == "1\n"


def test_jobs_take_turns_and_outlive_the_command_and_the_spooler(user):
    user.configure("local", cpus=1)
    gate = user.folder / "gate"
    user("submit", "--", *user.counted(f"ps -o ppid= -p $PPID; until [ -e {gate} ]; do sleep 0.1; done"))
    user("submit", "--", *user.counted())
    until(lambda: user("logs", 1).stdout, "the spooler's process id")
    os.kill(int(user("logs", 1).stdout), signal.SIGKILL)
    assert (user.states(1), user.states(2)) == (["running"], ["queued"])
    gate.touch()
    user("wait", 1, 2)
    assert user.starts() == ["1.1", "2.1"]


def test_a_killed_runner_is_an_interruption_and_the_job_runs_again(user):
    user("run", "--", *user.counted(f"[ $(wc -l < {user.tally}) -gt 1 ] || kill -KILL 0"))
    assert user.starts() == ["1.1", "1.1"]


def test_a_job_that_signals_its_own_group_is_not_run_again(user):
    user("run", "--", *user.counted("kill 0"), status=143)
    assert user.starts() == ["1.1"]


def test_nothing_of_a_job_outlives_it(user):
    pid = user("run", "--", "sh", "-c", "timeout 100 sleep 100 & echo $!; sleep 0.2").stdout
    until(lambda: not is_alive(int(pid)), "its end", 5)


def test_wait_gives_up_at_its_timeout(user):
    user("submit", "--", "sleep", 100)
    assert "the jobs go on" in user("wait", 1, "--timeout", 1, status=1).stderr
    assert "not ended" in user("clean", "--force", 1, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "job.toml"], "job.toml:2: unknown key 'memroy'; did you mean 'memory'?"),
        (["submit", "--time", "banana", "--", "x"], "--time: 'banana' is not a duration"),
        (["submit", "--memroy", "1G", "--", "x"], "--memory"),
        (["submit", "--input", "gone", "--", "x"], "the input 'gone' is missing"),
        (["submit", "--input", "rc:gone", "--", "x"], "no entry 'gone'"),
        (["submit", "--cluster", "locl", "--", "x"], "did you mean 'local'?"),
        (["submit", "--policy", "ngsib", "--", "x"], "did you mean 'ngsub'?"),
        (["submit", "echo", "hello"], "put -- before it"),
        (["status", "7"], "there is no submission 7"),
        (["wait", "seven"], "is not an id"),
    ],
)
def test_bad_input_exits_with_2_and_sends_nothing(user, arguments, message):
    user.write("job.toml", 'command = "x"\nmemroy = "1G"')
    assert message in user(*arguments, status=2).stderr
    assert user.json("status") == []


def test_nothing_is_sent_if_one_job_fits_nowhere(user):
    user.write("jobs.xrsl", "+(&(executable=/bin/true))(&(executable=/bin/true)(jobname=huge)(memory=99999999))")
    assert "huge: no cluster found" in user("submit", "jobs.xrsl", status=1).stderr
    assert [job["cluster"] for job in user.json("plan", "jobs.xrsl", status=1)] == ["local", None]
    assert user.json("status") == []


def test_check_and_plan_from_a_saved_picture(user):
    user.write("job.toml", 'command = ["x", "y"]\nmemory = "2GB"\ntime = "1:30:00"')
    [job] = user.json("check", "job.toml")
    assert (
        job.items() >= {"command": ["x", "y"], "cpus": 1, "nodes": None, "memory_mb": 2048, "walltime_s": 5400}.items()
    )
    user.write("picture.json", user("clusters", "--json").stdout.replace('"local"', '"saved"'))
    assert "* saved/main  fits" in user("plan", "--explain", "--from", "picture.json", "--", "x").stdout


def test_xrsl_streams_lists_and_what_cannot_be_honoured(user):
    user.write("in", "hello")
    user.write("run.sh", "cat; echo oops >&2; echo 'a' > list; echo x > a; echo y > undeclared")
    user.write(
        "job.xrsl",
        """&(executable=run.sh)(stdin=in)(stdout=logs/out)(join=yes)(outputfiles=("@list" ""))(gmlog=gm)
            (lifetime=5)(notify="e a@example.org")""",
    )
    told = user("run", "job.xrsl").stderr
    assert "cannot honour lifetime" in told
    assert "cannot honour notify" in told
    results = user.results()
    assert results.keys() == {"stdout", "stderr", "logs/out", "a", "gm/diag", "gm/errors"}
    assert results["logs/out"] == results["stdout"] == "hellooops\n"


def test_a_dry_run_runs_nothing(user):
    user.write("job.xrsl", f"&(executable=/bin/touch)(arguments={user.tally})(dryrun=yes)")
    assert "dry run: local/main" in user("run", "job.xrsl").stderr
    assert not user.tally.exists()


def test_cputime_is_a_limit(user):
    user.write("job.xrsl", '&(executable=/bin/sh)(arguments=-c "while :; do :; done")(cputime=1s)(walltime=5)')
    user("run", "job.xrsl", status=1)
    assert user.json("status", 1)[0]["cause"] == "timeout"


def test_a_folder_leaves_out_clutter_and_says_so(user):
    for name in (".git/config", "env/pyvenv.cfg", "jobferry-out/x", "big.tmp", "src/kept.py"):
        user.write(name, "x")
    (user.folder / "src/loop").symlink_to("..")
    done = user("run", "--input", ".", "--exclude", "*.tmp", "--", "find", ".", "-type", "f")
    assert done.stdout == "./src/kept.py\n"
    assert "Left out of the input '.': .git, env, jobferry-out, src/loop" in done.stderr


def test_a_large_input_that_changed_is_refused(user):
    user.configure("local", max_jobs=0)
    large = user.write("large", "a" * 17 * 2**20)
    assert "`jobferry wait 1` will send it" in user("submit", "--input", "large", "--", *user.counted()).stderr
    before = large.stat()
    user.write("large", "b" * 17 * 2**20)
    os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    user.configure("local")
    assert "large has changed" in user("wait", 1, status=1).stderr
    assert user.json("status", 1)[0]["cause"] == "refused"
    assert user.starts() == []


@pytest.fixture
def web(tmp_path):
    need_programs("curl")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_PUT(self):
            (tmp_path / self.path[1:]).write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(201)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_urls_in_and_out(user, web, tmp_path):
    (tmp_path / "source").write_text("far away")
    user.write(
        "job.xrsl",
        f'&(executable=/bin/cp)(arguments=a b)(inputfiles=(a "{web}/source"))(outputfiles=(b "{web}/target"))',
    )
    user("run", "job.xrsl")
    assert (tmp_path / "target").read_text() == "far away"
    assert "404" in user("run", "--input", f"{web}/gone", "--", *user.counted(), status=1).stderr
    assert user.starts() == []


def test_a_replica_that_fails_is_passed_over(user, web, tmp_path):
    (tmp_path / "copy").write_text("found")
    purged = user.write("purged", "")
    user("replicas", "add", "set", f"{web}/gone", f"{web}/copy", f"local:{purged}")
    purged.unlink()
    assert user("run", "--input", "rc:set", "--", "cat", "set").stdout == "found"


def test_a_catalogue_entry_is_linked_and_survives_clean(user):
    data = user.write("set/part", "big").parent
    user("replicas", "add", "images", f"local:{data}")
    assert user("run", "--input", "rc:images", "--", "sh", "-c", "test -L images && cat images/part").stdout == "big"
    assert user.results().keys() == {"stdout", "stderr"}
    user("clean", 1)
    assert (data / "part").exists()
    user("replicas", "remove", "images")
    assert user.json("replicas") == []


def test_the_logs_of_many_jobs_come_together_and_a_cleaned_one_is_not_taken_for_empty(user):
    user("run", "--each", "n=1,2,3,30000", "--", "sh", "-c", "seq {n}; echo e{n} >&2")
    user("clean", "1.2")
    texts = [(job["stdout"], job["stderr"]) for job in user.json("logs", 1)]
    long = "".join(f"{number}\n" for number in range(1, 30001))
    assert texts == [("1\n", "e1\n"), (None, None), ("1\n2\n3\n", "e3\n"), (long, "e30000\n")]
    shown = user("logs", "-v", "--stdout", "1.1", "1.2", "1.3")
    assert [line for line in shown.stdout.splitlines() if "==>" not in line] == ["1", "1", "2", "3"]
    assert "1.2 was cleaned" in shown.stderr
    assert "jf_read " not in shown.stderr
