"""Clusters from records: those of a directory, of saved LDIF, or of an ARC service's own description."""

from collections.abc import Iterable, Iterator

from jobferry.grid import glue1, glue2, nordugrid
from jobferry.grid.identity import Identity
from jobferry.grid.listing import UNKNOWN_SYSTEM, Listing
from jobferry.grid.merging import merged, named_apart
from jobferry.grid.names import Dn, folded
from jobferry.grid.record import GLUE2_KINDS, Kind, Record, Tell, make_record
from jobferry.model.cluster import Cluster
from jobferry.reading.ldif import read_dump

_ELEMENTS = {kind.removeprefix("GLUE2"): kind for kind in GLUE2_KINDS}
# In LDAP, an entry is named after its most general class.
_NAMING = {
    Kind.SERVICE: "glue2serviceid",
    Kind.ENDPOINT: "glue2endpointid",
    Kind.SHARE: "glue2shareid",
    Kind.ENVIRONMENT: "glue2resourceid",
}
_DEEPEST_ELEMENT = 20


def listings_in(records: Iterable[Record], identity: Identity, tell: Tell) -> list[Listing]:
    unique: dict[Dn, Record] = {}
    bindings = []
    for record in records:
        if record.kind is Kind.BINDING_GROUP:
            bindings.append(record)  # OSG's provider writes the group anew for each member.
        elif record.kind and unique.setdefault(folded(record.dn), record).values != record.values:
            tell(f"{record.origin}: {record.kind} {record.name[:200]} is left out: an earlier record has the same dn")
    kept = [*unique.values(), *bindings]
    return [
        each for read in (glue2.listings, nordugrid.listings, glue1.listings) for each in read(kept, identity, tell)
    ]


def clusters_in_ldif(text: str, source: str, identity: Identity, tell: Tell) -> list[Cluster]:
    """Saved records do not expire."""
    records = (
        make_record(dn.origin, dn.value, ((line.name, line.value) for line in lines), tell)
        for dn, *lines in read_dump(text, source, tell)
        if dn.value
    )
    if not (listings := listings_in(filter(None, records), identity, tell)):
        tell(f"{source}: describes no cluster in the NorduGrid, GLUE 1.3 or GLUE 2 schema")
    return named_apart(merged(listings))


def cluster_in_arc_info(tree: object, name: str, identity: Identity, tell: Tell) -> Cluster:
    """From the decoded JSON of A-REX's GET /info. The Cluster is called `name`, and has `error` for other trees."""
    records = list(_records_below(tree, (), name, _DEEPEST_ELEMENT))
    if any(record.kind is Kind.SERVICE for record in records):
        return next(glue2.listings(records, identity, tell, reached=name)).cluster
    return Cluster(name, UNKNOWN_SYSTEM, error="its information describes no computing service")


def _listed(value: object) -> list[object]:
    """A-REX writes a list of one as its member."""
    return value if isinstance(value, list) else [value]


def _records_below(tree: object, parent: Dn, origin: str, depth: int) -> Iterator[Record]:
    if not isinstance(tree, dict) or not depth:
        return
    for key, value in tree.items():
        for number, element in enumerate(_listed(value)):
            dn, kind = parent, _ELEMENTS.get(key)
            if kind and isinstance(element, dict) and (parent or kind is Kind.SERVICE):
                dn = ((_NAMING.get(kind, key.lower()), str(element.get("ID") or f"{key}-{number}")), *parent)
                yield Record(origin, dn, [("objectClass", kind), *_attributes(element)])
            yield from _records_below(element, dn, origin, depth - 1)


def _attributes(element: dict[str, object]) -> Iterator[tuple[str, str]]:
    links = element.get("Associations")
    keys = {f"{key.removesuffix('ID')}ForeignKey": ids for key, ids in links.items()} if isinstance(links, dict) else {}
    for key, value in (element | keys).items():
        yield from ((key, str(each)) for each in _listed(value) if isinstance(each, str | int | float))
