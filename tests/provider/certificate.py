"""The certificate that the provider serves. Its key is as short as real providers in Python have."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def self_signed() -> tuple[bytes, bytes, bytes]:
    """The key and the certificate in PEM, and the certificate in DER."""
    key, now = rsa.generate_private_key(65537, 1024), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    term = now - timedelta(minutes=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *term)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private, certificate.public_bytes(Encoding.PEM), certificate.public_bytes(Encoding.DER)
