"""Who the user is on the grid: an X.509 proxy or a bearer token. Every failure is a ClusterError."""

import base64
import json
import os
import re
import time
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import NameOID
from msgspec import Struct

from jobferry.model.errors import ClusterError
from jobferry.model.subjects import in_ascii
from jobferry.sites.arc import places

PROXY_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
_VOMS = x509.ObjectIdentifier("1.3.6.1.4.1.8005.100.100.5")
_SHORT_NAMES = {NameOID.EMAIL_ADDRESS: "emailAddress", NameOID.SERIAL_NUMBER: "serialNumber"}
_SHORT_NAMES |= {NameOID.SURNAME: "SN", NameOID.GIVEN_NAME: "GN", NameOID.STREET_ADDRESS: "street"}
# In DER: the identifier of the VOMS attribute, four nested headers, and its authority as VO://HOST:PORT.
_LENGTH = rb"(?:[\x00-\x7f]|\x81.|\x82..)"
_VOMS_AUTHORITY = re.compile(
    rb"\x2b\x06\x01\x04\x01\xbe\x45\x64\x64\x04\x31%b\x30%b\xa0%b\x86%b([\w.-]+)://" % ((_LENGTH,) * 4), re.DOTALL
)


class Proxy(Struct, frozen=True):
    path: Path
    chain: tuple[x509.Certificate, ...]  # The proxy itself comes first.
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

    @property
    def subject(self) -> str:
        """The owner's, as sites list it: /DC=org/CN=name."""
        name = self.chain[0].subject
        for certificate in self.chain:
            if not _is_proxy(certificate):
                break
            name = certificate.issuer
        parts = (f"/{_SHORT_NAMES.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in name)
        return in_ascii("".join(parts))

    @property
    def vo(self) -> str | None:
        """As the proxy claims; it is for the site to verify."""
        found = (_VOMS_AUTHORITY.search(extension_of(certificate, _VOMS)) for certificate in self.chain)
        return next((match[1].decode() for match in found if match), None)

    def check(self) -> None:
        end = min(certificate.not_valid_after_utc for certificate in self.chain).timestamp()
        start = max(certificate.not_valid_before_utc for certificate in self.chain).timestamp()
        if end <= time.time():
            raise ClusterError(f"the proxy {self.path} expired at {_moment(end)}; make a new one with arcproxy")
        if start > time.time():
            raise ClusterError(f"the proxy {self.path} is not valid before {_moment(start)}; is this clock right?")


class Token(Struct, frozen=True):
    origin: str
    secret: str
    subject: None = None  # Directories list certificate subjects, which a token does not have.
    vo: None = None

    def __repr__(self) -> str:
        return f"Token({self.origin!r})"

    def check(self) -> None:
        """Only a JSON web token tells when it expires."""
        try:
            end = float(json.loads(base64.urlsafe_b64decode(self.secret.split(".")[1] + "=="))["exp"])
        except (ValueError, LookupError, TypeError):
            return
        if end <= time.time():
            raise ClusterError(f"the token in {self.origin} expired at {_moment(max(end, 0))}; get a new one")


Credential = Proxy | Token


def find_credential(proxy: Path | None = None, token: Path | None = None) -> Credential:
    """What is given comes first, then what the environment names, then the usual files; a proxy before a token."""
    if proxy or token:
        return read_proxy(proxy) if proxy else find_token(token)
    if named := places.named_proxy():
        return read_proxy(named)
    if os.environ.get("BEARER_TOKEN") or os.environ.get("BEARER_TOKEN_FILE"):
        return find_token()
    if os.path.lexists(usual := places.usual_proxy()):
        return read_proxy(_own(usual))
    if any(map(os.path.lexists, _usual_token_files())):
        return find_token()
    raise ClusterError(f"there is no proxy at {usual} and no bearer token; run arcproxy, or set X509_USER_PROXY")


def read_proxy(path: Path) -> Proxy:
    content = _read(path, "proxy")
    try:
        chain = x509.load_pem_x509_certificates(content)
    except (ValueError, x509.InvalidVersion):
        raise ClusterError(f"the proxy {path} holds no readable certificate") from None
    try:
        # Validating the key takes longer than a submission, and it is the user's own.
        key = load_pem_private_key(content, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ClusterError(f"the proxy {path} holds no unencrypted private key; make one with arcproxy") from None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey) or key.public_key() != chain[0].public_key():
        raise ClusterError(f"the key in the proxy {path} does not belong to its certificate")
    proxy = Proxy(path, tuple(chain), key)
    proxy.check()
    return proxy


def find_token(path: Path | None = None) -> Token:
    """Without a path, in the order of WLCG's bearer token discovery."""
    if not path and (secret := os.environ.get("BEARER_TOKEN", "").strip()):
        return _token("BEARER_TOKEN", secret)
    if not path and (named := os.environ.get("BEARER_TOKEN_FILE")):
        path = Path(named)
    usual = _usual_token_files()
    path = path or next((_own(file) for file in usual if os.path.lexists(file)), usual[0])
    return _token(str(path), _read(path, "token").decode(errors="replace").strip())


def extension_of(certificate: x509.Certificate, identifier: x509.ObjectIdentifier) -> bytes:
    """In DER; empty if there is none."""
    return next((entry.value.public_bytes() for entry in certificate.extensions if entry.oid == identifier), b"")


def _is_proxy(certificate: x509.Certificate) -> bool:
    """Proxies from before RFC 3820 are known by their name alone."""
    last = list(certificate.subject)[-1:]
    old_style = any(part.oid == NameOID.COMMON_NAME and part.value in ("proxy", "limited proxy") for part in last)
    return old_style or bool(extension_of(certificate, PROXY_INFO))


def _token(origin: str, secret: str) -> Token:
    if not re.fullmatch(r"[A-Za-z0-9._~+/-]+=*", secret):
        raise ClusterError(f"{origin} does not hold a bearer token: it must be one word, as in RFC 6750")
    token = Token(origin, secret)
    token.check()
    return token


def _usual_token_files() -> list[Path]:
    folders = (os.environ.get("XDG_RUNTIME_DIR"), places.SHARED_FOLDER)
    return [Path(folder, f"bt_u{os.geteuid()}") for folder in folders if folder]


def _own(path: Path) -> Path:
    """Anyone can make a file in /tmp, and jobs sent with it would be theirs."""
    if path.lstat().st_uid != os.geteuid():
        raise ClusterError(f"{path} belongs to another user, so it is not used as your credential")
    return path


def _read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ClusterError(f"cannot read the {what} {path}: {error.strerror}") from None


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))
