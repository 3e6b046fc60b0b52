"""One cluster: its shell, its batch system and its picture."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, structs

from jobferry.batch import table
from jobferry.batch.base import Access, Command, Control, Result
from jobferry.folders import state_folder
from jobferry.model.cluster import Cluster, Queue, Quota
from jobferry.model.errors import ClusterError, suggestion
from jobferry.sites.settings import LOCAL, ClusterSettings
from jobferry.sites.shell import Shell
from jobferry.sites.ssh import Ssh

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_REMOTE_WORKDIR = "jobferry-work"
DEFAULT_GRACE_S = 90  # NFS caches a folder's listing for up to a minute.
_CURL_SCHEMES = ("http", "https", "ftp", "ftps")


@cache
def script(name: str) -> str:
    """With each line `# include NAME` replaced by that script."""
    text = (Path(__file__).parent / "scripts" / name).read_text(encoding="utf-8")
    return re.sub(r"^# include (\S+)$", lambda line: script(line[1]), text, flags=re.MULTILINE)


class UnknownQueueError(ClusterError):
    """None of the queues in its settings exists."""


class Survey(Struct, frozen=True):
    cluster: Cluster
    workdir: str = ""  # Absolute.
    cache_listing: str | None = None  # If it was asked for, and came in time.


class Found(Struct, frozen=True):
    path: str
    folder: bool
    size_bytes: int | None


class Site:
    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self.name = settings.name
        self.embedded = settings.system == LOCAL
        self.ssh = Ssh(settings, settings.ssh) if settings.ssh else None
        self.grace_s = settings.grace if settings.grace is not None else 0 if self.embedded else DEFAULT_GRACE_S
        spool = state_folder() / "spool" / self.name
        self.access = Access(
            self.name,
            settings.account,
            settings.qos,
            settings.queues,
            spool=str(spool),
            cpus=settings.cpus,
            shared_files=settings.shared_files,
        )

    @cached_property
    def control(self) -> Control:
        return table.control(self.settings.system)

    @cached_property
    def shell(self) -> Shell:
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in self.settings.batch_env.items()]
        functions = re.sub(r"(?m)^ *#.*\n", "", script("remote.sh"))
        workdir = self.settings.workdir or (DEFAULT_REMOTE_WORKDIR if self.ssh else None)
        place = _expandable(workdir) if workdir else shlex.quote(str(state_folder() / "work"))
        functions += f"jf_workdir() {{ jf_place {place}; }}\n"
        return Shell(self.ssh, self.settings.bin_path, self.settings.timeout, "".join(exports) + functions)

    def survey(self, cache: str | None = None) -> Survey:
        """Lists the named cache in the same round trip. Raises ClusterError when the cluster cannot be asked."""
        shell = _AlsoRunning(self.shell, [["jf_workdir"]], [["jf_own_cache", cache]] if cache else [])
        cluster = table.surveyor(self.settings.system).survey(shell, self.access)
        workdir, free_kb, *tools = shell.extras[0].output().splitlines()
        cluster = structs.replace(
            cluster,
            disk_mb=int(free_kb) // 1024 if free_kb.isdecimal() else None,
            url_schemes=_CURL_SCHEMES if "curl" in tools else (),
        )
        listing = shell.extras[-1].stdout if cache and shell.extras[-1].status == 0 else None
        return Survey(as_configured(cluster, self.settings), workdir.rstrip("/") or "/", listing)

    def find(self, path: str, measure: bool = False) -> Found | None:
        """A relative path starts at the home folder. None if nothing is there."""
        command = ["jf_describe", re.sub(r"^~(/|$)", "./", path), *(["measure"] if measure else [])]
        [result] = self.shell.run_all([command])
        if result.status:
            return None
        kind, size_kb, absolute = result.output().split("\n", 2)
        return Found(absolute.replace("/./", "/"), kind == "folder", int(size_kb) * 1024 if size_kb else None)


def as_configured(cluster: Cluster, settings: ClusterSettings) -> Cluster:
    """The picture, with what only the user's settings can tell."""
    present = [queue.name for queue in cluster.queues]
    if settings.queues and set(settings.queues).isdisjoint(present):
        advice = suggestion(settings.queues[0], present)
        raise UnknownQueueError(f"has no queue '{settings.queues[0]}'{advice}")
    chosen = set(settings.queues or present)
    # A job must fit one of a route's destinations, so they stay in the picture, though none is sent there directly.
    relevant = {name for queue in cluster.queues if queue.name in chosen for name in queue.destinations}
    # So do the queues whose jobs compete for the same nodes.
    nodes = {name for queue in cluster.queues if queue.name in chosen for name in queue.nodes or ()}
    relevant |= {
        queue.name
        for queue in cluster.queues
        if (queue.queued or queue.running) and nodes.intersection(queue.nodes or ())
    }
    queues = tuple(
        _limited(queue, settings) if queue.name in chosen else structs.replace(queue, authorised=False)
        for queue in cluster.queues
        if queue.name in chosen or queue.name in relevant
    )
    quotas = cluster.quotas
    if settings.max_jobs is not None:
        mine = sum(job.mine for job in cluster.jobs or ())
        quotas += (Quota("max_jobs", settings.max_jobs, mine, tuple(present)),)
    system = f"{cluster.system}-{cluster.version}" if cluster.version else cluster.system
    return structs.replace(
        cluster,
        queues=queues,
        quotas=quotas,
        nodes=tuple(structs.replace(node, opsys=settings.opsys or node.opsys) for node in cluster.nodes),
        host_names=tuple(
            filter(None, [*cluster.host_names, settings.grid_name, (settings.ssh or "").rpartition("@")[2]])
        ),
        environments=(*cluster.environments, *settings.environments),
        middleware=(system, *cluster.middleware, *settings.middleware),
        node_access=settings.node_access or cluster.node_access,
        benchmarks=cluster.benchmarks | settings.benchmarks,
    )


