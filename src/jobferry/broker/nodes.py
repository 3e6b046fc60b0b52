"""Whether a job's tasks, memory and GPUs can be laid out on a set of nodes."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from jobferry.model.cluster import Limits, Node
from jobferry.model.job import Resources


class NodeKind(NamedTuple):
    cpus: int
    memory_mb: int | None
    gpus: tuple[tuple[str | None, int], ...]

    def gpu_count(self, gpu_type: str | None) -> int:
        wanted = gpu_type.lower() if gpu_type else None
        return sum(count for kind, count in self.gpus if wanted in (None, (kind or "").lower()))


def kind_of(node: Node, limits: Limits, free: bool = False) -> NodeKind:
    """What one job may have of the node: at best or, with `free`, now."""
    cpus, memory_mb = (node.free_cpus, node.free_memory_mb) if free else (node.cpus, node.memory_mb)
    memories = [limit for limit in (memory_mb, node.memory_mb, limits.max_memory_per_node_mb) if limit is not None]
    return NodeKind(
        min(cpus, limits.max_cpus_per_node or cpus),
        min(memories, default=None),
        tuple((gpus.type, gpus.free if free else gpus.count) for gpus in node.gpus),
    )


class Share(NamedTuple):
    """The least that must lie on one node, and how many such shares the job has."""

    cpus: int
    memory_mb: int
    gpus: int
    number: int


@lru_cache(maxsize=256)
def share_of(resources: Resources) -> Share:
    number = resources.fixed_nodes or resources.task_count
    return Share(
        math.ceil(resources.task_count / number) * resources.cpus_per_task,
        math.ceil((resources.memory_mb or 0) / number),
        math.ceil(resources.gpus / number) if resources.fixed_nodes else min(resources.gpus, 1),
        number,
    )


def _room(resources: Resources, share: Share, kinds: Counter[NodeKind]) -> dict[NodeKind, int]:
    """How many shares a node of each kind holds."""
    room = {}
    for kind in kinds:
        if not share.gpus or kind.gpu_count(resources.gpu_type) >= share.gpus:
            shares = kind.cpus // share.cpus
            if share.memory_mb and kind.memory_mb is not None:
                shares = min(shares, kind.memory_mb // share.memory_mb)
            if shares:
                room[kind] = shares
    return room


def side_by_side(resources: Resources, kinds: Counter[NodeKind]) -> int:
    """About how many such jobs the nodes hold at once."""
    share = share_of(resources)
    room = _room(resources, share, kinds)
    count = sum([kinds[kind] * shares for kind, shares in room.items()]) // share.number
    if resources.exclusive:
        count = min(count, sum(kinds[kind] for kind in room) // (resources.fixed_nodes or 1))
    if resources.gpus:
        count = min(count, sum(kinds[kind] * kind.gpu_count(resources.gpu_type) for kind in room) // resources.gpus)
    return count


def usable(resources: Resources, kinds: Counter[NodeKind], max_nodes: int | None = None) -> dict[NodeKind, int]:
    """The nodes that the job can use; none unless together they hold all of it."""
    share = share_of(resources)
    room = _room(resources, share, kinds)
    if share.number == 1:
        return {kind: kinds[kind] for kind in room}
    if resources.fixed_nodes:
        room = dict.fromkeys(room, 1)
    held = gpus = 0
    nodes_left = min(max_nodes or share.number, share.number)
    for kind in sorted(room, key=lambda kind: (-room[kind], -kind.gpu_count(resources.gpu_type))):
        nodes = min(kinds[kind], nodes_left)
        nodes_left -= nodes
        held += nodes * room[kind]
        gpus += nodes * kind.gpu_count(resources.gpu_type)
    enough = held >= share.number and gpus >= resources.gpus
    return {kind: kinds[kind] for kind in room} if enough else {}
