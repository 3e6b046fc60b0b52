"""Dividing a cluster's nodes into subclusters of like hardware."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from jobferry.model.cluster import Node
from jobferry.provider.hardware import Hardware, Hosts
from jobferry.provider.host_index import HostIndex, distinct_hosts

# Like machines report sizes that differ by a few megabytes.
_MEMORY_TOLERANCE = 0.03


class Subcluster(Struct, frozen=True):
    name: str
    nodes: list[Node]
    hardware: Hardware  # Of one node.
    logical_cpus: int | None
    physical_cpus: int | None


def as_one(name: str, nodes: list[Node], hosts: Hosts) -> Subcluster:
    """Described by the first node that the site describes, or else by the kind of node that has most CPUs."""
    groups = _like_nodes(nodes)
    described = next(iter(hosts.names), "")
    typical = HostIndex((node.name, group) for group in groups for node in group).find(described)
    return _subcluster(
        name, nodes, typical[0] if typical else max(groups, key=_working_cpus, default=[]), hosts, described
    )


def as_many(nodes: list[Node], hosts: Hosts, named: Sequence[str]) -> list[Subcluster]:
    """A named node gives its name to those like it. A further one, or one that is not listed, stands alone."""
    groups = _like_nodes(nodes)
    places = HostIndex((node.name, (number, node)) for number, group in enumerate(groups) for node in group)
    leaders: list[dict[str, Node]] = [{} for _ in groups]
    unlisted = []
    for name in distinct_hosts(named):
        if found := places.find(name):
            number, node = found[0]
            leaders[number][name] = node
        else:
            unlisted.append(_subcluster(name, [], [], hosts, name))
    subclusters = []
    for group, its_leaders in zip(groups, leaders, strict=True):
        name, *others = its_leaders or [min(node.name for node in group)]
        apart = {its_leaders[other].name for other in others}
        members = {name: [node for node in group if node.name not in apart]} | {
            other: [its_leaders[other]] for other in others
        }
        subclusters += [_subcluster(leader, alike, alike, hosts, leader) for leader, alike in members.items()]
    return subclusters + unlisted


def _working_cpus(nodes: Collection[Node]) -> int:
    return sum(node.cpus for node in nodes if node.up)


def _like_nodes(nodes: list[Node]) -> list[list[Node]]:
    """Nodes that are down report little, so they are left out unless all are."""
    usable = [node for node in nodes if node.cpus]
    kinds: dict[object, list[list[Node]]] = {}
    for node in sorted([node for node in usable if node.up] or usable, key=lambda node: node.memory_mb or 0):
        gpus = tuple((gpu.type, gpu.count) for gpu in node.gpus)
        system = (node.opsys or "").split(".")[0]
        groups = kinds.setdefault((node.cpus, node.sockets, node.cpu_model, node.architecture, system, gpus), [])
        if not groups or (node.memory_mb or 0) > (groups[-1][0].memory_mb or 0) * (1 + _MEMORY_TOLERANCE):
            groups.append([])
        groups[-1].append(node)
    return sorted(
        (group for groups in kinds.values() for group in groups), key=lambda group: min(n.name for n in group)
    )


def _subcluster(name: str, nodes: list[Node], typical: list[Node], hosts: Hosts, described: str) -> Subcluster:
    """`typical` begins with the node that has least memory."""
    hardware = hosts.describe(described, Hardware.of(typical[0]) if typical else Hardware())
    working = [node for node in nodes if node.up and node.cpus]
    alike = {node.name for node in typical}

    def total(stated: int | None, listed: dict[str, int | None]) -> int | None:
        counts = (
            [stated if stated and node in alike else count for node, count in listed.items()] if nodes else [stated]
        )
        return None if None in counts else sum(filter(None, counts))

    logical_cpus = total(hardware.cpus, {node.name: node.cpus for node in working})
    physical_cpus = total(hardware.sockets, {node.name: node.sockets for node in working})
    if typical:
        hardware = structs.replace(
            hardware, cpus=hardware.cpus or typical[0].cpus, sockets=hardware.sockets or typical[0].sockets
        )
    return Subcluster(name, nodes, hardware, logical_cpus, physical_cpus)
