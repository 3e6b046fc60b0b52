"""Verified HTTPS to one computing element. No request is repeated, and no redirect is followed."""

import os
import re
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import urllib3
from msgspec import Struct
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError

from jobferry.model.errors import ClusterError
from jobferry.sites.arc.credentials import Credential, Proxy, Token

CONNECTIONS = 8
BLOCK_BYTES = 256 * 1024
GRID_TRUST = Path("/etc/grid-security/certificates")
_LARGEST_ANSWER_BYTES = 256 * 1024 * 1024
_REJECTION = re.compile(r"ALERT_(\w{0,20}CERTIFICATE|UNKNOWN_CA|DECRYPT_ERROR)")


class UnansweredError(ClusterError):
    """The request may have arrived and had its effect. After any other ClusterError, it surely had none."""


class StatusError(ClusterError):
    """The server answered that it would not."""

    def __init__(self, host: str, status: int, reason: str) -> None:
        advice = "; it does not accept this credential" if status in (401, 403) or "can't be assigned" in reason else ""
        super().__init__(f"{host} answered {status} {reason}{advice}")
        self.status, self.reason = status, reason


class Body(Struct, frozen=True):
    blocks: Iterable[bytes]
    size: int
    content_type: str = "application/octet-stream"

    @classmethod
    def of(cls, content: bytes, content_type: str) -> "Body":
        return cls([content], len(content), content_type)


class Answer(Struct, frozen=True):
    content: bytes
    location: str


class Connection:
    """Any number of threads may share it."""

    def __init__(self, url: str, credential: Credential, trust: Path | None, deadline_s: float) -> None:
        try:
            address = urllib3.util.parse_url(url if "://" in url else f"https://{url}")
        except LocationParseError:
            raise ClusterError(f"'{url}' is not the address of a computing element") from None
        if address.scheme != "https" or not address.host:
            raise ClusterError(f"'{url}' is not an https address, and credentials are sent to no other kind")
        self.host, self._credential, self._deadline_s = address.netloc or "", credential, deadline_s
        service = (address.path or "").rstrip("/").removesuffix("/1.0").removesuffix("/rest") or "/arex"
        self._base = f"{service}/rest/1.0/"
        self._headers = {"Accept": "application/json"}
        if isinstance(credential, Token):
            self._headers["Authorization"] = f"Bearer {credential.secret}"
        self._pool = urllib3.HTTPSConnectionPool(
            address.host,
            address.port or 443,
            timeout=deadline_s,
            maxsize=CONNECTIONS,
            retries=False,
            ssl_context=_context(credential, trust),
        )

    def close(self) -> None:
        self._pool.close()

    def ask(self, method: str, path: str, body: Body | None = None) -> Answer:
        """The answer must be complete within the deadline of its beginning."""
        content = bytearray()
        with self.open(method, path, body) as response:
            end = time.monotonic() + self._deadline_s
            while block := response.read1(BLOCK_BYTES):
                content += block
                if time.monotonic() > end or len(content) > _LARGEST_ANSWER_BYTES:
                    raise UnansweredError(f"the answer from {self.host} does not end")
            return Answer(bytes(content), response.headers.get("Location", ""))

    @contextmanager
    def open(
        self, method: str, path: str, body: Body | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """For transfers, which may take any time but must not stall for longer than the deadline."""
        self._credential.check()
        headers, began = self._headers | dict(headers or {}), list[bool]()
        if body:
            headers |= {"Content-Type": body.content_type, "Content-Length": str(body.size)}
        blocks = _announced(body.blocks, lambda: began.append(True)) if body else None
        try:
            response = self._pool.urlopen(
                method, self._base + path, blocks, headers, redirect=False, preload_content=False, decode_content=False
            )
            try:
                if not 200 <= response.status < 300:
                    if response.length_remaining == 0:
                        response.drain_conn()
                    raise StatusError(self.host, response.status, response.reason or "")
                yield response
            finally:
                # A connection whose answer was read to the end is back in the pool, and stays open.
                response.close()
                response.release_conn()
        except HTTPError as error:
            raise self._explained(error, bool(began)) from None

    def _explained(self, error: HTTPError, began: bool) -> ClusterError:
        causes = (*error.args, error.__cause__)
        cause = next((found for found in causes if isinstance(found, OSError)), error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ClusterError(
                f"the certificate of {self.host} cannot be verified: {cause.verify_message or cause}; "
                "X509_CERT_DIR names the folder of trusted authorities"
            )
        # Under TLS 1.3 the server's verdict on our certificate comes after the request has left.
        if isinstance(cause, ssl.SSLError) and _REJECTION.search(str(cause)):
            return ClusterError(f"{self.host} does not accept the proxy: {cause}")
        if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError):
            said = f"did not answer within {self._deadline_s:g} s"
        else:
            words = getattr(cause, "strerror", None) or cause
            said = f"cannot be reached: {words}" if isinstance(error, NewConnectionError) else f"broke off: {words}"
        if isinstance(cause, ssl.SSLEOFError | ConnectionResetError) and isinstance(self._credential, Proxy):
            said += "; it may not accept the proxy"
        return (UnansweredError if began else ClusterError)(f"{self.host} {said}")


def _announced(blocks: Iterable[bytes], announce: Callable[[], None]) -> Iterator[bytes]:
    """urllib3 asks for the first block only once it is connected."""
    announce()
    yield from blocks


def _context(credential: Credential, trust: Path | None) -> ssl.SSLContext:
    # Not the default context: since Python 3.13 its strict mode refuses authorities that lack key identifiers.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    named = trust or os.environ.get("X509_CERT_DIR")
    roots = Path(named or GRID_TRUST)
    try:
        if roots.is_dir():
            context.load_verify_locations(capath=roots)
        elif named:
            context.load_verify_locations(cafile=roots)
    except OSError as error:
        raise ClusterError(f"cannot read the trusted authorities in {roots}: {error.strerror}") from None
    if isinstance(credential, Proxy):
        try:
            context.load_cert_chain(credential.path)
        except OSError as error:
            raise ClusterError(f"cannot use the proxy {credential.path}: {error.strerror}") from None
    return context
