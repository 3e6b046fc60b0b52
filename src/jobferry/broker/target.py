"""A queue as the broker sees it, with the jobs it has placed there since the picture was taken."""

from collections import Counter
from functools import cached_property

from msgspec import Struct, structs

from jobferry.broker.nodes import NodeKind, kind_of
from jobferry.model.cluster import Cluster, Node, Queue
from jobferry.model.software import split_version

NO_LIMIT = 10**9


class Allowance(Struct):
    """A cap on submitted jobs, as it fills up."""

    name: str
    limit: int
    used: int
    complaint: str = ""  # Where the cap is a guess, made from a refusal.


class Target:
    def __init__(self, cluster: Cluster, queue: Queue, nodes: list[Node], allowances: list[Allowance]) -> None:
        self.cluster = cluster
        self.queue = queue
        self.label = f"{cluster.name}/{queue.name}"
        self.nodes = nodes
        self.allowances = allowances
        self.queued = queue.queued or 0
        self.running = queue.running or 0
        self.taken_cpus = 0
        self.taken_gpus = 0
        self.packed_queued = 0  # Those of `queued` that take no place of their own in the queue.
        self.destinations: list[Target] = []  # Of a routing queue, if all of them are in the picture.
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
    targets = [
        Target(
            cluster,
            queue,
            [nodes[name] for name in queue.nodes or () if name in nodes],
            [allowance for queues, allowance in allowances if queue.name in queues],
        )
        for queue in cluster.queues
    ]
    by_name = {target.queue.name: target for target in targets}
    for target in targets:
        if by_name.keys() >= set(target.queue.destinations):
            target.destinations = [by_name[name] for name in target.queue.destinations]
    return targets
