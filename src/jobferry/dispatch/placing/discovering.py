"""Clusters from a directory, and the way to reach each."""

from collections.abc import Callable, Sequence

from msgspec import structs

from jobferry.batch.tally import least
from jobferry.dispatch.workspace import Workspace
from jobferry.grid.discovery import discover
from jobferry.grid.identity import Identity
from jobferry.grid.names import Wanted
from jobferry.model.cluster import Cluster, Limits, Queue
from jobferry.model.errors import ClusterError
from jobferry.model.job import AnyOf, Attribute, Job, Requirement
from jobferry.model.search import GRID_URL_SCHEMES, Search
from jobferry.sites.arc import places
from jobferry.sites.settings import LOCAL
from jobferry.sites.site import Survey


def identity_of(workspace: Workspace, search: Search) -> Identity:
    """What was not given comes from the user's proxy, if there is one."""
    if search.subject or not (places.named_proxy() or places.usual_proxy().exists()):
        return Identity(search.subject, search.vo)
    from jobferry.sites.arc.credentials import find_credential

    try:
        credential = find_credential(None, None)
    except ClusterError as error:
        workspace.tell(f"Your identity is not known to the directories: {error}")
        return Identity(None, search.vo)
    return Identity(credential.subject, search.vo or credential.vo)


def configured_name(workspace: Workspace, cluster: Cluster) -> str | None:
    """Only the user's own grid_name ties a listing to a cluster, so a directory cannot choose where ssh goes."""
    known_as = {name.lower() for name in (cluster.name, *cluster.host_names)}
    for name, settings in workspace.configured.items():
        if (settings.grid_name or "").lower() in known_as or (
            settings.url and settings.url.rstrip("/") == cluster.arc_url
        ):
            return name
    return None


def discover_clusters(
    workspace: Workspace, search: Search, survey: Callable[[list[str]], list[Survey]], jobs: Sequence[Job] = ()
) -> tuple[list[Survey], dict[str, str]]:
    """The directory's picture of each cluster, and by name why some cannot be used.

    With `jobs`, a cluster that they all rule out by its name is left out, and if possible is not even asked.
    """
    wanted = _wanted_by(jobs, workspace) if jobs else None
    listed = discover(search.indexes, identity_of(workspace, search), search.timeout_s, workspace.tell, wanted)
    if not listed:
        workspace.tell("Every cluster that the index lists is ruled out by its name.")
    names = [None if cluster.error else configured_name(workspace, cluster) for cluster in listed]
    own = {each.cluster.name: each for each in survey(list(dict.fromkeys(filter(None, names))))}
    surveys: dict[str, Survey] = {}
    unusable = {}
    for cluster, name in zip(listed, names, strict=True):
        if name:
            surveys.setdefault(name, structs.replace(own[name], cluster=_merged(cluster, own[name].cluster)))
            continue
        if cluster.name in (*workspace.configured, LOCAL):
            cluster = structs.replace(cluster, name=f"{cluster.name}@grid")
        if not cluster.error and (obstacle := _obstacle(workspace, cluster)):
            unusable[cluster.name] = obstacle
        surveys[cluster.name] = Survey(through_arc(cluster))
    return list(surveys.values()), unusable


def _wanted_by(jobs: Sequence[Job], workspace: Workspace) -> Wanted:
    """A configured cluster is always wanted, as jobs may know it by other names than the directory does."""
    requirements = {form.requires for job in jobs for form in job.forms}
    own = " ".join(f"{each.grid_name or ''} {each.url or ''}".lower() for each in workspace.configured.values())
    return lambda names: any(name in own for name in names) or any(_allow(each, names) for each in requirements)


def _allow(requirements: Sequence[Requirement], names: Sequence[str]) -> bool:
    """As far as these names of a cluster tell. Its final name may be longer, such as HOST:PORT."""

    def allows(requirement: Requirement) -> bool:
        if isinstance(requirement, AnyOf):
            return any(_allow(option, names) for option in requirement.options)
        if requirement.attribute is not Attribute.CLUSTER:
            return True
        value = requirement.value.lower()
        if requirement.operator == "=":
            return any(value in name or name in value for name in names)
        return not any(value in name for name in names)

    return all(map(allows, requirements))


def through_arc(cluster: Cluster) -> Cluster:
    if cluster.arc_url:
        cluster = structs.replace(cluster, system="arc", shares_files=False)
    return structs.replace(cluster, url_schemes=GRID_URL_SCHEMES)


def _obstacle(workspace: Workspace, cluster: Cluster) -> str | None:
    if not cluster.arc_url:
        offered = ", ".join(cluster.interfaces) or "no interface"
        return f"offers nothing that jobferry speaks ({offered}); if you have ssh there, add it and set its grid_name"
    try:
        workspace.meet(cluster.name, cluster.arc_url).credential  # noqa: B018 - it raises if there is none
    except ClusterError as error:
        return f"cannot be used: {error}"
    return None


def _merged(listed: Cluster, own: Cluster) -> Cluster:
    """The directory's queues and figures, within what the cluster itself tells this user."""
    if own.error:
        return own
    own_queues = {queue.name: queue for queue in own.queues}
    return structs.replace(
        own,
        queues=tuple(
            _merged_queue(queue, own_queues[queue.name]) for queue in listed.queues if queue.name in own_queues
        ),
        quotas=(*own.quotas, *listed.quotas),
        host_names=(*own.host_names, listed.name, *listed.host_names),
        environments=_union(own.environments, listed.environments),
        middleware=_union(own.middleware, listed.middleware),
        node_access=_union(own.node_access, listed.node_access),
        benchmarks=listed.benchmarks | own.benchmarks,
        storage_elements=listed.storage_elements,
    )


def _union(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))


def _merged_queue(listed: Queue, own: Queue) -> Queue:
    limits = {}
    for name in Limits.__struct_fields__:
        theirs, ours = getattr(listed.limits, name), getattr(own.limits, name)
        limits[name] = least(theirs, ours) if name.startswith("max") else ours or theirs
    return structs.replace(
        listed,
        closed=listed.closed or own.closed,
        authorised=False if own.authorised is False else listed.authorised,
        max_queued=least(listed.max_queued, own.max_queued),
        limits=Limits(**limits),
        nodes=own.nodes,
        destinations=own.destinations,
    )
