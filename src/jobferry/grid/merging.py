"""One Cluster for each cluster, however many schemas and directories show it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct, structs

from jobferry.grid.listing import UNKNOWN_SYSTEM, Listing, Schema, distinct
from jobferry.model.cluster import Cluster, Queue

S = TypeVar("S", bound=Struct)


def merged(listings: Iterable[Listing]) -> list[Listing]:
    by_host: dict[str, list[Listing]] = {}
    for each in sorted(listings, key=lambda each: (each.cluster.error is not None, each.schema)):
        kept = by_host.setdefault(each.cluster.name, [])
        place = next((number for number, other in enumerate(kept) if _same(other, each)), None)
        if place is None:
            kept.append(each)
        elif each.cluster.error is None:
            kept[place] = _joined(kept[place], each)
    return [each for kept in by_host.values() for each in kept]


def named_apart(listings: Iterable[Listing]) -> list[Cluster]:
    """Sorted by name. Clusters that share a host get their port, and then their batch system, after it."""
    found = list(listings)
    suffixes: list[Callable[[Listing], str]] = [
        lambda each: f":{each.contacts[0].port}" if each.contacts and each.contacts[0].port else "",
        lambda each: f"-{each.cluster.system}",
    ]
    names = [each.cluster.name for each in found]
    for suffix in suffixes:
        pairs = list(zip(names, found, strict=True))
        # A dead directory on the same host must not rename a cluster.
        uses, live_uses = Counter(names), Counter(name for name, each in pairs if not each.cluster.error)
        names = [
            name + suffix(each) if (uses if each.cluster.error else live_uses)[name] > 1 else name
            for name, each in pairs
        ]
    clusters = (
        structs.replace(each.cluster, name=name, host_names=distinct([*each.cluster.host_names, name]))
        for name, each in zip(names, found, strict=True)
    )
    return sorted(clusters, key=lambda cluster: cluster.name)


def _is_arc(each: Listing) -> bool:
    return each.schema is Schema.NORDUGRID or any(name.startswith("org.nordugrid.") for name in each.cluster.interfaces)


def _same(one: Listing, other: Listing) -> bool:
    """Of two on one host."""
    if len({one.cluster.system, other.cluster.system} - {UNKNOWN_SYSTEM}) > 1:
        return False
    ports, other_ports = ({host.port for host in each.contacts if host.port} for each in (one, other))
    if not ports or not other_ports or ports & other_ports:
        return True
    # ARC's older schemas give its GridFTP port, even where it has only REST.
    return one.schema != other.schema and not other.cluster.error and _is_arc(one) and _is_arc(other)


def _filled(first: S, second: S, **decided: Any) -> S:
    """The first, with what only the second knows."""
    gaps = {name: getattr(second, name) for name, value in structs.asdict(first).items() if value in (None, ())}
    return structs.replace(first, **gaps | decided)


def _joined(first: Listing, second: Listing) -> Listing:
    one, other = first.cluster, second.cluster
    queues = {queue.name: queue for queue in one.queues}
    for queue in other.queues:
        queues[queue.name] = _joined_queue(queues[queue.name], queue, second) if queue.name in queues else queue
    quotas = {quota.name: quota for quota in (*other.quotas, *one.quotas)}
    lists = ("host_names", "environments", "middleware", "node_access", "storage_elements", "interfaces")
    cluster = _filled(
        one,
        other,
        system=other.system if one.system == UNKNOWN_SYSTEM else one.system,
        queues=tuple(queues.values()),
        quotas=tuple(quotas.values()),
        benchmarks=other.benchmarks | one.benchmarks,
        **{name: distinct([*getattr(one, name), *getattr(other, name)]) for name in lists},
    )
    return Listing(first.schema, cluster, distinct([*first.contacts, *second.contacts]))


def _joined_queue(one: Queue, other: Queue, source: Listing) -> Queue:
    decided: dict[str, Any] = {
        "closed": one.closed,
        "limits": _filled(one.limits, other.limits),
        "benchmarks": other.benchmarks | one.benchmarks,
    }
    if source.schema is not Schema.GLUE2:
        # GLUE 2 only implies a queue's size.
        decided["cpus"] = other.cpus or one.cpus
    if source.schema is Schema.NORDUGRID:
        # Only this schema has entries for the user in person.
        if other.authorised is not None:
            decided["authorised"] = other.authorised
        if other.free_cpus_for:
            decided |= {"free_cpus": other.free_cpus, "free_cpus_for": other.free_cpus_for}
    return _filled(one, other, **decided)