def _limited(queue: Queue, settings: ClusterSettings) -> Queue:
    limits = [limit for limit in (queue.max_queued, settings.max_queued) if limit is not None]
    return structs.replace(queue, max_queued=min(limits, default=None))


def _expandable(folder: str) -> str:
    """A word for sh in which ~, $NAME and ${NAME} are expanded, and nothing else."""
    parts = re.split(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.sub(r"^~(?=/|$)", "${HOME}", folder), flags=re.A)
    words = []
    for text, name, braced in zip(parts[::3], [*parts[1::3], None], [*parts[2::3], None], strict=True):
        words.append(shlex.quote(text))
        if name or braced:
            words.append(f'"${{{name or braced}:?is not set there, but workdir uses it}}"')
    return "".join(words)


class _AlsoRunning:
    """Adds commands to the first round trip. Those that may be slow go last, so that they keep no answer back."""

    def __init__(self, shell: Shell, first: list[Command], last: list[Command]) -> None:
        self._shell = shell
        self._waiting = first, last
        self.extras: list[Result] = []

    def run_all(self, commands: Sequence[Command]) -> list[Result]:
        (first, last), self._waiting = self._waiting, ([], [])
        results = self._shell.run_all([*first, *commands, *last])
        own = results[len(first) : len(first) + len(commands)]
        self.extras += results[: len(first)] + results[len(first) + len(commands) :]
        # Names in a picture go to the journal and to JSON, which take only UTF-8.
        return [structs.replace(r, stdout=os.fsencode(r.stdout).decode(errors="replace")) for r in own]


def side_by_side(items: Iterable[T], ask: Callable[[T], R]) -> list[R | ClusterError]:
    """Ask for all at once. The threads are daemons, so that Ctrl-C need not wait for a silent cluster."""
    listed = list(items)
    answers: dict[int, R | ClusterError] = {}
    faults: list[Exception] = []

    def run(index: int) -> None:
        try:
            answers[index] = ask(listed[index])
        except ClusterError as error:
            answers[index] = error
        except Exception as error:
            faults.append(error)

    threads = [threading.Thread(target=run, args=(index,), daemon=True) for index in range(len(listed))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if faults:
        raise faults[0]
    return [answers[index] for index in range(len(listed))]
