"""What the three schemas have in common: the steps from their figures to queues and clusters."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TypeVar

from msgspec import Struct, field, structs

from jobferry.batch.table import BY_ALIAS
from jobferry.grid.names import Host
from jobferry.model.cluster import Cluster, Queue, Quota, plain_architecture

T = TypeVar("T")

UNKNOWN_SYSTEM = "unknown"
ARC_REST = "org.nordugrid.arcrest"
GRIDFTP = "org.nordugrid.gridftpjob"

_FREE_CPUS = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9}))?")


class Schema(IntEnum):
    """Where they disagree, the first is believed."""

    GLUE2 = 1
    NORDUGRID = 2
    GLUE1 = 3


class Listing(Struct, frozen=True):
    """A cluster as one schema shows it."""

    schema: Schema
    cluster: Cluster
    contacts: tuple[Host, ...]  # Where it takes jobs.


class Hardware(Struct, frozen=True):
    """One kind of worker node."""

    architecture: str | None = None
    opsys: tuple[str, ...] = ()
    memory_mb: int | None = None
    cpus: int | None = None
    benchmarks: dict[str, float] = field(default_factory=dict)
    environments: tuple[str, ...] = ()
    node_access: tuple[str, ...] = ()


def known(*values: T | None) -> T | None:
    return next((value for value in values if value is not None), None)


def strictest(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def distinct(values: Iterable[T | None]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(value for value in values if value))


def shared(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """What all of them hold."""
    sets = [set(each) for each in lists]
    return distinct(value for value in lists[0] if all(value in each for each in sets)) if lists else ()


def scores(pairs: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """The lowest of each, as a job may land on the slowest node."""
    lowest: dict[str, float] = {}
    for name, score in pairs:
        if score:
            lowest[name.lower()] = min(score, lowest.get(name.lower(), score))
    return lowest


def versioned(name: str | None, version: str | None) -> str | None:
    return f"{name}-{version}" if name and version else name


def system_named(product: str | None) -> str:
    name = (product or UNKNOWN_SYSTEM).lower()
    return BY_ALIAS.get(name.replace(" ", ""), name)


def free_cpus_for(text: str, unit_s: int) -> tuple[tuple[int, int | None], ...]:
    """Of a list such as `2 4:25 5:180`. Raises ValueError."""
    pairs = [_FREE_CPUS.fullmatch(word) for word in text.split()]
    if not all(pairs):
        raise ValueError(f"its free CPUs are {text[:100]!r}, not a list of CPUS[:TIME]")
    return tuple((int(pair[1]), int(pair[2]) * unit_s if pair[2] else None) for pair in pairs if pair)


def in_state(queue: Queue, state: str | None) -> Queue:
    """By GLUE's serving states. A queue that gives none is not known to be active."""
    state = (state or "of unknown status").lower()
    return structs.replace(
        queue,
        closed=None if state == "production" else state,
        takes_jobs=state in ("production", "queueing"),
        starts_jobs=state in ("production", "draining"),
    )


def on_hardware(queue: Queue, kinds: Sequence[Hardware]) -> Queue:
    """The batch system finds the largest node, but may pick any architecture and system."""

    def largest(sizes: list[int | None]) -> int | None:
        return max(filter(None, sizes), default=None) if all(sizes) else None

    architectures = distinct(plain_architecture(kind.architecture) for kind in kinds if kind.architecture)
    limits = structs.replace(
        queue.limits,
        max_cpus_per_node=largest([kind.cpus for kind in kinds]),
        max_memory_per_node_mb=strictest(
            queue.limits.max_memory_per_node_mb, largest([kind.memory_mb for kind in kinds])
        ),
    )
    return structs.replace(
        queue,
        limits=limits,
        architecture=architectures[0] if len(architectures) == 1 else None,
        opsys=shared([kind.opsys for kind in kinds if kind.opsys]),
        environments=distinct(name for kind in kinds for name in kind.environments),
        benchmarks=scores(pair for kind in kinds for pair in kind.benchmarks.items()),
    )


def total_quota(queue: Queue, max_total: int | None, system: str) -> tuple[Quota, ...]:
    """A limit on running and waiting jobs together."""
    # LSF has no such limit. Its providers publish the job slots in its place.
    if max_total is None or (system == "lsf" and queue.max_queued is None):
        return ()
    return (Quota(f"queue {queue.name}", max_total, (queue.running or 0) + (queue.queued or 0), (queue.name,)),)


def make_listing(schema: Schema, cluster: Cluster, contacts: Iterable[Host], aliases: Iterable[str] = ()) -> Listing:
    """Gives the cluster its other names, and what holds for all its queues."""
    hosts = distinct(contacts)
    names = (cluster.name, *(name for host in hosts for name in (host.name, str(host))), *aliases)
    everywhere = shared([queue.environments for queue in cluster.queues])
    environments = distinct((*cluster.environments, *everywhere))
    common = set(environments)
    queues = tuple(
        structs.replace(queue, environments=tuple(name for name in queue.environments if name not in common))
        for queue in cluster.queues
    )
    scored = shared([list(queue.benchmarks) for queue in queues])
    benchmarks = scores((name, queue.benchmarks[name]) for queue in queues for name in scored) | cluster.benchmarks
    cluster = structs.replace(
        cluster, queues=queues, host_names=distinct(names), environments=environments, benchmarks=benchmarks
    )
    return Listing(schema, cluster, hosts)
