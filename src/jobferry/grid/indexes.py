"""The addresses of directories, and files that list them."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from msgspec import Struct

from jobferry.grid.names import Dn, Host, folded, format_dn, host_in, parse_dn
from jobferry.model.errors import InputError
from jobferry.reading.text import read_text

DEFAULT_PORT = 2135
GRID: Dn = (("o", "grid"),)
GLUE: Dn = (("o", "glue"),)
LOCAL: Dn = (("mds-vo-name", "local"), *GRID)
RESOURCE: Dn = (("mds-vo-name", "resource"), *GRID)
CLUSTER_NAMING = "nordugrid-cluster-name"

_URL = re.compile(r"(?:([A-Za-z][\w+.-]*)://)?([^/?\s]*)(?:/([^?]*))?")
_EXAMPLE = "ldap://HOST:2135/Mds-Vo-name=NAME,o=grid"


class Address(Struct, frozen=True):
    host: Host
    base: Dn

    def __str__(self) -> str:
        return f"ldap://{self.host}/{quote(format_dn(self.base), safe='=,:')}"

    @property
    def key(self) -> tuple[Host, Dn]:
        """The same for every spelling."""
        return self.host, folded(self.base)

    @property
    def cluster_name(self) -> str | None:
        """Of a server that is registered as one cluster."""
        naming, name = self.base[0]
        return name.lower() if naming == CLUSTER_NAMING else None

    @property
    def is_gris(self) -> bool:
        """Any other may be an index or hold records."""
        return bool(self.cluster_name) or folded(self.base) in (LOCAL, RESOURCE, GRID) or in_glue2(self.base)


def in_glue2(base: Dn) -> bool:
    return folded(base[-1:]) == GLUE


def parse_address(text: str) -> Address:
    """Raises InputError."""
    try:
        return _parse_address(text.strip())
    except ValueError as error:
        raise InputError(f"not the address of an index: {error}; write {_EXAMPLE}") from None


def _parse_address(text: str) -> Address:
    if not (parts := _URL.fullmatch(text)):
        raise ValueError(f"{text[:100]!r} is not a plain URL")
    scheme, authority, path = parts.groups("")
    if scheme.lower() not in ("", "ldap"):
        raise ValueError(f"{scheme}:// is not supported")
    if "ldap://" in path.lower():
        raise ValueError(f"{text[:100]!r} is more than one URL")
    host = host_in(authority)
    path = path.strip("/ ")
    if "," not in path:
        path = re.sub(r"/(?=[\w-]+=)", ",", path)
    base = parse_dn(unquote(path)) if path else GRID
    if not all(value for _, value in base):
        raise ValueError(f"{path[:100]!r} has a name without a value")
    if base[0][0] == "o" and base[-1][0] != "o":
        base = base[::-1]
    if folded(base[-1:]) in (GRID, GLUE):
        base = base[:-1] + folded(base[-1:])
    return Address(Host(host.name, host.port or DEFAULT_PORT), base)


def index_url(text: str) -> str:
    """With its port, and its DN in LDAP's order. Raises InputError."""
    return str(parse_address(text))


def read_giislist(path: Path) -> list[str]:
    """One URL a line, in order and without repeats. Raises InputError."""
    addresses: dict[object, Address] = {}
    for number, line in enumerate(read_text(path, largest_mb=1).split("\n"), 1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip():
            try:
                address = parse_address(text)
            except InputError as error:
                raise InputError(error.cause, f"{path}:{number}") from None
            addresses.setdefault(address.key, address)
    if not addresses:
        raise InputError(f"lists no index; write one {_EXAMPLE} a line", str(path))
    return [str(address) for address in addresses.values()]
