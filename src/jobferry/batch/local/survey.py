"""This machine as a cluster of one node and one queue."""

from jobferry.batch.base import Access, Shell
from jobferry.batch.local.control import Status, read_status, status_command
from jobferry.model.cluster import BatchJob, Cluster, Gpus, Node, Queue

QUEUE = "main"


def survey(shell: Shell, access: Access) -> Cluster:
    [result] = shell.run_all([status_command(access)])
    status = read_status(result.output())
    jobs = tuple(
        BatchJob(
            QUEUE,
            running,
            request.cpus,
            request.limit_s,
            mine=True,
            batch_id=None if running else request.token,
            gpus=request.gpus,
            memory_mb=request.memory_mb,
        )
        for request in status.requests
        for running, members in ((True, request.running), (False, request.waiting))
        for _ in members
    )
    node = _node(status)
    running = sum(job.running for job in jobs)
    queue = Queue(
        QUEUE,
        authorised=True,
        default=True,
        queued=len(jobs) - running,
        running=running,
        cpus=node.cpus,
        free_cpus=node.free_cpus,
        nodes=(node.name,),
    )
    return Cluster(access.name, "local", queues=(queue,), nodes=(node,), jobs=jobs)


def _node(status: Status) -> Node:
    def free(resource: str) -> int:
        used: int = sum(getattr(request, resource) * len(request.running) for request in status.requests)
        return max(0, int(getattr(status, resource)) - used)

    return Node(
        name="localhost",
        cpus=status.cpus,
        free_cpus=free("cpus"),
        memory_mb=status.memory_mb,
        free_memory_mb=free("memory_mb"),
        gpus=(Gpus(None, status.gpus, free("gpus")),) if status.gpus else (),
        architecture=status.architecture,
        opsys=status.opsys,
    )
