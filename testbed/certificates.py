"""A private certificate authority, with the host certificates and proxies that a grid service needs."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

_PROXY_INFO = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)


class Holder:
    """A key and its certificate. With no issuer, it is an authority."""

    def __init__(self, name: x509.Name, issuer: "Holder | None", extension: x509.ExtensionType, hours: float) -> None:
        self.key = rsa.generate_private_key(65537, 2048)
        now = datetime.now(UTC)
        self.certificate = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(issuer.certificate.subject if issuer else name)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(hours=hours))
            .add_extension(extension, critical=not isinstance(extension, x509.SubjectAlternativeName))
            .add_extension(_usage(authority=issuer is None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), critical=False)
            .sign((issuer or self).key, hashes.SHA256())
        )

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def save(self, path: Path, *chain: "Holder") -> Path:
        """In the layout of a proxy file."""
        key = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        path.touch(mode=0o600)
        path.write_bytes(self.pem + key + b"".join(holder.pem for holder in chain))
        return path


def _usage(authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(True, False, True, False, False, authority, authority, False, False)


def _named(common_name: str) -> x509.Name:
    parts = [(NameOID.DOMAIN_COMPONENT, "test"), (NameOID.ORGANIZATION_NAME, "Bed"), (NameOID.COMMON_NAME, common_name)]
    return x509.Name([x509.NameAttribute(*part) for part in parts])


class Authority:
    """`trusted` is a folder of trust roots that holds this authority alone."""

    def __init__(self, folder: Path) -> None:
        self.trusted = folder / "certificates"
        self.trusted.mkdir(parents=True)
        self._root = Holder(_named("Authority"), None, x509.BasicConstraints(True, None), 240)
        (self.trusted / "authority.pem").write_bytes(self._root.pem)
        subprocess.run(["openssl", "rehash", self.trusted], check=True)

    def host(self, path: Path, name: str = "localhost") -> Path:
        return Holder(_named(name), self._root, x509.SubjectAlternativeName([x509.DNSName(name)]), 240).save(path)

    def proxy(self, path: Path, user: str = "tester", hours: float = 24) -> Path:
        owner = Holder(_named(user), self._root, x509.BasicConstraints(False, None), 240)
        name = x509.Name([*owner.certificate.subject, x509.NameAttribute(NameOID.COMMON_NAME, "1234")])
        return Holder(name, owner, _PROXY_INFO, hours).save(path, owner)
