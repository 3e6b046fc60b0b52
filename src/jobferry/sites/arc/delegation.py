"""Signing a server's key as a proxy of the user's, after RFC 3820. The user's own key stays here."""

import base64
import re
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from jobferry.model.errors import ClusterError
from jobferry.sites.arc.credentials import PROXY_INFO, Proxy, extension_of

_CLOCK_SKEW = timedelta(minutes=5)
_INHERIT_ALL = bytes.fromhex("300c300a06082b06010505071501")
_LIMITED = bytes.fromhex("300f300d060b2b060104019b5001010109")
_SIGN_AND_ENCIPHER = x509.KeyUsage(True, False, True, False, False, False, False, False, False)


def delegated_chain(request_pem: bytes, proxy: Proxy) -> bytes:
    """The new proxy, which ends when ours does, and then our chain."""
    parent, serial = proxy.chain[0], x509.random_serial_number() % 2**31 + 1
    own_name = x509.RelativeDistinguishedName([x509.NameAttribute(NameOID.COMMON_NAME, str(serial))])
    # A limited proxy may sign only limited ones.
    policy = _LIMITED if _LIMITED[4:] in extension_of(parent, PROXY_INFO) else _INHERIT_ALL
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name([*parent.subject.rdns, own_name]))
        .issuer_name(parent.subject)
        .public_key(_request(request_pem).public_key())
        .serial_number(serial)
        .not_valid_before(max(datetime.now(UTC) - _CLOCK_SKEW, parent.not_valid_before_utc))
        .not_valid_after(parent.not_valid_after_utc)
        .add_extension(_SIGN_AND_ENCIPHER, critical=True)
        .add_extension(x509.UnrecognizedExtension(PROXY_INFO, policy), critical=True)
        .sign(proxy.key, hashes.SHA256())
    )
    return b"".join(link.public_bytes(serialization.Encoding.PEM) for link in (certificate, *proxy.chain))


def _request(pem: bytes) -> x509.CertificateSigningRequest:
    try:
        der = base64.b64decode(re.sub(rb"-----.*?-----", b"", pem))
        # A-REX 6.17 gives its requests version 2, which does not exist and which cryptography refuses.
        return x509.load_der_x509_csr(der[:12].replace(b"\x02\x01\x02", b"\x02\x01\x00") + der[12:])
    except (ValueError, x509.InvalidVersion):
        raise ClusterError("the server's request for a delegation cannot be read") from None
