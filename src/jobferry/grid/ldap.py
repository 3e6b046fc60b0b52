"""An anonymous LDAP connection with one deadline and a bound on what it takes in."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import ldap3
from ldap3.core import results
from ldap3.core.exceptions import LDAPCommunicationError, LDAPSessionTerminatedByServerError
from ldap3.utils.conv import escape_filter_chars
from msgspec import Struct

from jobferry.grid.names import Dn, Host, format_dn, plain
from jobferry.model.errors import ClusterError

LARGEST_ANSWER_MB = 128
_PAGE_SIZE = 500
_READ_BYTES = 65536
_PAGING = "1.2.840.113556.1.4.319"
_CUT_SHORT = {results.RESULT_SIZE_LIMIT_EXCEEDED, results.RESULT_ADMIN_LIMIT_EXCEEDED}
_NOT_HERE = {results.RESULT_NO_SUCH_OBJECT, results.RESULT_REFERRAL}


class RefusedError(ClusterError):
    """The server refused one search. Others may still work."""


class Found(Struct, frozen=True):
    entries: dict[str, list[tuple[str, str]]]  # Attributes and values, by DN.
    complete: bool


class Budget:
    """The bytes that may still be taken in. Connections can share one."""

    def __init__(self, megabytes: int, whose: str) -> None:
        self._left = megabytes * 2**20
        self._complaint = f"{whose} sent more than the limit of {megabytes} MB"
        self._lock = threading.Lock()

    def spend(self, size: int) -> None:
        with self._lock:
            self._left -= size
            if self._left < 0:
                raise ClusterError(self._complaint)


class _BoundedSocket(socket.socket):
    """ldap3's own timeout starts afresh with each byte, so a server that trickles would never meet it."""

    deadline: float
    budgets: Sequence[Budget]
    turn: "threading.Lock"

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        if (left_s := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.turn.release()
        try:
            self.settimeout(left_s)
            yield
        finally:
            self.turn.acquire()

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        with self._waiting():
            super().sendall(data, flags)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        with self._waiting():
            received = super().recv(size, flags)
        for budget in self.budgets:
            budget.spend(len(received))
        return received


def equals(attribute: str, value: str) -> str:
    return f"({attribute}={escape_filter_chars(value)})"


def any_of(filters: Sequence[str]) -> str:
    return f"(|{''.join(filters)})"


def silence(timeout_s: float) -> str:
    return f"did not answer within {timeout_s:g} s"


class Connection:
    """Use it in a `with` block. Every failure is a ClusterError. Referrals are not followed.

    It holds `turn` inside the block, except while it waits for the server.
    """

    def __init__(self, host: Host, timeout_s: float, budget: Budget, turn: "threading.Lock") -> None:
        self._turn = turn
        self._timeout_s, self._deadline = timeout_s, time.monotonic() + timeout_s
        self._budgets = [Budget(LARGEST_ANSWER_MB, "it"), budget]
        server = ldap3.Server(host.name, host.port, get_info=ldap3.NONE, connect_timeout=timeout_s)
        self._ldap: Any = ldap3.Connection(
            server, auto_referrals=False, auto_range=False, check_names=False, return_empty_attributes=False
        )
        self._ldap.strategy.socket_size = _READ_BYTES

    def __enter__(self) -> "Connection":
        try:
            with self._explained():
                try:
                    self._ldap.open(read_server_info=False)
                finally:
                    self._turn.acquire()
                bounded = self._ldap.socket = _BoundedSocket(fileno=self._ldap.socket.detach())
                bounded.deadline, bounded.budgets, bounded.turn = self._deadline, self._budgets, self._turn
                if not self._ldap.bind(read_server_info=False):
                    raise ClusterError(f"refuses anonymous access ({self._outcome()})")
        except ClusterError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._turn.release()
        if self._ldap.socket:
            self._ldap.socket.close()

    def entry_itself(self, base: Dn, attributes: Sequence[str]) -> Found:
        """A search of base scope, which an index answers with its registrants."""
        return self._search(base, "(objectClass=*)", search_scope=ldap3.BASE, attributes=list(attributes))

    def one_below(self, base: Dn, query: str) -> Found:
        return self._search(base, query, attributes=["objectClass"], size_limit=1)

    def all_below(self, base: Dn, query: str) -> Found:
        found = self._search(base, query, attributes=["*"], paged_size=_PAGE_SIZE)
        # A server may forbid pages, or pages of this size.
        return found if found.complete or found.entries else self._search(base, query, attributes=["*"])

    def _search(self, base: Dn, query: str, **options: Any) -> Found:
        entries, cookie = {}, None
        while True:
            with self._explained():
                self._ldap.search(format_dn(base), query, paged_cookie=cookie, **options)
                for entry in self._ldap.response or ():
                    if entry["type"] == "searchResEntry":
                        entries[entry["dn"]] = [
                            (name, value.decode(errors="replace"))
                            for name, values in entry["raw_attributes"].items()
                            for value in values or ()
                        ]
                code, controls = self._ldap.result["result"], self._ldap.result.get("controls") or {}
                cookie = controls[_PAGING]["value"]["cookie"] if _PAGING in controls else None
            if code != results.RESULT_SUCCESS and code not in _CUT_SHORT | _NOT_HERE:
                raise RefusedError(f"refused to search {format_dn(base)} ({self._outcome()})")
            if code != results.RESULT_SUCCESS or not cookie:
                return Found(entries, complete=code not in _CUT_SHORT)

    def _outcome(self) -> str:
        return plain(f"{self._ldap.result['description']} {self._ldap.result['message']}".strip()[:200])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        # ldap3's decoder meets bytes that are not LDAP with errors of any kind.
        except Exception as error:
            raise ClusterError(self._cause(error)) from None

    def _cause(self, error: Exception) -> str:
        if time.monotonic() >= self._deadline:
            return silence(self._timeout_s)
        if isinstance(error, LDAPSessionTerminatedByServerError):
            return "closed the connection"
        if not isinstance(error, LDAPCommunicationError):
            return "does not answer in LDAP"
        if "invalid server address" in str(error):
            return "its host name is not known"
        # ldap3 keeps only the text of the system's error.
        return f"cannot be reached: {str(error).rpartition('] ')[2].partition(chr(39))[0]}"
