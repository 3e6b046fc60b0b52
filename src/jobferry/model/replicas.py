"""The replica catalogue: logical names for data that already lies somewhere."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec import Struct

from jobferry.model.cluster import Cluster


class Replica(Struct, frozen=True):
    """A path on a cluster or, with no cluster, a URL."""

    location: str
    cluster: str | None = None

    def __str__(self) -> str:
        return f"{self.cluster}:{self.location}" if self.cluster else self.location


class Entry(Struct, frozen=True):
    name: str
    replicas: tuple[Replica, ...]
    size_bytes: int | None = None
    folder: bool = False


Catalogue = Mapping[str, Entry]


def is_local(replica: Replica, cluster: Cluster) -> bool:
    """On the cluster itself, or on a storage element that it publishes as close."""
    if replica.cluster:
        return replica.cluster == cluster.name
    host, path = _host_and_path(replica.location)
    return any(
        host == own_host and path.startswith(own_path)
        for own_host, own_path in map(_host_and_path, cluster.storage_elements)
    )


def _host_and_path(location: str) -> tuple[str, str]:
    """One storage element serves several protocols, so scheme and port do not count."""
    authority, _, path = location.split("://", 1)[-1].partition("/")
    host = re.sub(r":\d*$", "", authority.partition(";")[0].rpartition("@")[2])
    return host.lower(), f"{path.strip('/')}/".lstrip("/")


def replicas_for(catalogue: Catalogue, wanted: str, cluster: Cluster) -> list[Replica]:
    """Where a job on this cluster can get NAME[/PATH], nearest first."""
    name, _, path = wanted.partition("/")
    if not (entry := catalogue.get(name)):
        return []
    usable = []
    for replica in sorted(entry.replicas, key=lambda replica: (not replica.cluster, not is_local(replica, cluster))):
        scheme = replica.location.partition(":")[0].lower()
        if replica.cluster == cluster.name:
            usable.append(Replica(f"{replica.location}/{path}", cluster.name) if path else replica)
        elif replica.cluster is None and scheme in cluster.url_schemes and (path or not entry.folder):
            usable.append(Replica(f"{replica.location.rstrip('/')}/{quote(path)}") if path else replica)
    return usable


def nearest_replica(catalogue: Catalogue, wanted: str, cluster: Cluster) -> Replica | None:
    return next(iter(replicas_for(catalogue, wanted, cluster)), None)
