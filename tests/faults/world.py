"""Clusters whose every move the test decides, for the real client, shell scripts and runner.

Only the batch system is a model. A job blocks until the test lets it end, so nothing happens between two steps.
"""

import contextlib
import os
import signal
import subprocess
import threading
import time
from dataclasses import dataclass, field
from types import SimpleNamespace

from jobferry.batch.base import Result
from jobferry.batch.slurm import control as slurm
from jobferry.model.cluster import BatchJob, Cluster, Node, Queue
from jobferry.model.errors import ClusterError

JOB = """
    mkfifo "$WORLD/gate.$$" && exec 3<>"$WORLD/gate.$$" && echo "$JOBFERRY_JOB $$" >>"$WORLD/starts"
    read code <&3 && { [ "$code" != 0 ] || echo "$JOBFERRY_JOB" >out; } && exit "$code"
"""


def until(condition, what):
    """As the test bed's, but it looks every millisecond."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.001)


class Crash(Exception):
    """The client is dead."""


@dataclass
class Execution:
    job: str
    pid: int
    group: int
    code: int | None = None

    @property
    def alive(self):
        try:
            with open(f"/proc/{self.pid}/stat") as status:  # noqa: PTH123
                return self.code is None and status.read().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False


@dataclass
class Member:
    """One batch job."""

    batch_id: int
    index: int
    name: str
    folder: str
    state: str = "PENDING"
    late: bool = False
    process: subprocess.Popen | None = None


@dataclass
class ModelCluster:
    name: str
    members: list[Member] = field(default_factory=list)
    down: bool = False


class World:
    def __init__(self, folder, names):
        self.folder = folder
        self.clusters = {name: ModelCluster(name) for name in names}
        self.executions = []
        self.delayed = []
        self.lock = threading.RLock()  # The client asks its clusters side by side.
        (folder / "starts").touch()

    def members(self, *states):
        return [member for cluster in self.clusters.values() for member in cluster.members if member.state in states]

    def living(self):
        return [execution for execution in self.executions if execution.alive]

    def start(self, member):
        environment = os.environ | {"WORLD": str(self.folder), slurm.INDEX_VARIABLE: str(member.index)}
        member.state = "RUNNING"
        with open(f"{member.folder}/logs/{member.index}", "ab") as log:  # noqa: PTH123
            runner = ["sh", f"{member.folder}/runner.sh", member.folder]
            member.process = subprocess.Popen(runner, env=environment, stdout=log, stderr=log, start_new_session=True)
        self.settle()

    def finish(self, execution, code):
        with contextlib.suppress(OSError), (self.folder / f"gate.{execution.pid}").open("r+b", 0) as gate:
            gate.write(b"%d\n" % code)
            until(lambda: not execution.alive, "the job to end")
            execution.code = code
        self.settle()

    def stop(self, member, state, how=signal.SIGKILL):
        if member.state == "RUNNING":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(member.process.pid, how)
            member.process.wait()
            until(lambda: not self._busy(member), "its job to die")
        member.state = state

    def _busy(self, member):
        return any(execution.group == member.process.pid for execution in self.living())

    def settle(self):
        """Until each runner has ended or waits for a job."""

        def quiet():
            for line in (self.folder / "starts").read_text().splitlines()[len(self.executions) :]:
                job, pid = line.split()
                assert job not in [other.job for other in self.living()], f"{job} has two live attempts"
                assert (job, 0) not in [(e.job, e.code) for e in self.executions], f"{job} ran again after a success"
                self.executions.append(Execution(job, int(pid), os.getpgid(int(pid))))
            for member in self.members("RUNNING"):
                if member.process.poll() is not None:
                    member.state = "FAILED" if member.process.returncode else "COMPLETED"
            return all(map(self._busy, self.members("RUNNING")))

        until(quiet, "the runners")

    def carry_out(self, cluster, shell, command, late=False):
        """The batch system's commands are answered here, and the rest by the real shell."""
        match list(command):
            case ["squeue"]:
                self.settle()
                return Result(0, "".join(f"{m.batch_id}_{m.index}|{m.state}|None|{m.name}\n" for m in cluster.members))
            case ["scancel", name, indices]:
                for member in cluster.members:
                    chosen = member.name == name and (indices is None or member.index in indices)
                    if chosen and member.state in ("PENDING", "RUNNING"):
                        self.stop(member, "CANCELLED", signal.SIGTERM)
                return Result(0)
            case ["jf_submit", folder, "sbatch", name, count]:
                batch_id = len(cluster.members) + 1
                if (result := shell.run(["jf_submit", folder, "echo", str(batch_id)])).status == 0:
                    cluster.members += [Member(batch_id, index, name, folder, late=late) for index in range(count)]
                return result
        return shell.run(command)

    def survey(self, shell, access):
        shell.run_all([])
        members = self.clusters[access.name].members
        jobs = [BatchJob("main", m.state == "RUNNING", mine=True) for m in members if m.state in ("PENDING", "RUNNING")]
        running = sum(job.running for job in jobs)
        nodes = tuple(Node(f"n{number}", 1, int(number >= running)) for number in range(2))
        load = {"queued": len(jobs) - running, "running": running, "cpus": 2, "free_cpus": max(0, 2 - running)}
        return Cluster(
            access.name, "slurm", queues=(Queue("main", nodes=("n0", "n1"), **load),), nodes=nodes, jobs=jobs
        )


CONTROL = SimpleNamespace(
    **vars(slurm)
    | {
        "submit_command": lambda request, folder, access: ["sbatch", request.handle.job_name, request.count],
        "status_command": lambda access: ["squeue"],
        "history_command": lambda batch_ids: None,
        "cancel_command": lambda handle, indices, access: ["scancel", handle.job_name, indices],
    }
)


class Line:
    """One client's way to one cluster. Before each remote command, `fate` says what becomes of it and those after it.

    cut: they never run. lost: they run, unanswered. late: they run at some later step. A crash is one of these three.
    """

    def __init__(self, world, cluster, shell, fate):
        self._world, self._cluster, self._shell, self._fate = world, cluster, shell, fate

    def run_all(self, commands, patient=False, timeout_s=None):
        calls = [lambda late=False, c=c: self._world.carry_out(self._cluster, self._shell, c, late) for c in commands]
        return self._run(calls)

    def upload(self, *arguments):
        return self._run([lambda late=False: self._shell.upload(*arguments)], may_be_late=False)[0]

    def download(self, command, read):
        return self._run([lambda late=False: self._shell.download(command, read)], may_be_late=False)[0]

    def _run(self, calls, may_be_late=True):
        results = []
        for position, call in enumerate(calls):
            fate, crashes = self._fate()
            with self._world.lock:
                if self._cluster.down:
                    fate = "cut"
                if fate is None:
                    results.append(call())
                    continue
                if fate == "late" and may_be_late:
                    self._world.delayed.append(calls[position:])
                elif fate != "cut":
                    for unanswered in calls[position:]:
                        unanswered()
            if crashes:
                raise Crash
            if not results:
                raise ClusterError("the connection dropped")
            break
        return results + [Result(None)] * (len(calls) - len(results))
