"""LDIF text. The `ldif` package gives no line numbers, and takes longer to import than a whole run should."""

import binascii
import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from jobferry.model.errors import InputError

Rdn = tuple[str, str]

_LINE = re.compile(r"([A-Za-z][\w;.-]*)[ \t]*:(:?)(.*)", re.ASCII)
# People indent lines, which to LDIF means that they continue the one before.
_INDENTED = re.compile(r"\s+(#\s|(dn|objectclass|glue\w+) *:[ :])", re.IGNORECASE)
_NEEDS_BASE64 = re.compile(r"^[ :<]|[^ -~]| $")


class Entry(Struct, frozen=True):
    dn: str
    values: list[tuple[str, str]]


class Line(Struct, frozen=True):
    origin: str
    name: str
    value: str


def printable(text: str) -> str:
    """GLUE 1.3 holds only ASCII. Other bytes are written as Globus and OpenSSL write them in subjects."""
    return re.sub(r"[^ -~]", lambda odd: "".join(f"\\x{byte:02X}" for byte in os.fsencode(odd[0])), text)


def distinguished_name(path: Iterable[Rdn]) -> str:
    return ",".join(name + "=" + re.sub(r'[,+"\\<>;=]|^[# ]| $', r"\\\g<0>", printable(value)) for name, value in path)


def write(entries: Iterable[Entry]) -> str:
    """Each entry ends in a blank line, as a BDII joins its providers' output with nothing between."""
    return "".join("".join(map(_line, [("dn", entry.dn), *entry.values])) + "\n" for entry in entries)


def _line(pair: tuple[str, str]) -> str:
    name, value = pair
    if _NEEDS_BASE64.search(value):
        return f"{name}:: {binascii.b2a_base64(os.fsencode(value)).decode()}"
    return f"{name}: {value}\n"


def read(text: str, source: str) -> list[list[Line]]:
    """Records, each beginning with its dn. Raises InputError."""
    records: list[list[Line]] = []
    for number, written in _unfolded(text):
        line = _parse_line(written, f"{source}:{number}")
        if line.name.lower() == "dn":
            records.append([line])
        elif records:
            records[-1].append(line)
        elif line.name.lower() != "version":
            raise InputError(f"{line.name} comes before any dn: line", line.origin)
    return records


def _unfolded(text: str) -> Iterator[tuple[int, str]]:
    lines: list[tuple[int, list[str]]] = []
    continuable = False
    for number, line in enumerate(re.split(r"\r?\n", text), 1):
        if continuable and line.startswith(" ") and line.strip() and not _INDENTED.match(line):
            lines[-1][1].append(line[1:])
        elif continuable := bool(line.strip()):
            lines.append((number, [line]))
    joined = ((number, "".join(parts).strip()) for number, parts in lines)
    return ((number, line) for number, line in joined if not line.startswith("#"))


def _parse_line(written: str, origin: str) -> Line:
    if not (parts := _LINE.fullmatch(written)):
        raise InputError(f"expected 'Name: value', not {written[:100]!r}", origin)
    name, encoded, value = parts.groups()
    if value.startswith("<") and not encoded:
        raise InputError(f"{name}: values are not read from URLs", origin)
    try:
        return Line(
            origin, name, binascii.a2b_base64(value.strip(), strict_mode=True).decode() if encoded else value.strip()
        )
    except ValueError:
        raise InputError(f"{name}: after two colons must come UTF-8 text in base64", origin) from None
