"""Writing LDIF. The `ldif` package takes longer to import than a whole run should."""

import binascii
import re
from collections.abc import Iterable

from msgspec import Struct

from jobferry.model.subjects import in_ascii

Rdn = tuple[str, str]

_NEEDS_BASE64 = re.compile(r"^[ :<]|[^ -~]| $")


class Entry(Struct, frozen=True):
    dn: str
    values: list[tuple[str, str]]


def distinguished_name(path: Iterable[Rdn]) -> str:
    return ",".join(name + "=" + re.sub(r'[,+"\\<>;=]|^[# ]| $', r"\\\g<0>", in_ascii(value)) for name, value in path)


def write(entries: Iterable[Entry]) -> str:
    """Each entry ends in a blank line, as a BDII joins its providers' output with nothing between."""
    return "".join("".join(map(_line, [("dn", entry.dn), *entry.values])) + "\n" for entry in entries)


def _line(pair: tuple[str, str]) -> str:
    name, value = pair
    if _NEEDS_BASE64.search(value):
        return f"{name}:: {binascii.b2a_base64(value.encode(errors='surrogateescape')).decode()}"
    return f"{name}: {value}\n"
