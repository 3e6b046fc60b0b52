"""Changing the replica catalogue. No data is ever moved or removed here."""

from collections.abc import Sequence

from msgspec import structs

from jobferry.describe.names import entry_name, url_scheme
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.files import load_catalogue, save_entry
from jobferry.model.errors import ClusterError, InputError, suggestion
from jobferry.model.replicas import Entry, Replica


def add_replicas(workspace: Workspace, name: str, places: Sequence[str], size_bytes: int | None = None) -> Entry:
    """Each place is CLUSTER:PATH, which must exist, or a URL, which ends in "/" for a folder."""
    try:
        entry_name(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    earlier = load_catalogue(workspace.journal).get(name)
    size_bytes = size_bytes or (earlier.size_bytes if earlier else None)
    replicas, kinds = list(earlier.replicas if earlier else ()), {earlier.folder} if earlier else set()
    for place in places:
        cluster, colon, path = place.partition(":")
        if url_scheme(place):
            replicas.append(Replica(place))
            kinds |= {True} if place.endswith("/") else set()
            continue
        if not colon or not path:
            raise InputError(f"'{place}' is neither CLUSTER:PATH nor a URL")
        try:
            found = workspace.named_site(cluster).find(path, measure=size_bytes is None)
        except ClusterError as error:
            raise ClusterError(f"{cluster}: {error}; if it took too long to measure, give --size") from None
        if not found:
            raise InputError(f"there is no {path} on {cluster}")
        replicas = [*(replica for replica in replicas if replica.cluster != cluster), Replica(found.path, cluster)]
        size_bytes = found.size_bytes if size_bytes is None else size_bytes
        kinds.add(found.folder)
    if len(kinds) > 1:
        raise InputError(f"some replicas of '{name}' are folders and others are files")
    entry = Entry(name, tuple(dict.fromkeys(replicas)), size_bytes, folder=True in kinds)
    save_entry(workspace.journal, entry)
    return entry


def remove_replicas(workspace: Workspace, name: str, places: Sequence[str]) -> None:
    """A place may be just a cluster's name. With none, the whole entry goes."""
    catalogue = load_catalogue(workspace.journal)
    if not (entry := catalogue.get(name)):
        raise InputError(f"the replica catalogue has no entry '{name}'{suggestion(name, catalogue)}")
    kept = entry.replicas if places else ()
    for place in places:
        if not any(place in (str(replica), replica.cluster) for replica in entry.replicas):
            raise InputError(f"'{name}' has no replica at {place}")
        kept = tuple(replica for replica in kept if place not in (str(replica), replica.cluster))
    save_entry(workspace.journal, structs.replace(entry, replicas=kept))
