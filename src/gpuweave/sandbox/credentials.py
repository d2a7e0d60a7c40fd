"""The keys, tokens and kubeconfigs of one sandbox."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gpuweave.sandbox.folder import Folder, write_private
from gpuweave.sandbox.ports import HOST

LIFETIME = timedelta(days=365)


def write_credentials(folder: Folder, server: str) -> None:
    """All that must exist before the API server starts."""
    key = _write_key(folder.state / "tls.key")
    certificate = _self_signed(key).public_bytes(serialization.Encoding.PEM)
    write_private(folder.certificate, certificate.decode())
    _write_key(folder.state / "service-accounts.key")
    rows = []
    for user, group, path in (
        ("admin", "system:masters", folder.kubeconfig),
        ("system:kube-scheduler", "system:authenticated", folder.kubeconfig_of("kube-scheduler")),
    ):
        token = secrets.token_hex(24)
        rows.append(f"{token},{user},{user},{group}\n")
        write_kubeconfig(path, server, folder.certificate, token)
    write_private(folder.state / "tokens.csv", "".join(rows))


def write_kubeconfig(path: Path, server: str, certificate: Path, token: str) -> None:
    name = "gpuweave-sandbox"
    cluster = {"server": server, "certificate-authority": str(certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    }
    write_private(path, yaml.safe_dump(config))


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    write_private(path, pem.decode())
    return key


def _self_signed(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name = x509.Name.from_rfc4514_string("CN=gpuweave-sandbox")
    hosts = [x509.IPAddress(ipaddress.ip_address(HOST)), x509.DNSName("localhost")]
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
