"""A target that fits a job, with what the policies need to know of the pair."""

from msgspec import Struct, structs

from jobferry.broker.conditions import environments_for
from jobferry.broker.filters import walltime_on
from jobferry.broker.packing import usable
from jobferry.broker.target import Target
from jobferry.model.job import Job, Resources, Source
from jobferry.model.replicas import Catalogue, nearest_replica

# So that an entry of unknown size still counts for something.
_UNKNOWN_SIZE_BYTES = 1


class Candidate(Struct, eq=False):
    target: Target
    form: int  # Position in Job.forms.
    resources: Resources  # In this target's terms.
    environments: tuple[tuple[str, ...], ...]
    download_bytes: int
    idle_cpus: int  # When the picture was taken, as is `idle_gpus`.
    idle_gpus: int

    @property
    def free_cpus(self) -> int:
        """0 unless the whole job could start now."""
        target, resources = self.target, self.resources
        free = self.idle_cpus - target.taken_cpus
        if free < resources.cpus or (resources.gpus and self.idle_gpus - target.taken_gpus < resources.gpus):
            return 0
        return free


def candidate_for(job: Job, form: int, target: Target, catalogue: Catalogue) -> Candidate:
    resources = job.resources
    idle_cpus, idle_gpus = target.queue.free_cpus or 0, resources.gpus
    if target.nodes:
        free = usable(resources, target.free_kinds, target.queue.limits.max_nodes)
        idle_cpus = min(idle_cpus, sum(kind.cpus * count for kind, count in free.items()))
        idle_gpus = sum(kind.gpu_count(resources.gpu_type) * count for kind, count in free.items())
    spellings = {name.lower(): name for kind in target.node_kinds for name, _ in kind.gpus if name}
    return Candidate(
        target,
        form,
        structs.replace(
            resources,
            walltime_s=walltime_on(resources, target),
            references=(),
            gpu_type=resources.gpu_type and spellings.get(resources.gpu_type.lower()),
        ),
        environments_for(job.requires, target),
        _download_bytes(job, target, catalogue),
        idle_cpus,
        idle_gpus,
    )


def _download_bytes(job: Job, target: Target, catalogue: Catalogue) -> int:
    total = 0
    for entry in job.inputs:
        if entry.source is Source.CATALOGUE:
            replica = nearest_replica(catalogue, entry.location, target.cluster)
            if replica and replica.cluster is None:
                size_bytes = catalogue[entry.location.partition("/")[0]].size_bytes
                total += _UNKNOWN_SIZE_BYTES if size_bytes is None else size_bytes
    return total
