"""Which storage elements are close to which queues."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from jobferry.model.errors import InputError
from jobferry.provider import schema
from jobferry.provider.patterns import Pattern
from jobferry.provider.record import Record
from jobferry.reading.text import read_text

_DIRECTORY = re.compile(r"/|\w+://")
_STORAGE_ELEMENT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]*")
# A field may be quoted, and keeps its backslashes.
_FIELD = re.compile(r"""#.*|"([^"]*)"|'([^']*)'|(\S+)""")


class Binding(Struct, frozen=True):
    origin: str
    queues: Pattern
    storage_element: str
    directory: str | None


def read_bindings(arguments: Sequence[Sequence[str]]) -> list[Binding]:
    """Each argument list is a file's name, or pairs and triples."""
    return [
        binding
        for words in arguments
        for binding in (_from_file(Path(words[0])) if len(words) == 1 else _from_words(words))
    ]


def _from_words(words: Sequence[str]) -> Iterator[Binding]:
    while words:
        length = 3 if len(words) == 3 or (len(words) > 3 and _DIRECTORY.match(words[2])) else 2
        yield _binding(words[:length], "-cesebind")
        words = words[length:]


def _from_file(path: Path) -> Iterator[Binding]:
    for number, line in enumerate(read_text(path, largest_mb=1).split("\n"), 1):
        if fields := [field for groups in _FIELD.findall(line) if (field := "".join(groups))]:
            yield _binding(fields, f"{path}:{number}")


def _binding(fields: Sequence[str], origin: str) -> Binding:
    if len(fields) not in (2, 3):
        raise InputError(f"expected QUEUE-REGEX SE [DIRECTORY], not {' '.join(fields)[:100]!r}", origin)
    if not _STORAGE_ELEMENT.fullmatch(fields[1]):
        raise InputError(f"{fields[1][:100]!r} is not the name of a storage element", origin)
    if fields[2:] and not (_DIRECTORY.match(fields[2]) and fields[2].isascii() and fields[2].isprintable()):
        raise InputError(f"{fields[2][:100]!r} is not a directory: write a full path or URL, in ASCII", origin)
    return Binding(origin, Pattern(fields[0], origin), fields[1], fields[2] if fields[2:] else None)


def binding_records(ce: Record, queue: str, bindings: list[Binding]) -> list[Record]:
    """The CE's group, then a record for each storage element; none if nothing is bound to it."""
    group = Record(schema.BINDING_GROUP, ce.name, ce.path[1:])
    members: dict[str, Record] = {}
    for binding in bindings:
        if binding.queues.matches_any([queue]):
            name = binding.storage_element
            group.put(GlueCESEBindGroupSEUniqueID=name)
            member = members.setdefault(name.lower(), Record(schema.BINDING, name, group))
            member.put(GlueCESEBindCEUniqueID=ce.name, GlueCESEBindCEAccesspoint=binding.directory)
    return [group, *members.values()] if members else []
