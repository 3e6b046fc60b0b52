"""The batch system of the embedded cluster. It runs as a program, on the standard library alone.

    spooler.py submit SPOOL CPUS REQUEST_JSON | status SPOOL CPUS | cancel SPOOL CPUS TOKEN [INDEX...]

All state is in files, so any command can restart a server that was killed. The server exits when
nothing is left. Each request is a folder: request.json, INDEX.run while a task runs (locked by its
processes), INDEX.done, and INDEX.cancel or all.cancel.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

TICK_S = 0.02
IDLE_TICK_S = 0.25
KILL_AFTER_S = 5
OVERTIME_S = 30  # The runner keeps the time limit; this is for one that hangs.


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu and not gpu.startswith("-")]
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


def memory_mb() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20


def process_ids() -> list[int]:
    if Path("/proc/self").exists():
        return sorted(int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal())
    return sorted(map(int, subprocess.check_output(["ps", "-A", "-o", "pid="]).split()))


def try_lock(path: Path) -> IO[str] | None:
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def request_folders(spool: Path) -> list[Path]:
    return sorted(spool.glob("[0-9]*"))


def members_left(folder: Path, request: dict[str, Any]) -> tuple[list[int], list[int]]:
    """Those that run, and those that wait."""
    names = {path.name for path in folder.iterdir()}
    left = [index for index in range(request["count"]) if f"{index}.done" not in names]
    return [i for i in left if f"{i}.run" in names], [i for i in left if f"{i}.run" not in names]


class Task:
    """A running member of a request. `process` is None when an earlier server started it."""

    def __init__(self, folder: Path, index: int, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self.folder, self.index, self.process = folder, index, process
        self.record = folder / f"{index}.run"
        self.held: dict[str, Any] = json.loads(self.record.read_text())
        self.stopped_at: float | None = None

    def alive(self) -> bool:
        if self.process:
            return self.process.poll() is None
        if lock := try_lock(self.record):
            lock.close()
        return lock is None

    def signal(self, number: int) -> None:
        """To its whole session, since programs such as `timeout` leave the process group."""
        for pid in process_ids():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == self.held["pid"]:
                    os.kill(pid, number)

    def stop(self, why: str) -> None:
        if self.stopped_at is None:
            self.stopped_at = time.monotonic()
            with contextlib.suppress(OSError), Path(self.held["log"]).open("a") as log:
                log.write(f"jobferry-local: {why}\n")
            # The runner passes it on to those of the job's processes that have left its group.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.held["pid"], signal.SIGTERM)
        elif time.monotonic() - self.stopped_at > KILL_AFTER_S:
            self.signal(signal.SIGKILL)


class Server:
    def __init__(self, spool: Path, cpus: int) -> None:
        self.spool, self.cpus = spool, cpus
        self.requests: dict[Path, dict[str, Any]] = {}
        self.waiting: dict[Path, list[int]] = {}
        self.tasks: list[Task] = []

    def serve(self) -> None:
        busy_at = time.monotonic()
        while self.read_requests():
            before = list(self.tasks)
            self.reap()
            self.start_waiting()
            if self.tasks != before:
                busy_at = time.monotonic()
            else:
                time.sleep(TICK_S if time.monotonic() - busy_at < 2 else IDLE_TICK_S)

    def read_requests(self) -> bool:
        folders = request_folders(self.spool)
        for folder in folders:
            if folder not in self.requests:
                self.requests[folder] = request = json.loads((folder / "request.json").read_text())
                running, waiting = members_left(folder, request)
                self.tasks += [Task(folder, index) for index in running]
                self.waiting[folder] = waiting[::-1]
        return bool(folders)

    def cancelled(self, folder: Path, index: int) -> bool:
        return (folder / "all.cancel").exists() or (folder / f"{index}.cancel").exists()

    def reap(self) -> None:
        for task in list(self.tasks):
            if not task.alive():
                if task.process:
                    task.signal(signal.SIGKILL)  # Whatever the job left behind.
                task.record.rename(task.record.with_suffix(".done"))
                self.tasks.remove(task)
            elif self.cancelled(task.folder, task.index):
                task.stop("cancelled")
            elif task.held["deadline"] and time.time() > task.held["deadline"]:
                task.stop("timeout")

    def start_waiting(self) -> None:
        """In order, so that a wide job is not starved by narrow ones."""
        blocked = False
        for folder, waiting in list(self.waiting.items()):
            request = self.requests[folder]
            while waiting:
                if self.cancelled(folder, waiting[-1]):
                    (folder / f"{waiting[-1]}.done").touch()
                elif blocked or time.time() < request["start_at"]:
                    break
                elif not self.start(folder, waiting[-1], request):
                    blocked = True
                    break
                waiting.pop()
            if not waiting and not any(task.folder == folder for task in self.tasks):
                shutil.rmtree(folder.rename(folder.with_name(f"old-{folder.name}")))
                del self.waiting[folder], self.requests[folder]

    def start(self, folder: Path, index: int, request: dict[str, Any]) -> bool:
        slots = [s for s in range(self.cpus) if not any(s in task.held["slots"] for task in self.tasks)]
        gpus = [g for g in request["visible_gpus"] if not any(g in task.held["gpus"] for task in self.tasks)]
        memory_left_mb = memory_mb() - sum(task.held["memory_mb"] for task in self.tasks)
        wanted = self.cpus if request["exclusive"] else min(request["cpus"], self.cpus)
        if self.tasks and (len(slots) < wanted or len(gpus) < request["gpus"] or memory_left_mb < request["memory_mb"]):
            return False
        held = {
            "slots": slots[:wanted],
            "gpus": gpus[: request["gpus"]],
            "memory_mb": request["memory_mb"],
            "log": f"{request['folder']}/logs/{index}",
            "deadline": request["limit_s"] and time.time() + request["limit_s"] + OVERTIME_S,
        }
        starting = folder / f"{index}.starting"
        with starting.open("w") as record:
            fcntl.flock(record, fcntl.LOCK_EX)
            try:
                process = launch(request, index, held, record)
            except OSError:
                (folder / f"{index}.done").touch()
                return True
            json.dump(held | {"pid": process.pid}, record)
        starting.rename(starting.with_suffix(".run"))
        self.tasks.append(Task(folder, index, process))
        return True


def launch(request: dict[str, Any], index: int, held: dict[str, Any], record: IO[str]) -> "subprocess.Popen[bytes]":
    def confine() -> None:
        os.nice(request["nice"])
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if hasattr(os, "sched_setaffinity"):
            cpus = usable_cpus()
            os.sched_setaffinity(0, {cpus[slot % len(cpus)] for slot in held["slots"]})

    environment = request["environment"] | {"JOBFERRY_LOCAL_INDEX": str(index)}
    if held["gpus"]:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(held["gpus"])
    with Path(held["log"]).open("ab") as log:
        return subprocess.Popen(
            ["/bin/sh", f"{request['folder']}/runner.sh", request["folder"]],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[record.fileno()],
            start_new_session=True,
            preexec_fn=confine,
        )


def ensure_server(spool: Path, cpus: int) -> None:
    if not request_folders(spool) or not (lock := try_lock(spool / "server.lock")):
        return
    sys.stdout.flush()
    if os.fork():
        return
    os.setsid()
    os.chdir("/")
    with Path(os.devnull).open("r+b") as nothing, (spool / "server.log").open("ab") as log:
        for source, stream in ((nothing, 0), (nothing, 1), (log, 2)):
            os.dup2(source.fileno(), stream)
    while lock:
        Server(spool, cpus).serve()
        lock.close()
        # A request may have come in after the last look, while the lock was still held.
        lock = try_lock(spool / "server.lock") if request_folders(spool) else None


def submit(spool: Path, request: dict[str, Any]) -> None:
    spool.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = spool / f"new-{request['token']}"
    folder.mkdir()
    start_at = time.time() + request["delay_s"]
    extras = {"environment": dict(os.environ), "visible_gpus": usable_gpus(), "start_at": start_at}
    with (folder / "request.json").open("w") as file:
        json.dump(request | extras, file)
        file.flush()
        os.fsync(file.fileno())
    number = time.time_ns()
    folder.rename(spool / f"{number:020}-{request['token']}")
    print(number)


def unfinished(spool: Path) -> Iterator[dict[str, Any]]:
    for folder in request_folders(spool):
        with contextlib.suppress(FileNotFoundError):
            request = json.loads((folder / "request.json").read_text())
            running, waiting = members_left(folder, request)
            facts = {key: request[key] for key in ("token", "cpus", "gpus", "memory_mb", "limit_s")}
            yield facts | {"running": running, "waiting": waiting}


def main(action: str, spool_name: str, cpu_count: str, *arguments: str) -> None:
    spool, cpus = Path(spool_name), int(cpu_count) or len(usable_cpus())
    if action == "submit":
        submit(spool, json.loads(arguments[0]))
    elif action == "cancel":
        for folder in spool.glob(f"[0-9]*-{arguments[0]}"):
            with contextlib.suppress(FileNotFoundError):
                for member in arguments[1:] or ["all"]:
                    (folder / f"{member}.cancel").touch()
    else:
        machine = os.uname()
        facts = {"cpus": cpus, "gpus": len(usable_gpus()), "memory_mb": memory_mb(), "architecture": machine.machine}
        print(json.dumps(facts | {"opsys": f"{machine.sysname}-{machine.release}", "requests": [*unfinished(spool)]}))
    ensure_server(spool, cpus)


if __name__ == "__main__":
    main(*sys.argv[1:])
