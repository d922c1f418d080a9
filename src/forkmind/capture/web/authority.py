"""A certificate authority for one run. Its key exists only in this process's memory."""

import ipaddress
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_LIFETIME = timedelta(days=365)  # Apple's systems refuse a server's certificate that lasts much longer.
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    """Vouches for the proxy, under the name of each host that the program calls."""

    def __init__(self, folder: Path) -> None:
        """`folder` is private, and is removed with the run."""
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        # Clients look an authority up by its name, so one run within another needs a name of its own.
        self._name = _name(f"ForkMind run {secrets.token_hex(6)}")
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.certificate = self._issue(self._name, self._key, _SIGNS_CERTIFICATES, is_authority=True)

    def context_for(self, host: str) -> ssl.SSLContext:
        """The server's side of TLS, for a client that wants this host."""
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._issue(
            _name("ForkMind web proxy"),
            key,
            x509.SubjectAlternativeName([_alternative_name(host)]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            is_authority=False,
        )
        # `ssl` takes a key only from a file. So the host's key is there for a moment, under a password that is not.
        password = secrets.token_hex(32).encode()
        encrypted_key = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        file = self._folder / "host.pem"
        try:
            file.write_bytes(encrypted_key + certificate)
            context.load_cert_chain(file, password=password)
        finally:
            file.unlink(missing_ok=True)
        return context

    def _issue(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType, is_authority: bool
    ) -> bytes:
        """A certificate in PEM. Python 3.13 refuses one that lacks the key identifiers."""
        valid_from = datetime.now(UTC) - timedelta(days=1)
        builder = (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(valid_from)
            .not_valid_after(valid_from + _LIFETIME)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.KeyUsage))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.rstrip("."))
