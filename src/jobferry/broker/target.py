"""A queue as the broker sees it, with the jobs it has placed there since the picture was taken."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from msgspec import Struct, structs

from jobferry.broker.backlog import load_under
from jobferry.broker.correction import NO_CORRECTION
from jobferry.broker.nodes import NodeKind, kind_of
from jobferry.broker.pool import Pool
from jobferry.broker.supply import Supply
from jobferry.model.cluster import Cluster, Node, Queue
from jobferry.model.job import Resources
from jobferry.model.software import split_version

NO_LIMIT = 10**9
_MOST_SPEED = 4  # A score further from the others is more likely in another unit.


class Allowance(Struct):
    """A cap on submitted jobs, as it fills up."""

    name: str
    limit: int
    used: int
    complaint: str = ""  # Where the cap is a guess, made from a refusal.


class Target:
    def __init__(
        self, cluster: Cluster, queue: Queue, nodes: list[Node], allowances: list[Allowance], pool: Pool
    ) -> None:
        self.cluster = cluster
        self.queue = queue
        self.label = f"{cluster.name}/{queue.name}"
        self.nodes = nodes
        self.allowances = allowances
        self.pool = pool
        self.correction = NO_CORRECTION
        self.speed = 1.0  # Against the median of the queues that publish a benchmark.
        self.size = queue.cpus or queue.max_running or None
        self.idle_cpus = max([queue.free_cpus or 0, *(cpus for cpus, _ in queue.free_cpus_for)])  # For any job.
        self.queued = queue.queued or 0
        self.running = queue.running or 0
        self.taken_cpus = 0
        self.taken_gpus = 0
        self.packed_queued = 0  # Those of `queued` that take no place of their own in the queue.
        self.destinations: list[Target] = []  # Of a routing queue, if all of them are in the picture.
        self.last_filter: Callable[[Resources, Target], object] | None = None  # To reject a job; it is tried first.
        self.last_resort = False
        self.barred = False  # Its cluster fails the jobs, so it gets only those that fit nowhere else.

    @cached_property
    def node_kinds(self) -> Counter[NodeKind]:
        return Counter(kind_of(node, self.queue.limits) for node in self.nodes)

    @cached_property
    def working_kinds(self) -> Counter[NodeKind]:
        return Counter(kind_of(node, self.queue.limits) for node in self.nodes if node.up)

    @cached_property
    def free_kinds(self) -> Counter[NodeKind]:
        return Counter(kind_of(node, self.queue.limits, free=True) for node in self.nodes if node.free_cpus)

    @cached_property
    def architectures(self) -> frozenset[str]:
        listed = {node.architecture for node in self.nodes} | {self.queue.architecture}
        return frozenset(name for name in listed if name)

    def queue_now(self) -> Queue:
        free_cpus = self.queue.free_cpus and max(0, self.queue.free_cpus - self.taken_cpus)
        return structs.replace(
            self.queue, queued=self.queued - self.packed_queued, running=self.running, free_cpus=free_cpus
        )

    @property
    def room(self) -> int:
        """For further batch jobs."""
        room = NO_LIMIT if self.queue.max_queued is None else self.queue.max_queued - self.queued + self.packed_queued
        for allowance in self.allowances:
            room = min(room, allowance.limit - allowance.used)
        return room

    @property
    def disk_mb(self) -> int | None:
        return self.cluster.disk_mb if self.queue.disk_mb is None else self.queue.disk_mb

    @cached_property
    def environments(self) -> tuple[str, ...]:
        return (*self.cluster.environments, *self.queue.environments)

    @cached_property
    def operating_systems(self) -> frozenset[tuple[str, ...]]:
        """Each with all the names it goes by."""
        systems = [*((node.opsys,) for node in self.nodes if node.opsys), self.queue.opsys]
        return frozenset((*names, *(split_version(name)[0] for name in names)) for names in systems if names)


def targets_of(cluster: Cluster) -> list[Target]:
    nodes = {node.name: node for node in cluster.nodes}
    allowances = [(quota.queues, Allowance(quota.name, quota.limit, quota.used)) for quota in cluster.quotas]
    pools: dict[tuple[str, ...] | str, Pool] = {}
    caps = [(cap, Supply(partial(load_under, cap, cluster))) for cap in cluster.caps]
    targets = []
    for queue in cluster.queues:
        own_nodes = [nodes[name] for name in queue.nodes or () if name in nodes]
        pool = pools.setdefault(queue.nodes or queue.name, Pool(cluster, queue, own_nodes, caps))
        own_allowances = [allowance for queues, allowance in allowances if queue.name in queues]
        targets.append(Target(cluster, queue, own_nodes, own_allowances, pool))
    by_name = {target.queue.name: target for target in targets}
    for target in targets:
        if by_name.keys() >= set(target.queue.destinations):
            target.destinations = [by_name[name] for name in target.queue.destinations]
    return targets


def rate_speeds(targets: Sequence[Target]) -> None:
    """By the benchmark that most of them publish."""
    scores = [{**target.cluster.benchmarks, **target.queue.benchmarks} for target in targets]
    names = Counter(name for published in scores for name, score in published.items() if 0 < score < math.inf)
    for name, _ in names.most_common(1):
        rated = [(target, own[name]) for target, own in zip(targets, scores, strict=True) if own.get(name, 0) > 0]
        middle = sorted(score for _, score in rated)[len(rated) // 2]
        for target, score in rated:
            target.speed = min(_MOST_SPEED, max(1 / _MOST_SPEED, score / middle))
