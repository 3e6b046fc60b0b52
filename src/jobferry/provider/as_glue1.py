"""The GLUE 1.3 records as LDIF."""

import time

from jobferry.provider import ldif
from jobferry.provider.ldif import Entry
from jobferry.provider.publication import Publication
from jobferry.provider.record import Record


def write(publication: Publication, now: int, ttl_s: int | None) -> str:
    timestamps = [] if ttl_s is None else _timestamps(now, ttl_s)
    return ldif.write(
        [*(_entry(record, timestamps) for record in publication.records()), *publication.host_information]
    )


def _entry(record: Record, timestamps: list[tuple[str, str]]) -> Entry:
    classes = [("objectClass", name) for name in record.classes()]
    values = [(name, text) for name in record.names() for text in record.all(name)]
    return Entry(record.dn, [*classes, *values, *timestamps])


def _timestamps(now: int, ttl_s: int) -> list[tuple[str, str]]:
    """For Globus MDS. Today's OpenLDAP refuses an entry that has them."""
    start, end = (time.strftime("%Y%m%d%H%M%SZ", time.gmtime(moment)) for moment in (now, now + ttl_s))
    return [("Mds-validfrom", start), ("Mds-validto", end), ("Mds-keepto", end), ("entryTtl", str(ttl_s))]
