"""Keys and signatures. Each signature names its purpose, so that none can be used for another."""

import base64
import hashlib
import secrets
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

Purpose = Literal["hello", "voucher", "status", "offer", "answer", "dismissal"]


def to_text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_text(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def new_seed() -> str:
    return secrets.token_urlsafe(32)


class Key:
    """An Ed25519 signing key, derived from a seed."""

    def __init__(self, seed: str) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(from_text(seed))
        self.public = to_text(self._private.public_key().public_bytes_raw())

    def sign(self, purpose: Purpose, text: str) -> str:
        return to_text(self._private.sign(_statement(purpose, text)))


def verify_signature(public: str, purpose: Purpose, text: str, signature: str) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(from_text(public))
        key.verify(from_text(signature), _statement(purpose, text))
    except (InvalidSignature, ValueError):
        return False
    return True


def network_name(public: str) -> str:
    """A network is named after its key, so a relay needs no register of who owns a name."""
    return hashlib.sha256(public.encode()).hexdigest()[:32]


def pool_runner_name(pool: str, key: str) -> str:
    """It follows from the machine's key, so a pool's invite cannot be used to take another runner's name."""
    return f"{pool}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"


def hello_text(nonce: str, relay: list[str]) -> str:
    return " ".join([nonce, *relay])


def dismissal_text(name: str, key: str, voucher: str) -> str:
    """Includes the voucher, so that a dismissal does not apply to the same machine with a new invite."""
    return f"{name} {key} {voucher}"


def _statement(purpose: Purpose, text: str) -> bytes:
    return f"tilldawn {purpose} {text}".encode()
