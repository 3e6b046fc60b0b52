"""Distinguished names and host names, as directories write them."""

import re
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from msgspec import Struct

Dn = tuple[tuple[str, str], ...]  # Pairs of a lower-case attribute and its value; the entry's own comes first.
Wanted = Callable[[Sequence[str]], bool]  # Whether the cluster with these names is of use.

_COMPONENT = re.compile(r"(?:\\.|[^,\\])+")
_PAIR = re.compile(r"\s*([A-Za-z][\w.-]*)\s*=(.*)")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}|[0-9a-f]*:[0-9a-f:.]{2,44}")
_USUAL_PORTS = {"https": 443, "gsiftp": 2811}


def plain(text: str) -> str:
    """Safe to print: a directory's text must not steer the terminal."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def _unescaped(value: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1]

    return _ESCAPE.sub(byte, value.encode(errors="replace")).decode(errors="replace") if "\\" in value else value


def parse_dn(text: str) -> Dn:
    """Raises ValueError. Laxer than RFC 4514, as providers leave = and + in values unescaped."""
    pairs = [_PAIR.fullmatch(component) for component in _COMPONENT.findall(text)]
    if not pairs or not all(pairs):
        raise ValueError(f"{text[:100]!r} is not a distinguished name")
    return tuple((pair[1].lower(), plain(_unescaped(pair[2])).strip()) for pair in pairs if pair)


def format_dn(dn: Dn) -> str:
    return ",".join(name + "=" + re.sub(r'[,+"\\<>;=]|^#', r"\\\g<0>", value) for name, value in dn)


def folded(dn: Dn) -> Dn:
    """As a directory compares it."""
    return tuple((name, value.lower()) for name, value in dn)


class Host(Struct, frozen=True):
    name: str
    port: int | None = None

    def __str__(self) -> str:
        if self.port is None:
            return self.name
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


def host_in(address: str) -> Host:
    """Of a URL, or of HOST[:PORT][/...]. Raises ValueError."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        name, port = (url.hostname or "").removesuffix("."), url.port
        if _HOST.fullmatch(name) and port != 0 and url.username is None:
            return Host(name, port or _USUAL_PORTS.get(url.scheme))
    except ValueError:
        pass
    raise ValueError(f"{address[:100]!r} does not name a host, with a port from 1 to 65535 or none")
