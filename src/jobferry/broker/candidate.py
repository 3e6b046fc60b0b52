"""A target that fits a job, with what the policies need to know of the pair."""

from msgspec import Struct, structs

from jobferry.broker.conditions import environments_for
from jobferry.broker.filters import walltime_on
from jobferry.broker.forecast import Forecast
from jobferry.broker.nodes import usable
from jobferry.broker.target import Target
from jobferry.model.job import Job, Resources, Source
from jobferry.model.replicas import Catalogue, is_local, nearest_replica

# So that an entry of unknown size still counts for something.
_UNKNOWN_SIZE_BYTES = 1
_BYTES_PER_S = 20 * 2**20


class Candidate(Struct, eq=False):
    target: Target
    form: int  # Position in Job.forms.
    resources: Resources  # In this target's terms.
    environments: tuple[tuple[str, ...], ...]
    download_bytes: int  # Of the inputs that the cluster does not hold.
    idle_cpus: int  # When the picture was taken, as is `idle_gpus`.
    idle_gpus: int
    runtime_s: float | None = None  # As seen of like jobs.
    _forecast: Forecast | None = None

    @property
    def forecast(self) -> Forecast:
        if self._forecast is None:
            self._forecast = Forecast(self.target, self.resources, self.idle_cpus, self.idle_gpus, self.runtime_s)
        return self._forecast

    @property
    def expected_wait_s(self) -> float | None:
        """In the queue, behind the jobs placed so far. None if the queue does not tell its size."""
        return self.forecast.expected_wait_s()

    @property
    def transfer_s(self) -> float:
        return self.download_bytes / _BYTES_PER_S

    @property
    def free_cpus(self) -> int:
        """0 unless the whole job could start now."""
        target, resources = self.target, self.resources
        free = self.idle_cpus - target.taken_cpus
        if free < resources.cpus or (resources.gpus and self.idle_gpus - target.taken_gpus < resources.gpus):
            return 0
        return free

    @property
    def startable(self) -> int:
        """How many such jobs could start now."""
        count, gpus = self.free_cpus // self.resources.cpus, self.resources.gpus
        return min(count, (self.idle_gpus - self.target.taken_gpus) // gpus) if count and gpus else count


def candidate_for(
    job: Job, form: int, target: Target, catalogue: Catalogue, upload_bytes: int, runtime_s: float | None = None
) -> Candidate:
    resources, walltime_s = job.resources, walltime_on(job.resources, target)
    idle_cpus, idle_gpus = target.queue.free_cpus or 0, resources.gpus
    if offers := target.queue.free_cpus_for:
        needed_s = walltime_s or target.queue.limits.default_walltime_s or 0
        idle_cpus = max((cpus for cpus, free_s in offers if free_s is None or free_s >= needed_s), default=0)
    if target.nodes:
        free = usable(resources, target.free_kinds, target.queue.limits.max_nodes)
        idle_cpus = min(idle_cpus, sum(kind.cpus * count for kind, count in free.items()))
        idle_gpus = resources.gpus and sum(kind.gpu_count(resources.gpu_type) * count for kind, count in free.items())
    if gpu_type := resources.gpu_type:
        spellings = {name.lower(): name for kind in target.node_kinds for name, _ in kind.gpus if name}
        gpu_type = spellings.get(gpu_type.lower())
    return Candidate(
        target,
        form,
        structs.replace(resources, walltime_s=walltime_s, references=(), gpu_type=gpu_type),
        environments_for(job.requires, target) if job.requires else (),
        _download_bytes(job, target, catalogue) + upload_bytes,
        idle_cpus,
        idle_gpus,
        runtime_s,
    )


def _download_bytes(job: Job, target: Target, catalogue: Catalogue) -> int:
    total = 0
    for entry in job.inputs:
        if entry.source is Source.CATALOGUE:
            replica = nearest_replica(catalogue, entry.location, target.cluster)
            if replica and not is_local(replica, target.cluster):
                size_bytes = catalogue[entry.location.partition("/")[0]].size_bytes
                total += _UNKNOWN_SIZE_BYTES if size_bytes is None else size_bytes
    return total
