"""A computing element's figures: one queue's counts and limits, as the specification defines them."""

from collections import Counter

from msgspec import Struct, field

from jobferry.batch.tally import first, least
from jobferry.model.cluster import Cluster, Node, Queue
from jobferry.model.units import DAY
from jobferry.provider.options import Options
from jobferry.provider.schema import NEVER_S, STATUSES

_CONDOR_TOTAL_JOBS_FACTOR = 2
_CONDOR_DEFAULT_LIMIT_S = DAY
_ASSUMED_WALLTIME_S = DAY
_PRIORITY_UNDEFINED = 0
_SHORTEST_WORST_S = 2  # So that only an immediate start gives an estimate of 0.


class Element(Struct):
    """An absent limit is no limit."""

    queue: Queue
    nodes: list[Node]
    status: str
    priority: int
    running: int
    waiting: int
    cpus: int
    free_cpus: int
    used_cpus: int | None
    max_used_cpus: int | None
    max_running: int | None
    max_total: int | None
    max_walltime_s: int | None
    max_cputime_s: int | None
    obtainable_walltime_s: int | None
    obtainable_cputime_s: int | None
    elapsed_s: list[int]  # Of each running job.
    cpu_power: float | None = None
    total_is_enforced: bool = True
    runs_in: str | None = None  # The RMS execution queue.
    routes_to: list["Element"] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.running + self.waiting

    @property
    def free_slots(self) -> int:
        """The free CPUs that the queue's own limits let it use."""
        room = least(
            self.free_cpus,
            None if self.max_running is None else self.max_running - self.running,
            None if self.max_used_cpus is None else self.max_used_cpus - (self.used_cpus or 0),
            sum(destination.free_slots for destination in self.routes_to) if self.routes_to else None,
        )
        return max(0, room or 0) if self.status == "Production" else 0

    @property
    def max_waiting(self) -> int | None:
        if self.max_total is None or not self.total_is_enforced:
            return None
        return max(self.waiting, self.max_total - (self.max_running or 0))

    def follow(self, execution: "Element") -> None:
        """Become an RMS submission queue, whose jobs run in `execution`."""
        self.runs_in = execution.queue.name
        shared = ("running", "nodes", "cpus", "free_cpus", "used_cpus", "max_used_cpus", "cpu_power", "elapsed_s")
        for name in shared:
            setattr(self, name, getattr(execution, name))
        for name in ("max_running", "max_total", "max_walltime_s", "obtainable_walltime_s"):
            setattr(self, name, least(getattr(self, name), getattr(execution, name)))

    def raise_illegal_maxima(self) -> None:
        if self.max_running is not None:
            self.max_running = max(self.max_running, self.running)
        if self.max_total is not None:
            self.max_total = max(self.max_total, self.total)

    def worst_response_s(self, idle_job_threshold: float) -> int:
        if self.routes_to and self.status == "Production":
            return min(destination.worst_response_s(idle_job_threshold) for destination in self.routes_to)
        if self.free_slots and (self.waiting / self.total if self.total else 0) <= idle_job_threshold:
            return 0
        slots = min(count for count in (self.cpus, self.max_running, self.cpu_power) if count is not None)
        if not slots:
            return NEVER_S
        each_s = self.max_walltime_s or self.max_cputime_s or _ASSUMED_WALLTIME_S
        # An empty queue that cannot start a job still waits for one, of another queue, to end.
        work_s = max(self.total, 1) * each_s - sum(min(elapsed_s, each_s) for elapsed_s in self.elapsed_s)
        return min(NEVER_S, max(_SHORTEST_WORST_S, int(round(work_s / slots, 6))))


def build_elements(cluster: Cluster, options: Options) -> dict[str, Element]:
    nodes = {node.name: node for node in cluster.nodes}
    elapsed_s: dict[str, list[int]] = {}
    for job in cluster.jobs or ():
        if job.elapsed_s:
            elapsed_s.setdefault(job.queue, []).append(job.elapsed_s)
    max_total: dict[str, int] = {}
    for quota in cluster.quotas:
        max_total |= {name: min(quota.limit, max_total.get(name, quota.limit)) for name in quota.queues}
    elements = {
        queue.name: _element(
            queue, [nodes[name] for name in queue.nodes or ()], max_total.get(queue.name), elapsed_s.get(queue.name, [])
        )
        for queue in cluster.queues
    }
    if rules := _RULES.get(cluster.system):
        rules(list(elements.values()), options)
    return elements


def _element(queue: Queue, nodes: list[Node], max_total: int | None, elapsed_s: list[int]) -> Element:
    cputime_s = least(queue.limits.max_cputime_s, queue.limits.max_total_cputime_s)
    return Element(
        queue=queue,
        nodes=nodes,
        status=STATUSES[queue.takes_jobs, queue.starts_jobs],
        priority=_PRIORITY_UNDEFINED if queue.priority is None else queue.priority,
        running=queue.running or 0,
        waiting=queue.queued or 0,
        cpus=sum(node.cpus for node in nodes if node.up),
        free_cpus=sum(node.free_cpus for node in nodes),
        used_cpus=queue.used_cpus,
        max_used_cpus=queue.max_used_cpus,
        max_running=queue.max_running,
        max_total=max_total,
        max_walltime_s=queue.limits.max_walltime_s,
        max_cputime_s=cputime_s,
        obtainable_walltime_s=queue.limits.max_walltime_s,
        obtainable_cputime_s=cputime_s,
        elapsed_s=elapsed_s,
    )


def _pbs_rules(elements: list[Element], _: Options) -> None:
    """Without a maximum, the default is what stops a job that asks for nothing."""
    executing = {element.queue.name: element for element in elements if not element.queue.destinations}
    for element in elements:
        element.routes_to = [executing[name] for name in element.queue.destinations if name in executing]
        element.max_walltime_s = first(element.max_walltime_s, element.queue.limits.default_walltime_s)
        element.max_cputime_s = first(element.max_cputime_s, element.queue.limits.default_cputime_s)


def _lsf_rules(elements: list[Element], _: Options) -> None:
    queues_served = Counter(node.name for element in elements for node in element.nodes)
    for element in elements:
        element.max_total = element.max_running = first(element.max_running, element.cpus)
        element.total_is_enforced = False
        element.cpu_power = sum(node.cpus / queues_served[node.name] for node in element.nodes if node.up)


def _condor_rules(elements: list[Element], options: Options) -> None:
    for element in elements:
        element.max_total = first(element.max_running, _CONDOR_TOTAL_JOBS_FACTOR * element.cpus)
        element.max_running = least(element.max_running, element.cpus)
        element.max_walltime_s = element.obtainable_walltime_s = options.max_walltime_s or _CONDOR_DEFAULT_LIMIT_S
        element.max_cputime_s = element.obtainable_cputime_s = options.max_cputime_s or _CONDOR_DEFAULT_LIMIT_S


_RULES = {"pbs": _pbs_rules, "lsf": _lsf_rules, "condor": _condor_rules}
