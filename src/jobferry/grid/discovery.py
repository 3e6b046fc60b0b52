"""The specification's steps for obtaining the list of clusters."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from jobferry.grid.identity import Identity
from jobferry.grid.indexes import Address, parse_address
from jobferry.grid.listing import UNKNOWN_SYSTEM, Listing, Schema, distinct
from jobferry.grid.merging import merged, named_apart
from jobferry.grid.names import Wanted
from jobferry.grid.record import Record, Tell, read_each
from jobferry.grid.sources import listings_in
from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError, InputError, JobferryError
from jobferry.model.units import MINUTE, counted

if TYPE_CHECKING:
    from jobferry.grid.visit import Visit

ROUNDS = 5
# Clocks differ, and a directory keeps a record for some minutes after it was made.
GRACE_S = 10 * MINUTE


def discover(
    indexes: Sequence[str],
    identity: Identity,
    timeout_s: float,
    tell: Callable[[str], None],
    wanted: Wanted | None = None,
) -> list[Cluster]:
    """The clusters of the first index that lists any, by name. One that could not be read has `error` set.

    Each server has `timeout_s` for everything. `tell` and `wanted` are called in the caller's thread only.
    Raises InputError for a bad address, and JobferryError when no index gives a list.
    """
    addresses = distinct(map(parse_address, indexes))
    if not addresses:
        raise InputError("no index was given to find clusters through")
    tell, causes = _once(tell), {}
    for _ in range(ROUNDS):
        for index in addresses:
            try:
                return _clusters_of(index, identity, timeout_s, tell, wanted or (lambda names: True))
            except ClusterError as error:
                causes[index] = f"{index}: {error}"
                tell(causes[index])
    raise JobferryError("\n  ".join(["could not retrieve cluster list from giis", *causes.values()]))


def _once(tell: Tell) -> Tell:
    told: set[str] = set()

    def tell_if_new(text: str) -> None:
        if text not in told:
            told.add(text)
            tell(text)

    return tell_if_new


def _clusters_of(index: Address, identity: Identity, timeout_s: float, tell: Tell, wanted: Wanted) -> list[Cluster]:
    """Raises ClusterError if the index leads to no cluster."""
    from jobferry.grid.crawl import Crawl

    crawl = Crawl(identity, timeout_s, tell, wanted)
    found: dict[Address, list[Listing]] = {}
    for visit in crawl.visits(index):
        try:
            found[visit.address] = _listings_of(visit, identity, tell)
        except ClusterError as error:
            if visit.address == index:
                raise
            if visit.address.is_gris:
                found[visit.address] = [_unread(visit.address, str(error))]
            else:
                tell(f"{visit.address}: {error}")
    listings = [each for address in sorted(found, key=str) for each in found[address]]
    if not listings and not crawl.unasked:
        raise ClusterError("leads to no cluster")
    return [cluster for cluster in named_apart(merged(listings)) if wanted(cluster.host_names)]


def _listings_of(visit: "Visit", identity: Identity, tell: Tell) -> list[Listing]:
    """Raises ClusterError if the server gave neither registrants nor a cluster."""
    for remark in visit.remarks:
        tell(remark)
    if visit.error:
        raise ClusterError(visit.error)
    oldest = time.time() - GRACE_S
    dated = list(read_each(visit.records, Record.expiry, tell))
    expired = {record: expiry for record, expiry in dated if expiry is not None and expiry < oldest}
    listings = merged(listings_in((record for record, _ in dated if record not in expired), identity, tell))
    if expired:
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(0, *expired.values())))
        if not any(each.cluster.queues for each in listings):
            raise ClusterError(f"its records expired at {when}")
        example = next(iter(expired)).name[:200]
        tell(
            f"{visit.address}: left out {counted(len(expired), 'record')} that had expired by {when}, such as {example}"
        )
    if not listings and not visit.registrants:
        raise ClusterError("lists no cluster")
    if (registered := visit.address.cluster_name) and len(listings) == 1:
        names = distinct([*listings[0].cluster.host_names, registered])
        return [structs.replace(listings[0], cluster=structs.replace(listings[0].cluster, host_names=names))]
    return listings


def _unread(address: Address, cause: str) -> Listing:
    name = address.cluster_name or address.host.name
    names = distinct([name, address.host.name, str(address.host)])
    cluster = Cluster(name, UNKNOWN_SYSTEM, host_names=names, error=f"{address}: {cause}")
    # Without a name of its own, only the directory's port sets it apart from others on that host.
    return Listing(Schema.NORDUGRID, cluster, () if address.cluster_name else (address.host,))
