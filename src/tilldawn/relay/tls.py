"""A relay's certificate: the user's own, or a generated one that clients know by its digest."""

import hashlib
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tilldawn.core.errors import Invalid
from tilldawn.core.home import write_atomically
from tilldawn.relay.identity import to_text

_RECORD = 16 << 10


def certificate_pin(certificate: bytes) -> str:
    return to_text(hashlib.sha256(certificate).digest())


class TlsLayer:
    """Server-side TLS for one connection. asyncio's own hides a socket until its handshake is over."""

    __slots__ = ("_incoming", "_outgoing", "_tls")

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def unwrap(self, data: bytes) -> bytes:
        """Decrypts, and advances the handshake, whose replies come out of the next `wrap`."""
        self._incoming.write(data)
        pieces = []
        with suppress(ssl.SSLWantReadError):
            while piece := self._tls.read(_RECORD):
                pieces.append(piece)
        return b"".join(pieces)

    def wrap(self, plain: bytes) -> bytes:
        if plain:
            self._tls.write(plain)
        return self._outgoing.read()


def ensure_certificate(path: Path) -> Path:
    """Generates a self-signed certificate if there is none. It never expires, as clients pin it."""
    if path.exists():
        return path
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tilldawn relay")])
    valid = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *valid)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    write_atomically(path, certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return path


def server_context(certificate: Path, key: Path | None) -> tuple[ssl.SSLContext, str]:
    """Returns the TLS context and the certificate's pin."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # no client resumes a session
    try:
        context.load_cert_chain(certificate.expanduser(), key and key.expanduser(), password="")
        leaf = x509.load_pem_x509_certificates(certificate.expanduser().read_bytes())[0]
    except (OSError, ValueError) as error:
        raise Invalid("bad_certificate", f"{certificate} and its key cannot be used: {error}") from None
    return context, certificate_pin(leaf.public_bytes(Encoding.DER))


@cache
def default_context() -> ssl.SSLContext:
    return ssl.create_default_context()


@cache
def pinned_context() -> ssl.SSLContext:
    """Verifies nothing: the caller must compare the pin before it sends anything."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # As strong as the default, X25519, which in some builds of OpenSSL costs a relay several times as much.
    context.set_ecdh_curve("prime256v1")
    return context
