"""The GLUE 1.3 records as JSON, with real numbers, booleans and lists."""

import msgspec

from jobferry.provider import schema
from jobferry.provider.ldif import Entry
from jobferry.provider.publication import Publication
from jobferry.provider.record import Record
from jobferry.provider.schema import Syntax

_SECTIONS = {
    "computing_elements": schema.CE,
    "clusters": schema.CLUSTER,
    "subclusters": schema.SUBCLUSTER,
    "file_systems": schema.FILE_SYSTEM,
    "binding_groups": schema.BINDING_GROUP,
    "bindings": schema.BINDING,
}


def write(publication: Publication, now: int, ttl_s: int | None) -> str:
    records = publication.records()
    document = {
        "created": now,
        "ttl_s": ttl_s,
        **{name: [_object(record) for record in records if record.kind is kind] for name, kind in _SECTIONS.items()},
        "host_information": list(map(_untyped, publication.host_information)),
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def _object(record: Record) -> dict[str, object]:
    return {"dn": record.dn, "objectClass": record.classes(), **{name: _value(record, name) for name in record.names()}}


def _value(record: Record, name: str) -> object:
    match record.syntax(name):
        case Syntax.LIST:
            return record.all(name)
        case Syntax.BOOLEAN:
            return record.get(name) == "TRUE"
        case Syntax.NUMBER:
            number = record.number(name)
            return None if name.startswith("GlueCE") and number in (schema.NO_LIMIT, schema.NEVER_S) else number
    return record.get(name)


def _untyped(entry: Entry) -> dict[str, object]:
    values: dict[str, list[str]] = {}
    for name, value in entry.values:
        values.setdefault(name, []).append(value)
    return {"dn": entry.dn, **values}
