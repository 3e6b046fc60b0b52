"""Routing queues. One takes any job, but runs only those that fit a destination."""

from msgspec import structs

from jobferry.batch.tally import least
from jobferry.model.cluster import Cap, Limits, Node, Queue


def resolve_routes(queues: list[Queue], enabled: set[str], nodes: dict[str, Node]) -> list[Queue]:
    """Give each routing queue the widest limits and the nodes of the queues that it can reach."""
    by_name = {queue.name: queue for queue in queues}
    return [_resolve(queue, by_name, enabled, nodes) if queue.destinations else queue for queue in queues]


def with_routes(cap: Cap, resolved: list[Queue]) -> Cap:
    """A cap binds too a routing queue that leads nowhere else."""
    routes = (queue.name for queue in resolved if queue.destinations and set(queue.destinations) <= set(cap.queues))
    return structs.replace(cap, queues=(*cap.queues, *routes))


def _resolve(route: Queue, by_name: dict[str, Queue], enabled: set[str], nodes: dict[str, Node]) -> Queue:
    reached = list(route.destinations)
    for name in reached:
        if name in by_name and name in enabled:
            reached += [further for further in by_name[name].destinations if further not in reached]
    if not by_name.keys() >= set(reached):
        return route  # It leads to another server, whose queues are unknown here.
    ends = [by_name[name] for name in reached if name in enabled and not by_name[name].destinations]
    usable = [queue for queue in ends if queue.authorised is not False]
    if not ends:
        return structs.replace(route, closed=route.closed or "without an open destination", starts_jobs=False)
    if not usable:
        return structs.replace(route, authorised=False)
    names = tuple(dict.fromkeys(name for queue in usable for name in queue.nodes or ()))
    return structs.replace(
        route,
        destinations=tuple(queue.name for queue in usable),
        limits=_widest(route.limits, [queue.limits for queue in usable]),
        nodes=names,
        cpus=sum(nodes[name].cpus for name in names),
        free_cpus=min(sum(nodes[name].free_cpus for name in names), sum(queue.free_cpus or 0 for queue in usable)),
    )


def _widest(own: Limits, ends: list[Limits]) -> Limits:
    changes = {}
    for name in Limits.__struct_fields__:
        values = [getattr(limits, name) for limits in ends]
        if None in values:
            continue
        if name.startswith("min"):
            changes[name] = max(getattr(own, name) or 0, min(values)) or None
        elif name.startswith("max"):
            changes[name] = least(getattr(own, name), max(values))
    widest = structs.replace(own, **changes)
    return structs.replace(
        widest,
        default_walltime_s=least(widest.default_walltime_s, widest.max_walltime_s),
        default_cputime_s=least(widest.default_cputime_s, widest.max_total_cputime_s),
    )
