"""Driving the installed commands as a user does."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import tomlkit

from testbed.daemons import until

COMMANDS = Path(sys.executable).parent


def is_alive(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] not in b"Z"


class User:
    def __init__(self, top):
        self.folder = top / "project"
        self.home = top / "home"
        self.tally = top / "tally"
        self.folder.mkdir()
        self.home.mkdir(mode=0o700)
        self.environment = os.environ | {"JOBFERRY_HOME": str(self.home)}
        self.prefix = []  # A wrapper for each command.
        self._clusters = {}
        self._stand_ins = top / "bin"

    def start(self, *arguments, program="jobferry"):
        return subprocess.Popen(
            [*self.prefix, COMMANDS / program, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="surrogateescape",
        )

    def __call__(self, *arguments, status=0, program="jobferry"):
        process = self.start(*arguments, program=program)
        try:
            stdout, stderr = process.communicate(timeout=180)
        finally:
            process.kill()
        assert "Traceback" not in stderr, stderr
        assert status in (None, process.returncode), f"{arguments} exited with {process.returncode}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, command, *arguments, status=0):
        return json.loads(self(command, "--json", *arguments, status=status).stdout)

    def states(self, submission=1):
        return [job["state"] for job in self.json("status", submission)]

    def await_states(self, *wanted, submission=1):
        until(lambda: self.states(submission) == list(wanted), f"the states {wanted}")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def results(self, submission=1, job=1):
        top = self.folder / "jobferry-out" / str(submission) / str(job)
        return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if path.is_file()}

    def configure(self, name, **settings):
        self._clusters[name] = settings
        (self.home / "clusters.toml").write_text(tomlkit.dumps({"clusters": self._clusters}))

    def add(self, bed, name, **settings):
        reach = {"system": "slurm", "ssh": name, "ssh_options": ["-F", str(bed.ssh_config)]}
        self.configure(name, **reach | {"workdir": str(self.workdir(name))} | settings)

    def workdir(self, cluster):
        return self.home.parent / f"work-{cluster}"

    def stand_in(self, program, script):
        """Wraps a batch command, for a fault that the real one cannot be made to show. Returns a bin_path."""
        self._stand_ins.mkdir(exist_ok=True)
        (self._stand_ins / program).write_text(f"#!/bin/sh\n{textwrap.dedent(script)}\n")
        (self._stand_ins / program).chmod(0o755)
        return str(self._stand_ins)

    def counted(self, command="true"):
        """A job's command that also notes, on the cluster, each time it starts."""
        return ["sh", "-c", f"echo $JOBFERRY_JOB >> {self.tally}; {command}"]

    def starts(self):
        return sorted(self.tally.read_text().split()) if self.tally.exists() else []

    def leave(self):
        """Stop what still runs on this machine; the test bed stops its own."""
        for request in self.home.glob("spool/*/[0-9]*"):
            try:
                (request / "all.cancel").touch()
            except FileNotFoundError:
                continue
            until(lambda request=request: not request.exists(), "local jobs to stop")
