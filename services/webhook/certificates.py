"""The webhook's certificates. A CA signs one leaf and its key is thrown away, so the two rotate
together and no stored secret can sign another."""

import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = timedelta(hours=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Identity:
    """A serving certificate, its key and its CA, in PEM."""

    ca: bytes
    certificate: bytes
    key: bytes
    hosts: frozenset[x509.GeneralName]
    expires_at: float

    def serves(self, hosts: Iterable[str], at: float) -> bool:
        return at < self.expires_at and self.hosts.issuperset(map(_general_name, hosts))

    def secret_data(self) -> dict[str, bytes]:
        return {"ca.crt": self.ca, "tls.crt": self.certificate, "tls.key": self.key}


def issue(hosts: Iterable[str], now: float, lifetime: float) -> Identity:
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # Two CAs share the bundle during a rotation, and verifiers look them up by name.
    issuer = _name(f"gpuweave-webhook-ca-{x509.random_serial_number() % 16**12:012x}")
    start = datetime.fromtimestamp(now, UTC)
    common = (
        x509.CertificateBuilder()
        .issuer_name(issuer)
        .not_valid_before(start - _CLOCK_SKEW)
        .not_valid_after(start + timedelta(seconds=lifetime))
    )
    ca = (
        common.subject_name(issuer)
        .serial_number(x509.random_serial_number())
        .public_key(ca_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key()), False)
        .sign(ca_key, hashes.SHA256())
    )
    alternative_names = x509.SubjectAlternativeName(map(_general_name, sorted(hosts)))
    leaf = (
        common.subject_name(_name("gpuweave-webhook"))
        .serial_number(x509.random_serial_number())
        .public_key(key.public_key())
        .add_extension(alternative_names, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), False
        )
        .sign(ca_key, hashes.SHA256())
    )
    return _identity(ca, leaf, key)


def read_identity(data: Mapping[str, bytes]) -> Identity | None:
    """None unless the Secret's data is whole and its parts belong together."""
    try:
        ca = x509.load_pem_x509_certificate(data["ca.crt"])
        leaf = x509.load_pem_x509_certificate(data["tls.crt"])
        key = serialization.load_pem_private_key(data["tls.key"], None)
        leaf.verify_directly_issued_by(ca)
        if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == leaf.public_key():
            return _identity(ca, leaf, key)
    except (
        KeyError,
        TypeError,
        ValueError,
        InvalidSignature,
        UnsupportedAlgorithm,
        x509.ExtensionNotFound,
    ):
        pass
    return None


def read_bundle(bundle: bytes) -> frozenset[bytes]:
    """The CAs of a trust bundle, each in PEM. A damaged bundle has none."""
    try:
        found = x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return frozenset()
    return frozenset(ca.public_bytes(Encoding.PEM) for ca in found)


def _identity(
    ca: x509.Certificate, leaf: x509.Certificate, key: ec.EllipticCurvePrivateKey
) -> Identity:
    return Identity(
        ca=ca.public_bytes(Encoding.PEM),
        certificate=leaf.public_bytes(Encoding.PEM),
        key=key.private_bytes(
            Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
        hosts=frozenset(leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value),
        expires_at=min(ca.not_valid_after_utc, leaf.not_valid_after_utc).timestamp(),
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
