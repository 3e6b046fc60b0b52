"""The acceptance tests of the specification's step 1. Placing and explaining both use FILTERS.

A new filter is a function here and its name in FILTERS, or in _SIZE_FILTERS if a route's destinations must pass it too.
It sees only a job's resources and what does not change as jobs are placed, since its answer is kept for like jobs.
"""

import math
from collections.abc import Callable

from msgspec import structs

from jobferry.broker.conditions import unmet
from jobferry.broker.nodes import share_of, usable
from jobferry.broker.rejection import PASSING_REASONS, Reason, Rejection
from jobferry.broker.target import Target
from jobferry.model.job import CLOCK_BENCHMARK, Job, Resources, Source
from jobferry.model.replicas import Catalogue, nearest_replica
from jobferry.model.units import counted, format_duration, format_megabytes

UNKNOWN_CLOCK_MHZ = 1000


def _above(
    reason: Reason, wanted: int | None, limit: int | None, show: Callable[[int], str], per: str = ""
) -> Rejection | None:
    """Accept a queue that publishes no limit: many sites omit it."""
    if wanted is None or limit is None or wanted <= limit:
        return None
    return Rejection(reason, f"allows {show(limit)}{per}; the job needs {show(wanted)}", 1 - limit / wanted)


def _below(wanted: int | None, least: int | None, show: Callable[[int], str]) -> Rejection | None:
    if wanted is None or least is None or wanted >= least:
        return None
    return Rejection(Reason.TOO_SMALL, f"takes jobs of {show(least)} or more, not {show(wanted)}", 1 - wanted / least)


def _cpus(count: int) -> str:
    return counted(count, "CPU")


def _nodes(count: int) -> str:
    return counted(count, "node")


def _gpus(count: int) -> str:
    return counted(count, "GPU")


def walltime_on(resources: Resources, target: Target) -> int | None:
    """The time limit to ask this target for."""
    if resources.references:
        scores = {CLOCK_BENCHMARK: UNKNOWN_CLOCK_MHZ, **target.cluster.benchmarks, **target.queue.benchmarks}
        times = [
            math.ceil(reference.seconds * reference.score / scores[reference.benchmark])
            for reference in resources.references
            if scores.get(reference.benchmark)
        ]
        return max(times, default=None)
    return resources.walltime_s or (resources.cputime_s and math.ceil(resources.cputime_s / resources.cpus))


def active(resources: Resources, target: Target) -> Rejection | None:
    closed = target.queue.closed
    return None if closed is None else Rejection(Reason.INACTIVE, f"is {closed}")


def authorised(resources: Resources, target: Target) -> Rejection | None:
    """Where that is unknown, submitting will tell."""
    if target.queue.authorised is False:
        return Rejection(Reason.NOT_AUTHORISED, "is not open to you or your account")
    return None


def enough_time(resources: Resources, target: Target) -> Rejection | None:
    limits, walltime_s = target.queue.limits, walltime_on(resources, target)
    if walltime_s is None:
        if not resources.references:
            return None
        wanted = " or ".join(reference.benchmark for reference in resources.references)
        return Rejection(Reason.BENCHMARK, f"publishes no score for {wanted}")
    total_s = resources.cputime_s or walltime_s * resources.cpus
    each_s = math.ceil(total_s / resources.cpus)
    return (
        _above(Reason.TIME, walltime_s, limits.max_walltime_s, format_duration)
        or _above(Reason.TIME, total_s, limits.max_total_cputime_s, format_duration, " of CPU time")
        or (
            _above(Reason.TIME, each_s, limits.max_cputime_s, format_duration, " of CPU time for each CPU")
            if limits.max_total_cputime_s is None
            else None
        )
        or _below(each_s, limits.min_cputime_s, format_duration)
    )


def enough_cpus(resources: Resources, target: Target) -> Rejection | None:
    limits, share = target.queue.limits, share_of(resources)
    widest = max((kind.cpus for kind in target.node_kinds), default=limits.max_cpus_per_node)
    total = sum(kind.cpus * count for kind, count in target.node_kinds.items()) or target.queue.cpus or None
    return (
        _above(Reason.CPUS, share.cpus, widest, _cpus, " on a node")
        or _above(Reason.CPUS, resources.cpus, limits.max_cpus, _cpus)
        or _above(Reason.CPUS, resources.cpus, total, _cpus, " in all")
        or _below(resources.cpus, limits.min_cpus, _cpus)
    )


def enough_nodes(resources: Resources, target: Target) -> Rejection | None:
    limits = target.queue.limits
    present = None if target.queue.nodes is None else len(target.queue.nodes)
    return (
        _above(Reason.NODES, resources.fixed_nodes, limits.max_nodes, _nodes)
        or _above(Reason.NODES, resources.fixed_nodes or 1, present, _nodes, " in all")
        or _below(resources.fixed_nodes or resources.task_count, limits.min_nodes, _nodes)
    )


