"""What a job may need that the way of reaching a cluster cannot give."""

from jobferry.dispatch.workspace import Workspace
from jobferry.model.cluster import Cluster
from jobferry.model.job import Job
from jobferry.sites.settings import ARC


def obstacle(workspace: Workspace, job: Job, cluster: Cluster) -> str | None:
    """Words to follow the cluster's name, or None if the job can go there."""
    if cluster.system == ARC:
        return _on_arc(job)
    if not cluster.shares_files and (job.chdir or job.checkpoint):
        needed = f"run in {job.chdir}" if job.chdir else "keep a checkpoint from one attempt to the next"
        return f"shares no file system with its machines, so a job there cannot {needed}"
    return None


def _on_arc(job: Job) -> str | None:
    from jobferry.sites.arc.xrsl import impossible

    if job.checkpoint or any(output.keep for output in job.outputs or ()):
        return "is reached through ARC, which keeps no checkpoint or output from one job to the next"
    return next((f"cannot take it: {reason}" for reason in impossible(job)), None)
