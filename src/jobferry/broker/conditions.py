"""A job's conditions on cluster, queue, disk, hardware and software, tried on one target."""

import operator
from collections.abc import Callable, Iterable

from jobferry.broker.rejection import Reason, Rejection
from jobferry.broker.target import Target
from jobferry.model import software
from jobferry.model.cluster import plain_architecture
from jobferry.model.job import Attribute, Condition, Requirement, conditions_in
from jobferry.model.units import format_megabytes

# A job's disk is what it needs, so `=` asks for at least that much.
_DISK_OPERATORS = {
    "=": operator.ge,
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "!=": operator.ne,
}
_NONE_KNOWN = {
    Reason.ENVIRONMENT: "it lists none; see `environments` in clusters.toml",
    Reason.NODE_ACCESS: "that is not known of it; see `node_access` in clusters.toml",
}


def _agrees(condition: Condition, matches: bool) -> bool:
    return matches == (condition.operator == "=")


def _cluster(condition: Condition, target: Target) -> Rejection | None:
    cluster = target.cluster
    if condition.attribute is Attribute.CLUSTER_NAME:
        matches = condition.value in (cluster.name, *cluster.host_names)
    else:
        matches = any(condition.value.lower() in name.lower() for name in (cluster.name, *cluster.host_names))
    if _agrees(condition, matches):
        return None
    return Rejection(Reason.CLUSTER, f"does not meet cluster {condition.operator} {condition.value}")


def _system(condition: Condition, target: Target) -> Rejection | None:
    if _agrees(condition, condition.value == target.cluster.system):
        return None
    # It counts as a cluster that was not asked for, so a queue of the right system is always the nearer miss.
    return Rejection(Reason.CLUSTER, f"runs {target.cluster.system}, and the script is for {condition.value}")


def _queue(condition: Condition, target: Target) -> Rejection | None:
    if _agrees(condition, condition.value in (target.queue.name, target.label)):
        return None
    return Rejection(Reason.QUEUE, f"does not meet {condition}")


def _disk(condition: Condition, target: Target) -> Rejection | None:
    free_mb, wanted_mb = target.disk_mb, int(condition.value)
    if free_mb is None or _DISK_OPERATORS[condition.operator](free_mb, wanted_mb):
        return None
    detail = f"has {format_megabytes(free_mb)} of disk free; the job asks for {condition} MB"
    return Rejection(Reason.DISK, detail, abs(wanted_mb - free_mb) / max(wanted_mb, free_mb))


def _lacking(reason: Reason, condition: Condition, offered: Iterable[str]) -> Rejection:
    name = software.split_version(condition.value)[0]
    listed = sorted(offered)
    akin = [entry for entry in listed if software.split_version(entry)[0] == name]
    shown = f"it has {', '.join((akin or listed)[:5])}" if listed else _NONE_KNOWN.get(reason, "it publishes none")
    return Rejection(reason, f"does not meet {condition} ({shown})", 0.5 if akin else 1)


def _architecture(condition: Condition, target: Target) -> Rejection | None:
    """Every node must do, as the batch system may pick any."""
    wanted = plain_architecture(condition.value)
    if all(_agrees(condition, plain_architecture(name) == wanted) for name in target.architectures or [""]):
        return None
    return _lacking(Reason.ARCHITECTURE, condition, target.architectures)


def _opsys(condition: Condition, target: Target) -> Rejection | None:
    systems = target.operating_systems
    # The bare name, which comes second, is older than every version; it must not meet `<`.
    ordering = condition.operator not in ("=", "!=")
    offered = [names[: len(names) // 2] if ordering else names for names in systems] or [()]
    if all(software.satisfied(names, condition.operator, condition.value) for names in offered):
        return None
    return _lacking(Reason.OPSYS, condition, [names[0] for names in systems])


def _listed(reason: Reason, attribute: str) -> Callable[[Condition, Target], Rejection | None]:
    def check(condition: Condition, target: Target) -> Rejection | None:
        offered = operator.attrgetter(attribute)(target)
        if software.satisfied(offered, condition.operator, condition.value):
            return None
        return _lacking(reason, condition, offered)

    return check


_CHECKS = {
    Attribute.CLUSTER_NAME: _cluster,
    Attribute.CLUSTER: _cluster,
    Attribute.SYSTEM: _system,
    Attribute.QUEUE: _queue,
    Attribute.DISK: _disk,
    Attribute.ARCHITECTURE: _architecture,
    Attribute.OPSYS: _opsys,
    Attribute.MIDDLEWARE: _listed(Reason.MIDDLEWARE, "cluster.middleware"),
    Attribute.ENVIRONMENT: _listed(Reason.ENVIRONMENT, "environments"),
    Attribute.NODE_ACCESS: _listed(Reason.NODE_ACCESS, "cluster.node_access"),
}


def unmet(requirements: tuple[Requirement, ...], target: Target) -> list[Rejection]:
    """Of a choice that fails, the nearest option speaks."""
    rejections = []
    for requirement in requirements:
        if isinstance(requirement, Condition):
            if rejection := _CHECKS[requirement.attribute](requirement, target):
                rejections.append(rejection)
        else:
            nearest = min((unmet(option, target) for option in requirement.options), key=len)
            rejections += nearest
    return rejections


def _conditions_met(requirements: tuple[Requirement, ...], target: Target) -> Iterable[Condition]:
    for requirement in requirements:
        if isinstance(requirement, Condition):
            yield requirement
        else:
            yield from _conditions_met(next(o for o in requirement.options if not unmet(o, target)), target)


def environments_for(requirements: tuple[Requirement, ...], target: Target) -> tuple[tuple[str, ...], ...]:
    """The environments to set up on a target that meets the requirements, each with its arguments.

    One entry serves all the conditions on a name where it can, so >=A-1 with <A-2 does not load two versions.
    """
    wanted = [
        condition
        for condition in _conditions_met(requirements, target)
        if condition.attribute is Attribute.ENVIRONMENT and condition.operator != "!="
    ]
    chosen: dict[str, tuple[str, ...]] = {}
    for condition in wanted:
        name = software.split_version(condition.value)[0]
        entries = [e for e in target.environments if software.meets(e, condition.operator, condition.value)]
        related = [other for other in wanted if software.split_version(other.value)[0] == name]
        best = [e for e in entries if all(software.meets(e, other.operator, other.value) for other in related)]
        entry = software.highest(best or entries)
        chosen[entry] = chosen.get(entry, ()) + condition.arguments
    return tuple((entry, *arguments) for entry, arguments in chosen.items())


def named_clusters(requirements: tuple[Requirement, ...]) -> set[str]:
    return {
        condition.value
        for condition in conditions_in(requirements)
        if condition.attribute in (Attribute.CLUSTER, Attribute.CLUSTER_NAME) and condition.operator == "="
    }