def enough_memory(resources: Resources, target: Target) -> Rejection | None:
    if resources.memory_mb is None:
        return None
    limits = target.queue.limits
    sizes = [kind.memory_mb for kind in target.node_kinds] or [limits.max_memory_per_node_mb]
    largest = None if None in sizes else max(size or 0 for size in sizes)
    return _above(Reason.MEMORY, share_of(resources).memory_mb, largest, format_megabytes, " on a node") or _above(
        Reason.MEMORY, resources.memory_mb, limits.max_memory_mb, format_megabytes
    )


def enough_gpus(resources: Resources, target: Target) -> Rejection | None:
    """GPUs are rare, so a queue that publishes none has none."""
    limits = target.queue.limits
    if not resources.gpus:
        return _below(0, limits.min_gpus, _gpus)
    unlisted = 0 if resources.gpu_type else limits.max_gpus or 0
    most = max((kind.gpu_count(resources.gpu_type) for kind in target.node_kinds), default=unlisted)
    if not most:
        others = sorted({name for kind in target.node_kinds for name, _ in kind.gpus if name})
        kind = f"{resources.gpu_type} " if resources.gpu_type else ""
        return Rejection(Reason.GPUS, f"has no {kind}GPUs" + (f", only {', '.join(others)}" if others else ""))
    return (
        _above(Reason.GPUS, share_of(resources).gpus, most, _gpus, " on a node")
        or _above(Reason.GPUS, resources.gpus, limits.max_gpus, _gpus)
        or _below(resources.gpus, limits.min_gpus, _gpus)
    )


def fits_the_nodes(resources: Resources, target: Target) -> Rejection | None:
    """The largest memory and the GPUs may be on different nodes. Speaks only where the single tests pass."""
    max_nodes = target.queue.limits.max_nodes
    if not target.nodes or usable(resources, target.working_kinds, max_nodes):
        return None
    if any(test(resources, target) for test in (enough_cpus, enough_nodes, enough_memory, enough_gpus)):
        return None
    if usable(resources, target.node_kinds, max_nodes):
        return Rejection(Reason.NODES_DOWN, "has the nodes for it, but they are down or drained")
    if not usable(structs.replace(resources, memory_mb=None, gpus=0), target.node_kinds, max_nodes):
        return Rejection(Reason.NODES, "has too few nodes with that many CPUs")
    return Rejection(Reason.COMBINATION, "has too few nodes with those CPUs, memory and GPUs together")


_SIZE_FILTERS = (enough_time, enough_cpus, enough_nodes, enough_memory, enough_gpus, fits_the_nodes)


def _misfit(resources: Resources, target: Target) -> Rejection | None:
    return next(filter(None, (test(resources, target) for test in _SIZE_FILTERS)), None)


def fits_a_destination(resources: Resources, target: Target) -> Rejection | None:
    """A routing queue keeps for ever a job that fits none. Speaks only where its own, widest limits pass."""
    if not target.destinations or _misfit(resources, target):
        return None
    misfits = []
    for destination in target.destinations:
        if not (misfit := _misfit(resources, destination)):
            return None
        misfits.append((misfit, destination.queue.name))
    nearest, name = min(misfits, key=lambda pair: (pair[0].reason not in PASSING_REASONS, pair[0].shortfall))
    return structs.replace(nearest, detail=f"routes to no queue that fits: {name} {nearest.detail}")


FILTERS = (active, authorised, *_SIZE_FILTERS, fits_a_destination)


def reaches_the_data(job: Job, target: Target, catalogue: Catalogue) -> Rejection | None:
    urls = [entry.location for entry in job.inputs if entry.source is Source.URL]
    for url in (*urls, *(output.url for output in job.outputs or () if output.url)):
        if (scheme := url.partition(":")[0].lower()) not in target.cluster.url_schemes:
            return Rejection(Reason.DATA, f"cannot transfer files by {scheme}://")
    for entry in job.inputs:
        if entry.source is Source.CATALOGUE and not nearest_replica(catalogue, entry.location, target.cluster):
            return Rejection(Reason.DATA, f"neither holds rc:{entry.location} nor can download it")
    return None


def lasting_rejections(job: Job, target: Target, catalogue: Catalogue) -> list[Rejection]:
    """All that do not change as jobs are placed."""
    found = [*(test(job.resources, target) for test in FILTERS), reaches_the_data(job, target, catalogue)]
    return unmet(job.requires, target) + [rejection for rejection in found if rejection]


def passes(job: Job, target: Target, catalogue: Catalogue) -> bool:
    """Whether there are no lasting rejections, found with less work."""
    resources = job.resources
    if (job.requires and unmet(job.requires, target)) or (target.last_filter and target.last_filter(resources, target)):
        return False
    for test in FILTERS:
        if test(resources, target):
            target.last_filter = test
            return False
    return not reaches_the_data(job, target, catalogue)


def has_room(target: Target) -> Rejection | None:
    if target.room > 0:
        return None
    for allowance in target.allowances:
        if allowance.used >= allowance.limit and allowance.complaint:
            return Rejection(Reason.FULL, f"takes no more for now ({allowance.complaint})")
        if allowance.used >= allowance.limit:
            return Rejection(Reason.FULL, f"is full ({allowance.used} of {allowance.limit} jobs for {allowance.name})")
    return Rejection(
        Reason.FULL, f"is full ({target.queued - target.packed_queued} of {target.queue.max_queued} queued)"
    )
