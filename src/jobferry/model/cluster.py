"""The picture of a cluster that the broker and the provider share. Unknown is None."""

import re
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

if TYPE_CHECKING:  # The provider has no need of job descriptions, and starts sooner without them.
    from jobferry.model.job import Resources

Resource = Literal["cpus", "gpus", "memory_mb", "jobs"]


class Gpus(Struct, frozen=True):
    type: str | None
    count: int
    free: int


class Node(Struct, frozen=True, omit_defaults=True):
    """A machine that is not `up` has nothing free, but may come back."""

    name: str
    cpus: int
    free_cpus: int
    up: bool = True
    memory_mb: int | None = None
    free_memory_mb: int | None = None
    disk_mb: int | None = None
    gpus: tuple[Gpus, ...] = ()
    architecture: str | None = None
    opsys: str | None = None  # NAME or NAME-RELEASE.
    sockets: int | None = None
    cpu_model: str | None = None
    virtual_memory_mb: int | None = None  # Memory and swap.


class BatchJob(Struct, frozen=True, array_like=True, gc=False):
    """Anyone's job, running or waiting. Each member of an array is one."""

    queue: str
    running: bool
    cpus: int = 1
    limit_s: int | None = None
    elapsed_s: int | None = None
    mine: bool = False
    held: bool = False  # Waiting for something other than its turn.
    batch_id: str | None = None  # Of the user's own waiting jobs: the bare id or, on this machine, the token.
    starts_in_s: int | None = None  # Of those too: the scheduler's estimate, where it can be trusted.
    gpus: int = 0  # Of the whole job, as is its memory. 0 where they are not shown.
    memory_mb: int = 0


def amount_of(resource: Resource, job: "BatchJob | Resources") -> int:
    return 1 if resource == "jobs" else getattr(job, resource) or 0


def plain_architecture(name: str) -> str:
    """As `uname -m` has it on Linux."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name.lower(), name.lower())


def bare_id(batch_id: str) -> str:
    """What the members of an array share: 12 of 12[3].server."""
    return re.split(r"[.\[]", batch_id)[0]


class Limits(Struct, frozen=True):
    """What one job may ask of a queue. An absent limit is no limit."""

    max_walltime_s: int | None = None
    default_walltime_s: int | None = None
    max_cputime_s: int | None = None  # For each CPU.
    min_cputime_s: int | None = None
    max_total_cputime_s: int | None = None
    max_cpus: int | None = None
    min_cpus: int | None = None
    max_cpus_per_node: int | None = None
    max_nodes: int | None = None
    min_nodes: int | None = None
    max_gpus: int | None = None
    min_gpus: int | None = None
    max_memory_mb: int | None = None
    max_memory_per_node_mb: int | None = None
    default_cputime_s: int | None = None  # For the whole job.


class Queue(Struct, frozen=True):
    name: str
    closed: str | None = None  # None while it takes and starts jobs; else its state, in the system's words.
    authorised: bool | None = None
    default: bool = False
    queued: int | None = None
    running: int | None = None
    max_queued: int | None = None
    max_running: int | None = None
    cpus: int | None = None
    free_cpus: int | None = None
    limits: Limits = Limits()
    nodes: tuple[str, ...] | None = None  # Names in Cluster.nodes.
    architecture: str | None = None  # Where nodes are not listed.
    takes_jobs: bool = True  # With `starts_jobs`, the two halves of `closed`.
    starts_jobs: bool = True
    priority: int | None = None
    used_cpus: int | None = None  # By this queue's running jobs.
    max_used_cpus: int | None = None
    # Of a routing queue, whose limits and nodes are the widest of these. A job must still fit one of them.
    destinations: tuple[str, ...] = ()
    # Directories tell these for each queue:
    free_cpus_for: tuple[tuple[int, int | None], ...] = ()  # Pairs of CPUs and the seconds they are free for.
    disk_mb: int | None = None
    opsys: tuple[str, ...] = ()  # Names of one system, where nodes are not listed.
    environments: tuple[str, ...] = ()  # Beside the cluster's.
    benchmarks: dict[str, float] = field(default_factory=dict)


class Quota(Struct, frozen=True):
    """A cap on submitted jobs, running and waiting, that several queues share."""

    name: str
    limit: int
    used: int
    queues: tuple[str, ...]


class Cap(Struct, frozen=True):
    """The most that the user may have running at once in these queues together. Further jobs wait."""

    resource: Resource
    limit: int
    used: int
    queues: tuple[str, ...]


class Cluster(Struct, frozen=True):
    name: str
    system: str
    version: str | None = None
    queues: tuple[Queue, ...] = ()
    nodes: tuple[Node, ...] = ()
    jobs: tuple[BatchJob, ...] | None = None  # Those that wait are in the scheduler's order, where it shows one.
    quotas: tuple[Quota, ...] = ()
    max_array: int | None = None
    host_names: tuple[str, ...] = ()
    disk_mb: int | None = None  # Free in the work folder.
    environments: tuple[str, ...] = ()
    middleware: tuple[str, ...] = ()
    node_access: tuple[str, ...] = ()
    benchmarks: dict[str, float] = field(default_factory=dict)
    url_schemes: tuple[str, ...] = ()  # Those it can move files by.
    storage_elements: tuple[str, ...] = ()  # URLs, or bare host names. Data there is local.
    arc_url: str | None = None  # Of its ARC REST service.
    interfaces: tuple[str, ...] = ()  # The ways of submitting that a directory lists for it.
    error: str | None = None  # Why it could not be asked; it then has no queues.
    flavour: str | None = None  # The dialect that its system's commands are written in, such as torque or openlava.
    caps: tuple[Cap, ...] = ()
    shares_files: bool = True  # Its jobs all see the work folder.
