"""A private OpenLDAP server with the GLUE schemas, laid out as a BDII's is."""

import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path

from testbed.daemons import free_port, listening, until
from testbed.private import PrivateServer

PROGRAMS = ("slapd", "ldapadd", "ldapsearch", "ldapdelete", "ps")
SCHEMAS = [
    Path("/etc/ldap/schema") / f"{name}.schema"
    for name in ("core", "Glue-CORE", "Glue-MDS", "Glue-CE", "Glue-CESEBind", "Glue-SE", "GLUE20")
]
SUFFIXES = ("o=grid", "o=glue")
_MANAGER = "cn=manager,o=grid"
_ROOTS = """\
dn: o=grid
objectClass: organization

dn: mds-vo-name=local,o=grid
objectClass: Mds

dn: mds-vo-name=resource,o=grid
objectClass: Mds

dn: o=glue
objectClass: organization

dn: GLUE2GroupID=resource,o=glue
objectClass: GLUE2Group
"""


class Slapd(PrivateServer):
    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self.url = f"ldap://127.0.0.1:{self.port}"

    def _serve(self, schemas: Sequence[Path], back_end: str, settings: Sequence[str]) -> None:
        lines = [f"include {schema}" for schema in schemas]
        lines += ["modulepath /usr/lib/ldap", f"moduleload back_{back_end}", *settings]
        (self.folder / "slapd.conf").write_text("\n".join(lines) + "\n")
        self.daemons.start("slapd", "-d", "none", "-f", "slapd.conf", "-h", self.url)
        until(lambda: listening(self.port), "slapd", timeout_s=20)


class Directory(Slapd):
    """`settings` are further global lines of slapd.conf."""

    def __init__(self, schemas: Sequence[Path] = SCHEMAS, settings: Sequence[str] = ()) -> None:
        super().__init__()
        self._schemas, self._settings = schemas, settings
        self._password = secrets.token_hex()

    def _run(self, program: str, *arguments: str, feed: str = "") -> str:
        command = [program, "-x", "-H", self.url, "-D", _MANAGER, "-w", self._password, *arguments]
        done = subprocess.run(command, input=feed, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise RuntimeError(f"{program}: {done.stdout[-300:]}{done.stderr}")
        return done.stdout

    def add(self, ldif: str) -> None:
        """Raises RuntimeError with the server's reason at the first entry that it refuses."""
        self._run("ldapadd", feed=ldif)

    def search(self, base: str, query: str = "(objectClass=*)") -> str:
        return self._run("ldapsearch", "-LLL", "-o", "ldif-wrap=no", "-b", base, query)

    def clear(self) -> None:
        self._run("ldapdelete", "-r", *SUFFIXES)
        self.add(_ROOTS)

    def _start(self) -> None:
        lines = ["sizelimit unlimited", *self._settings]
        for suffix in SUFFIXES:
            (self.folder / suffix).mkdir()
            lines += ["database mdb", f"suffix {suffix}", f"directory {self.folder / suffix}", "dbnosync"]
            lines += [f"rootdn {_MANAGER}", *([f"rootpw {self._password}"] if _MANAGER.endswith(suffix) else [])]
        self._serve(self._schemas, "mdb", lines)
        self.add(_ROOTS)
