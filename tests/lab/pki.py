"""Certificates for the local servers."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    """Like the CAs of older EKS and GKE clusters it has no key identifiers, on purpose.

    Python 3.13's strict checks reject such a CA, so every test shows that raydrift accepts it.
    """

    def __init__(self, folder, name="ca"):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        is_ca = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate, _ = self._write(name, self._name, self._key, is_ca)

    def issue(self, name, group="lab", addresses=("127.0.0.1",), hosts=()):
        """A certificate and key for a server, or for a user."""
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.COMMON_NAME, name),
                x509.NameAttribute(NameOID.ORGANIZATION_NAME, group),
            ]
        )
        known_as = [x509.IPAddress(ipaddress.ip_address(each)) for each in addresses]
        names = x509.SubjectAlternativeName([*known_as, *map(x509.DNSName, hosts)])
        return self._write(name, subject, ec.generate_private_key(ec.SECP256R1()), names)

    def client_context(self):
        context = ssl.create_default_context(cafile=self.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def _write(self, name, subject, key, extension):
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=30))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        paths = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        pem = serialization.Encoding.PEM
        paths[0].write_bytes(certificate.public_bytes(pem))
        plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        paths[1].write_bytes(key.private_bytes(pem, *plain))
        return paths
