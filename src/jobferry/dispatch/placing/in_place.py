"""Jobs that run in an existing folder, which ties them to its cluster."""

from collections.abc import Sequence

from msgspec import structs

from jobferry.dispatch.workspace import Workspace
from jobferry.model.errors import ClusterError, InputError
from jobferry.model.job import Attribute, Condition, Job, conditions_in
from jobferry.sites.settings import LOCAL


def pin_folders(workspace: Workspace, jobs: Sequence[Job]) -> list[Job]:
    """Tie each job that runs in place to the cluster that has its folder, and make the path absolute."""
    found: dict[tuple[str, str], str] = {}

    def pinned(form: Job) -> Job:
        if not form.chdir:
            return form
        key = (cluster := _home_of(workspace, form), form.chdir)
        if key not in found:
            try:
                place = workspace.named_site(cluster, form.origin).find(form.chdir)
            except ClusterError as error:
                raise ClusterError(f"{cluster} could not be asked: {error}") from None
            if not place or not place.folder:
                raise InputError(f"chdir: there is no folder {form.chdir} on {cluster}", form.origin)
            found[key] = place.path
        requires = dict.fromkeys([Condition(Attribute.CLUSTER_NAME, "=", cluster), *form.requires])
        return structs.replace(form, chdir=found[key], requires=tuple(requires))

    return [
        structs.replace(pinned(job), alternatives=tuple(map(pinned, job.alternatives)))
        if any(form.chdir for form in job.forms)
        else job
        for job in jobs
    ]


def _home_of(workspace: Workspace, job: Job) -> str:
    named = clusters_named_by(job)
    with_folders = {
        name: settings
        for name, settings in workspace.configured.items()
        if not settings.url and (not job.script or settings.system == job.script.system)
    }
    here = {name for name, settings in with_folders.items() if not settings.ssh}
    choices = {job.only_on} if job.only_on else named or here or set(with_folders) or {LOCAL}
    if len(choices) > 1:
        raise InputError(f"chdir: say whose folder it is, as in {min(choices)}:{job.chdir}", job.origin)
    return choices.pop()


def clusters_named_by(job: Job) -> set[str]:
    return {c.value for c in conditions_in(job.requires) if c.attribute is Attribute.CLUSTER_NAME}
