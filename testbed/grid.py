"""The grid's directories on loopback: a GRIS or BDII, a GIIS, and a server that never answers."""

import socket
import socketserver
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from testbed import ldap
from testbed.daemons import free_port, missing

SCHEMAS = [*ldap.SCHEMAS, Path("/usr/local/share/jobferry/nordugrid.schema")]
# slapd sends only the attributes that were asked for, and a class's name asks for those that it allows.
_STATUS_CLASS = (
    "objectclass ( 1.3.6.1.4.1.4203.666.99.1 NAME 'giisregistrationstatus' AUXILIARY MAY ( objectClass"
    " $ Mds-Service-type $ Mds-Service-hn $ Mds-Service-port $ Mds-Service-Ldap-suffix $ Mds-Reg-status ) )"
)


def not_installed() -> list[str]:
    return missing(ldap.PROGRAMS) + [str(schema) for schema in SCHEMAS if not schema.exists()]


def cluster_url(port: int, name: str) -> str:
    """As ARC registers a cluster with an index."""
    return f"ldap://127.0.0.1:{port}/nordugrid-cluster-name={name},Mds-Vo-name=local,o=grid"


def dead_index() -> str:
    """Nothing listens there."""
    return f"ldap://127.0.0.1:{free_port()}/Mds-Vo-name=dead,o=grid"


class Gris(ldap.Directory):
    """Holds LDIF in any of the three schemas. `url` names it as an index, or as a registrant without a name."""

    def __init__(self, ldif: str = "", settings: Sequence[str] = ()) -> None:
        super().__init__(SCHEMAS, settings)
        self._ldif = ldif

    def registration(self, name: str) -> str:
        return cluster_url(self.port, name)

    def _start(self) -> None:
        super()._start()
        if self._ldif:
            self.add(self._ldif)


def registration_entry(url: str, status: str = "VALID") -> str:
    parts = urlsplit(url)
    suffix = unquote(parts.path.lstrip("/")) or "Mds-Vo-name=local,o=grid"
    # slapd wants only a DN that parses. The port keeps those of one suffix apart.
    return (
        f"dn: {suffix.partition(',')[0]},Mds-Vo-name={parts.port},o=grid\nobjectClass: MdsServiceLdap\n"
        f"Mds-Service-type: ldap\nMds-Service-hn: {parts.hostname}\nMds-Service-port: {parts.port}\n"
        f"Mds-Service-Ldap-suffix: {suffix}\nMds-Reg-status: {status}\n"
    )


class Giis(ldap.Slapd):
    """An index at `url`. Its lists may be changed while it runs.

    `registrants` are URLs, and `entries` further registrations in LDIF. It fails the first `failures` of the
    queries that it counts in `queries`. A `stock` slapd does not know the attribute giisregistrationstatus.
    """

    def __init__(self, registrants: Iterable[str] = (), failures: int = 0, stock: bool = False) -> None:
        super().__init__()
        self.registrants = list(registrants)
        self.entries: list[str] = []
        self.failures, self.queries = failures, 0
        self._stock = stock
        self._back_end: socketserver.UnixStreamServer | None = None

    def _answer(self, request: dict[str, str]) -> str:
        if request.get("scope") != "0" or "giisregistrationstatus" not in request.get("attrs", ""):
            return "RESULT\ncode: 32\n"
        self.queries += 1
        if self.queries <= self.failures:
            return "RESULT\ncode: 52\n"
        entries = [*map(registration_entry, self.registrants), *self.entries]
        return "".join(f"{entry}\n" for entry in entries) + "RESULT\ncode: 0\n"

    def _start(self) -> None:
        answer = self._answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                request = {name: value for name, _, value in (line.partition(": ") for line in lines)}
                if "SEARCH" in request:
                    self.wfile.write(answer(request).encode())

        path = self.folder / "index.sock"
        self._back_end = socketserver.UnixStreamServer(str(path), Handler)
        threading.Thread(target=self._back_end.serve_forever, args=(0.01,), daemon=True).start()
        settings = ["sizelimit unlimited", "database sock", "suffix o=grid", f"socketpath {path}"]
        self._serve(SCHEMAS, "sock", settings if self._stock else [_STATUS_CLASS, *settings])
        self.url += "/Mds-Vo-name=index,o=grid"

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        if self._back_end:
            self._back_end.shutdown()
            self._back_end.server_close()


class Silent:
    """Takes connections and says nothing. Use it in a `with` block."""

    def __init__(self) -> None:
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.socket.getsockname()[1]
        self.url = f"ldap://127.0.0.1:{self.port}"

    def registration(self, name: str) -> str:
        return cluster_url(self.port, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()
