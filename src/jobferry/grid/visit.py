"""Asking one server: for its registrants if it is an index, and otherwise for its records."""

import threading
from collections.abc import Iterator

from msgspec import Struct, field

from jobferry.grid.identity import Identity
from jobferry.grid.indexes import CLUSTER_NAMING, GLUE, LOCAL, RESOURCE, Address, in_glue2
from jobferry.grid.ldap import Budget, Connection, Found, RefusedError, any_of, equals
from jobferry.grid.names import Dn, folded, format_dn, host_in, parse_dn
from jobferry.grid.record import GLUE2_KINDS, Kind, Record, make_record

_NOT_COMPUTING = ("nordugrid-se-name", "nordugrid-rc-name")
_REGISTRATION = ("Mds-Service-hn", "Mds-Service-port", "Mds-Service-Ldap-suffix")
_LONGEST_FILTER = 200_000  # slapd hangs up on an anonymous request of 256 kB.


class Visit(Struct):
    address: Address
    registrants: list[Address] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    error: str | None = None


def visit(address: Address, identity: Identity, timeout_s: float, budget: Budget, turn: "threading.Lock") -> Visit:
    """Raises ClusterError."""
    with Connection(address.host, timeout_s, budget, turn) as connection:
        visitor = _Visitor(connection, address, identity)
        if address.cluster_name or not visitor.read_registrants():
            visitor.read_records()
        return visitor.visit


def _places(address: Address) -> list[list[Dn]]:
    """Where records may lie. Of each inner list, the first place that has some is enough."""
    base = address.base
    if in_glue2(base):
        return [[base]]
    if address.cluster_name:
        return [[base, base[1:] or LOCAL, RESOURCE], [GLUE]]
    if address.is_gris:
        return [[base, *(place for place in (LOCAL, RESOURCE) if place != folded(base))], [GLUE]]
    # A site's GLUE 2 records lie under its name too.
    return [[base], [(("glue2domainid", base[0][1]), *GLUE)]]


def _registrant(record: Record) -> Address | None:
    name, port, suffix = map(record.text, _REGISTRATION)
    status, protocol = record.text("Mds-Reg-status") or "", record.text("Mds-Service-type") or "ldap"
    if not (name and port and suffix) or status.upper() == "PURGED" or protocol.lower() != "ldap":
        return None
    host, base = host_in(f"[{name}]:{port}" if ":" in name else f"{name}:{port}"), parse_dn(suffix)
    if record.dn[0][0] in _NOT_COMPUTING or base[0][0] in _NOT_COMPUTING:
        return None
    if record.dn[0][0] == CLUSTER_NAMING and folded(base) == LOCAL:
        base = (record.dn[0], *base)
    return Address(host, base)


class _Visitor:
    def __init__(self, connection: Connection, address: Address, identity: Identity) -> None:
        self._connection, self._address, self._identity = connection, address, identity
        self.visit = Visit(address)

    def _remark(self, text: str) -> None:
        self.visit.remarks.append(f"{self._address}: {text}")

    def _records(self, found: Found) -> list[Record]:
        origin, tell = str(self._address), self.visit.remarks.append
        records = (make_record(origin, dn, values, tell) for dn, values in found.entries.items())
        return [record for record in records if record]

    def read_registrants(self) -> bool:
        """Whether it is an index."""
        base = self._address.base
        found = self._connection.entry_itself(base, ["giisregistrationstatus"])
        records = self._records(found)
        if any(not record.values and folded(record.dn) != folded(base) for record in records):
            # An index behind a stock slapd sends only the attributes that were asked for by name.
            found = self._connection.entry_itself(base, ["giisregistrationstatus", "*"])
            records = self._records(found)
        registered = [record for record in records if record.all(*_REGISTRATION)]
        if not found.complete:
            self._remark("its size limit cut the list short, so clusters may be missing")
        for record in registered:
            try:
                self.visit.registrants += filter(None, [_registrant(record)])
            except ValueError as error:
                self._remark(f"the registration of {record.name[:200]} is left out: {error}")
        # A GRIS may list itself.
        return any(each.key != self._address.key for each in self.visit.registrants)

    def read_records(self) -> None:
        refusals = []
        for places in _places(self._address):
            try:
                self.visit.records += next(filter(None, map(self._records_below, places)), [])
            except RefusedError as refusal:
                refusals.append(refusal)
        if refusals and not self.visit.records:
            raise refusals[0]
        for each in refusals:
            self._remark(str(each))

    def _records_below(self, base: Dn) -> list[Record]:
        kinds = [kind for kind in Kind if kind is not Kind.USER and (kind in GLUE2_KINDS) == in_glue2(base)]
        filters = [equals("objectClass", kind) for kind in kinds]
        if not in_glue2(base):
            filters += [equals("nordugrid-authuser-sn", subject) for subject in self._identity.subject_spellings()]
        found = self._connection.all_below(base, any_of(filters))
        if not found.complete:
            parts = [self._past_the_size_limit(base, query) for query in filters]
            entries = {dn: values for part in (found, *parts) for dn, values in part.entries.items()}
            found = Found(entries, all(part.complete for part in parts))
        if not found.complete:
            self._remark(f"its size limit cut the records of {format_dn(base)} short, so queues may be missing")
        records = self._records(found)
        return [*records, *self._other_users(base, records)]

    def _past_the_size_limit(self, base: Dn, query: str) -> Found:
        """Ask again for all but those that have come."""
        found = self._connection.all_below(base, query)
        entries = dict(found.entries)
        while not found.complete and entries:
            rest = f"(&{query}(!{any_of([equals('entryDN', dn) for dn in entries])}))"
            if len(rest) > _LONGEST_FILTER:
                break
            found = self._connection.all_below(base, rest)
            # The limit was passed, so nothing more means that the server does not know entryDN.
            if found.entries.keys() <= entries.keys():
                return Found(entries, complete=False)
            entries |= found.entries
        return Found(entries, found.complete)

    def _other_users(self, base: Dn, records: list[Record]) -> Iterator[Record]:
        """One user of each queue that does not list ours. It tells a refusal from a queue that lists nobody."""
        anyone = equals("objectClass", Kind.USER)
        listing_ours = {folded(record.dn[2:]) for record in records if record.kind is Kind.USER}
        queues = [each for each in records if each.kind is Kind.QUEUE and folded(each.dn) not in listing_ours]
        if self._identity.subject and queues and self._connection.one_below(base, anyone).entries:
            for queue in queues:
                yield from self._records(self._connection.one_below(queue.dn, anyone))
