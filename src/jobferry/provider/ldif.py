"""Writing LDIF. The `ldif` package takes longer to import than a whole run should."""

import binascii
import re
from collections.abc import Iterable

from msgspec import Struct

Rdn = tuple[str, str]

_NEEDS_BASE64 = re.compile(r"^[ :<]|[^ -~]| $")


class Entry(Struct, frozen=True):
    dn: str
    values: list[tuple[str, str]]


def _as_bytes(text: str) -> bytes:
    """UTF-8 whatever the locale, as a directory server may run the provider in any."""
    return text.encode(errors="surrogateescape")


def printable(text: str) -> str:
    """GLUE 1.3 holds only ASCII. Other bytes are written as Globus and OpenSSL write them in subjects."""
    return re.sub(r"[^ -~]", lambda odd: "".join(f"\\x{byte:02X}" for byte in _as_bytes(odd[0])), text)


def distinguished_name(path: Iterable[Rdn]) -> str:
    return ",".join(name + "=" + re.sub(r'[,+"\\<>;=]|^[# ]| $', r"\\\g<0>", printable(value)) for name, value in path)


def write(entries: Iterable[Entry]) -> str:
    """Each entry ends in a blank line, as a BDII joins its providers' output with nothing between."""
    return "".join("".join(map(_line, [("dn", entry.dn), *entry.values])) + "\n" for entry in entries)


def _line(pair: tuple[str, str]) -> str:
    name, value = pair
    if _NEEDS_BASE64.search(value):
        return f"{name}:: {binascii.b2a_base64(_as_bytes(value)).decode()}"
    return f"{name}: {value}\n"
