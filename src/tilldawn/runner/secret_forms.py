"""The usual encodings of known secret values, and the search for them."""

import json
from base64 import b16encode, b64encode
from collections.abc import Iterable
from typing import IO
from urllib.parse import quote, quote_plus

from tilldawn.runner.environment import MIN_SECRET

CHUNK = 1 << 20
MIN_LAST_LINE = 12
"""A shorter one would match by chance."""
_BASE64_LINE, _HEX_LINE = 76, 60
"""Where `base64` and `xxd -p` wrap."""
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_STANDARD = bytes.maketrans(b"-_", b"+/")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _escaped(secret: str) -> set[bytes]:
    """As it is, in a URL and in JSON."""
    raw, in_json = _bytes(secret), json.dumps(secret)[1:-1]
    in_urls = quote(raw), quote(raw, safe=""), quote(raw, safe="!*'()"), quote_plus(raw)
    return set(map(_bytes, (secret, in_json, in_json.replace("/", "\\/"), *in_urls)))


def _base64(raw: bytes) -> list[bytes]:
    """At each of the three alignments, without the characters that also depend on its neighbours."""
    starts = {raw: 0, b"." + raw: 2, b".." + raw: 3}
    return [b64encode(padded)[start : len(padded) * 8 // 6] for padded, start in starts.items()]


def _encoded(secret: str) -> set[bytes]:
    """In base64 and hex. Those of a short value would match by chance."""
    raw = _bytes(secret)
    return {*_base64(raw), b16encode(raw), b16encode(raw).lower()} if len(raw) >= MIN_SECRET else set()


def forms_of(secret: str) -> set[str]:
    """The value itself, and each encoding of it on one line."""
    encoded = _encoded(secret)
    forms = _escaped(secret) | encoded | {form.translate(_URL_SAFE) for form in encoded}
    return {form.decode(errors="surrogateescape") for form in forms}


def to_mask(secrets: Iterable[str]) -> list[str]:
    """For masking line by line, so it includes the lines into which a long value's encoding is wrapped."""
    forms: set[str] = set()
    for secret in secrets:
        raw = _bytes(secret)
        forms |= forms_of(secret)
        for form, width in ((_base64(raw)[0].decode(), _BASE64_LINE), (raw.hex(), _HEX_LINE)):
            forms |= {form[at : at + width] for at in range(0, len(form) - MIN_LAST_LINE + 1, width)}
    return sorted(forms)


class SecretSearch:
    """Finds known values, plain or encoded, in a time that is linear in the size of the data."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = {secret: (_escaped(secret), _encoded(secret)) for secret in secrets if secret}
        # Hex with a space after each byte takes three times the room, and indented lines take more.
        self._overlap = 8 * max((len(_bytes(secret)) for secret in self._forms), default=0)

    def find(self, data: bytes) -> set[str]:
        # One copy without line breaks, and in one alphabet, stands for all ways to write base64 and hex.
        joined = data.replace(b"\\n", b"").translate(_STANDARD, delete=b" \t\r\n") if self._forms else b""
        return {
            secret
            for secret, (escaped, encoded) in self._forms.items()
            if any(form in data for form in escaped) or any(form in joined for form in encoded)
        }

    def find_in_next_chunk(self, file: IO[bytes]) -> set[str] | None:
        """Reads on in a file of any size. None at its end."""
        back = file.tell() - file.seek(max(0, file.tell() - self._overlap))
        data = file.read(back + CHUNK)
        return self.find(data) if len(data) > back else None
