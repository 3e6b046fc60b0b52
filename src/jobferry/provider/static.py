"""The static file: LDIF records whose DNs are regular expressions, laid over the records that they match."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from jobferry.batch.table import NAMES
from jobferry.model.errors import InputError, suggestion
from jobferry.provider import schema
from jobferry.provider.patterns import Pattern, literal
from jobferry.provider.record import Record
from jobferry.provider.schema import Kind, Syntax
from jobferry.reading import ldif
from jobferry.reading.ldif import Line
from jobferry.reading.text import read_text

_KINDS = {kind.naming: kind for kind in (schema.CE, schema.CLUSTER, schema.SUBCLUSTER, schema.FILE_SYSTEM)}
_LARGEST_FILE_MB = 16


class StaticRecord(Struct):
    origin: str
    kind: Kind
    patterns: list[tuple[str, Pattern]]
    classes: list[str]
    lines: list[Line]
    used: bool = False

    @property
    def name_pattern(self) -> str:
        return self.patterns[0][1].text

    def is_for_another(self, system: str) -> bool:
        """Whether it is a CE whose id names a different batch system."""
        named = re.search(rf"(?:jobmanager|\*|\+)-({'|'.join(NAMES)})\b", self.name_pattern.lower())
        return self.kind is schema.CE and named is not None and named[1] != system

    def matches(self, record: Record) -> bool:
        """Parts of the DN that it leaves out match anything."""
        return record.kind is self.kind and all(
            pattern.matches_any(
                candidate
                for name, value in record.path
                if name.lower() == wanted
                for candidate in (value, *record.aliases.get(name, ()))
            )
            for wanted, pattern in self.patterns
        )


class StaticFile:
    def __init__(self, path: Path | None) -> None:
        written = ldif.read(read_text(path, _LARGEST_FILE_MB), str(path)) if path else []
        self.records = [_record(dn, lines) for dn, *lines in written]

    def apply(self, record: Record) -> None:
        """In the file's order, so that a later value replaces an earlier one."""
        for static in self.records:
            if static.matches(record):
                static.used = True
                record.added_classes += static.classes
                for line in static.lines:
                    record.put(**{line.name: line.value})

    def spelled_out(self, kind: Kind, parent: Record) -> Iterator[str]:
        """The plain names that it gives to records of this kind below `parent`."""
        for static in self.records:
            if (
                static.kind is kind
                and (name := literal(static.name_pattern))
                and static.matches(Record(kind, name, parent))
            ):
                yield name


def _record(dn: Line, lines: list[Line]) -> StaticRecord:
    patterns = _parse_dn(dn)
    kind = next((kind for naming, kind in _KINDS.items() if naming.lower() == patterns[0][0]), None)
    if kind is None:
        advice = suggestion(patterns[0][0], _KINDS) or f"; use one of {', '.join(_KINDS)}"
        raise InputError(f"a dn cannot begin with {dn.value.partition('=')[0]}{advice}", dn.origin)
    classes = [_class_name(line, kind) for line in lines if line.name.lower() == "objectclass"]
    extended = any(not name.lower().startswith("glue") and name.lower() != "top" for name in classes)
    values = [_checked(line, kind, extended) for line in lines if line.name.lower() != "objectclass"]
    # The DN alone gives a record its name.
    return StaticRecord(dn.origin, kind, patterns, classes, [line for line in values if line.name != kind.naming])


def _parse_dn(dn: Line) -> list[tuple[str, Pattern]]:
    patterns = []
    # Only before "name=", so that {1,3} stays whole.
    for part in re.split(r"(?<!\\),(?=\s*[A-Za-z][\w-]*\s*=)", dn.value):
        name, _, value = (piece.strip() for piece in part.partition("="))
        if not value:
            raise InputError(f"expected name=value in the dn, not {part[:100]!r}", dn.origin)
        patterns.append((name.lower(), Pattern(value, dn.origin, re.IGNORECASE)))
    return patterns


def _class_name(line: Line, kind: Kind) -> str:
    known = {*kind.classes, *(attribute.object_class for attribute in kind.attributes.values())}
    ours = line.value.lower().startswith("glue")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", line.value) or (
        ours and line.value.lower() not in map(str.lower, known)
    ):
        advice = suggestion(line.value, known)
        raise InputError(f"a {kind.classes[1]} cannot have the class {line.value!r}{advice}", line.origin)
    return line.value


def _checked(line: Line, kind: Kind, extended: bool) -> Line:
    """With `extended`, the record has a class from the site's own schema, whose attributes are unknown here."""
    attribute = kind.attributes.get(line.name.lower())
    if attribute is None and (not extended or line.name.lower().startswith("glue")):
        advice = suggestion(line.name, (known.name for known in kind.attributes.values()))
        raise InputError(f"a {kind.classes[1]} has no attribute {line.name}{advice}", line.origin)
    name = attribute.name if attribute else line.name
    try:
        return Line(line.origin, name, _value(name, line.value, attribute.syntax if attribute else Syntax.LIST))
    except ValueError as error:
        raise InputError(f"{name} {error}", line.origin) from None


def _value(name: str, text: str, syntax: Syntax) -> str:
    if not text.strip():
        raise ValueError("has no value")
    if syntax is Syntax.NUMBER:
        if not re.fullmatch(r"[-+]?[0-9]{1,18}" if name.endswith("Priority") else r"\+?[0-9]{1,18}", text):
            raise ValueError(f"must be a whole number, not {text!r}")
        return str(int(text))
    words = ["TRUE", "FALSE"] if syntax is Syntax.BOOLEAN else list(schema.STATUSES.values())
    if syntax is Syntax.BOOLEAN or name == "GlueCEStateStatus":
        if not (word := next((word for word in words if word.lower() == text.lower()), None)):
            raise ValueError(f"must be {' or '.join(words)}, not {text!r}")
        return word
    # A certificate's subject is not the site's to respell.
    if name != "GlueCEAccessControlBaseRule" and (odd := re.search(r"[^ -~]", text)):
        raise ValueError(f"holds {odd[0]!r}, but GLUE 1.3 allows only printable ASCII")
    return text
