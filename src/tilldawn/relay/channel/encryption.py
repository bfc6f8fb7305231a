"""Keeps a path secret from the relay, which can neither read, forge, repeat nor reorder what it carries."""

import itertools

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import ValidationError

from tilldawn.core.fields import Name
from tilldawn.relay.frames import BadFrame, FrameBody, Word
from tilldawn.relay.identity import Key, Purpose, from_text, is_signed, to_text


class Greeting(FrameBody):
    """A runner's offer or a server's answer: a fresh key, signed with the lasting one."""

    name: Name
    fresh: Word
    signature: Word

    @classmethod
    def read(cls, payload: bytes) -> "Greeting":
        try:
            return cls.model_validate_json(payload)
        except ValidationError:
            raise BadFrame("malformed_greeting") from None


class Cipher:
    def __init__(self, sending: bytes, receiving: bytes) -> None:
        self._sending, self._receiving = ChaCha20Poly1305(sending), ChaCha20Poly1305(receiving)
        self._sent, self._received = itertools.count(), itertools.count()

    def wrap(self, plain: bytes) -> bytes:
        return self._sending.encrypt(next(self._sent).to_bytes(12), plain, None)

    def unwrap(self, sealed: bytes) -> bytes:
        try:
            return self._receiving.decrypt(next(self._received).to_bytes(12), sealed, None)
        except InvalidTag:
            raise BadFrame("broken_seal") from None


class Handshake:
    def __init__(self, name: str, key: Key) -> None:
        self._name, self._key = name, key
        self._private = X25519PrivateKey.generate()
        self._fresh = to_text(self._private.public_key().public_bytes_raw())

    def offer(self) -> bytes:
        return self._greeting("offer", "")

    def answer(self, offer: Greeting, runner_key: str) -> tuple[bytes, Cipher]:
        up, down = self._agree(offer, runner_key, "offer", "")
        return self._greeting("answer", offer.fresh), Cipher(down, up)

    def finish(self, answer: Greeting, network_key: str) -> Cipher:
        return Cipher(*self._agree(answer, network_key, "answer", self._fresh))

    def _greeting(self, purpose: Purpose, reply_to: str) -> bytes:
        signature = self._key.sign(purpose, f"{reply_to} {self._fresh} {self._name}")
        return Greeting(name=self._name, fresh=self._fresh, signature=signature).model_dump_json().encode()

    def _agree(self, theirs: Greeting, public: str, purpose: Purpose, reply_to: str) -> tuple[bytes, bytes]:
        if not is_signed(public, purpose, f"{reply_to} {theirs.fresh} {theirs.name}", theirs.signature):
            raise BadFrame("bad_signature")
        try:
            shared = self._private.exchange(X25519PublicKey.from_public_bytes(from_text(theirs.fresh)))
        except ValueError:
            raise BadFrame("malformed_greeting") from None
        keys = HKDF(SHA256(), 64, None, b"tilldawn path").derive(shared)
        return keys[:32], keys[32:]
