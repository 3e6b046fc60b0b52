"""Runs every command of the jobferry that is on the PATH. scripts/check-packages calls it; it needs no pytest."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import jobferry
from jobferry.cli.main import main as commands

RECORDINGS = Path(__file__).with_name("recordings")
ran = set()


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
    assert "Warning" not in done.stderr, done
    ran.update(command[:2])
    return done.stdout + done.stderr


def try_jobs():
    Path("job.toml").write_text('command = "cat in >out"\ninputs = ["in"]\noutputs = ["out"]\n')
    Path("in").write_text("there and back")
    assert "42" in run("jobferry", "run", "--", "echo", 42)
    assert "cat in" in run("jobferry", "check", "job.toml")
    assert "local/main" in run("jobferry", "plan", "job.toml")
    for command in ("submit job.toml", "wait 2", "status 2", "logs 2", "fetch 2", "retry 2", "cancel 2", "clean 2"):
        run("jobferry", *command.split())
    assert Path("jobferry-out/2/1/out").read_text() == "there and back"
    assert "local/main" in run("jobferry", "clusters")
    run("jobferry", "replicas")
    assert "_JOBFERRY_COMPLETE" in run("jobferry", "completion", "zsh")
    run("ngsub", "-e", "&(executable=/bin/true)")
    run("jobferry", "wait")
    assert [result.stdout for result in jobferry.submit(jobferry.job(["echo", "api"])).results()] == ["api\n"]


def try_simulate():
    jobs = "".join(f"{n} {n * 10} 0 100 2 -1 -1 2 200 -1 1 1 1 -1 -1 -1 -1 -1\n" for n in range(1, 50))
    Path("trace.swf").write_text(f"; MaxProcs: 4\n{jobs}")
    command = ("jobferry", "simulate", "trace.swf", "trace.swf", "--share", 0.5)
    assert "soonest" in run(*command)
    if find_spec("matplotlib"):
        run(*command, "--plot", "waits.png")
        assert Path("waits.png").read_bytes().startswith(b"\x89PNG")
    else:
        assert "[plot]" in run(*command, "--plot", "waits.png", status=1)


def try_dashboard():
    if not find_spec("starlette"):
        assert "[dashboard]" in run("jobferry", "dashboard", status=1)
        return
    with subprocess.Popen(
        ["jobferry", "dashboard", "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            address, _, token = json.loads(server.stdout.readline())["url"].partition("#token=")
            request = urllib.request.Request(f"{address}live/1", headers={"Authorization": f"Bearer {token}"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as page:
                assert b"echo" in page.read()
        finally:
            server.terminate()
    ran.add("dashboard")


def try_provider():
    sys.path.insert(0, str(RECORDINGS))
    from replay import Replay, write_program

    hostname = ("-globus-hostname-script", write_program(Path("hostname").absolute(), "echo ce.example.org"))
    recorded = {"glue-ce": "torque", "glue-ce-pbs": "openpbs", "glue-ce-lsf": "openlava", "glue-ce-condor": "condor"}
    for program, recording in recorded.items():
        commands = Replay(recording).install(Path(recording).absolute())
        assert "GlueCEUniqueID" in run(program, *hostname, "-cluster-batch-system-bin-path", commands)
    assert "usage" in run("glue-ce-slurm", "-help")


if __name__ == "__main__":
    assert Path(jobferry.__file__).is_relative_to(sys.prefix), "this is the checkout, not an installed copy"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["JOBFERRY_HOME"] = folder
        try_jobs()
        try_simulate()
        try_dashboard()
        try_provider()
    programs = {entry.name for entry in distribution("jobferry").entry_points}
    assert not (untried := {*commands.commands, *programs} - ran), f"never run: {untried}"
