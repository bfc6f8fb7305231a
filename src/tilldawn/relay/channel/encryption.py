"""End-to-end encryption: a relay cannot read, forge, replay or reorder what it forwards."""

import itertools

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import ValidationError

from tilldawn.core.fields import Name
from tilldawn.relay.frames import BadFrame, FrameBody, UrlSafeText
from tilldawn.relay.identity import Key, Purpose, from_text, to_text, verify_signature


class HandshakeMessage(FrameBody):
    """A runner's offer or a server's answer: an ephemeral key, signed with the long-term key."""

    name: Name
    fresh: UrlSafeText
    signature: UrlSafeText

    @classmethod
    def read(cls, payload: bytes) -> "HandshakeMessage":
        try:
            return cls.model_validate_json(payload)
        except ValidationError:
            raise BadFrame("malformed_greeting") from None


class Cipher:
    """Encrypts one channel, with a key and a counter nonce for each direction."""

    def __init__(self, sending: bytes, receiving: bytes) -> None:
        self._sending, self._receiving = ChaCha20Poly1305(sending), ChaCha20Poly1305(receiving)
        self._sent, self._received = itertools.count(), itertools.count()

    def encrypt(self, plain: bytes) -> bytes:
        return self._sending.encrypt(next(self._sent).to_bytes(12), plain, None)

    def decrypt(self, ciphertext: bytes) -> bytes:
        try:
            return self._receiving.decrypt(next(self._received).to_bytes(12), ciphertext, None)
        except InvalidTag:
            raise BadFrame("broken_seal") from None


class Handshake:
    """One side of the X25519 key exchange that opens a channel."""

    def __init__(self, name: str, key: Key) -> None:
        self._name, self._key = name, key
        self._private = X25519PrivateKey.generate()
        self._fresh = to_text(self._private.public_key().public_bytes_raw())

    def offer(self) -> bytes:
        return self._signed_message("offer", "")

    def answer(self, offer: HandshakeMessage, runner_key: str) -> tuple[bytes, Cipher]:
        up, down = self._derive_keys(offer, runner_key, "offer", "")
        return self._signed_message("answer", offer.fresh), Cipher(down, up)

    def finish(self, answer: HandshakeMessage, network_key: str) -> Cipher:
        return Cipher(*self._derive_keys(answer, network_key, "answer", self._fresh))

    def _signed_message(self, purpose: Purpose, reply_to: str) -> bytes:
        signature = self._key.sign(purpose, f"{reply_to} {self._fresh} {self._name}")
        return (
            HandshakeMessage(name=self._name, fresh=self._fresh, signature=signature)
            .model_dump_json()
            .encode()
        )

    def _derive_keys(
        self, theirs: HandshakeMessage, public: str, purpose: Purpose, reply_to: str
    ) -> tuple[bytes, bytes]:
        if not verify_signature(
            public, purpose, f"{reply_to} {theirs.fresh} {theirs.name}", theirs.signature
        ):
            raise BadFrame("bad_signature")
        try:
            shared = self._private.exchange(X25519PublicKey.from_public_bytes(from_text(theirs.fresh)))
        except ValueError:
            raise BadFrame("malformed_greeting") from None
        keys = HKDF(SHA256(), 64, None, b"tilldawn path").derive(shared)
        return keys[:32], keys[32:]
