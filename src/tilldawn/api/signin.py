"""Browser sign-in: a single-use link gives the browser a token, split into two halves.

One half is an HttpOnly cookie, which scripts cannot read. Browsers send cookies to every port of a host,
though, and so to the dev server of any card. The other half, the key, is kept in the page's storage, which
belongs to one port. Neither half alone reveals anything about the token.
"""

import secrets
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from tilldawn.core.clock import MINUTE, Clock

LINK_PATH = "/sign-in"
KEY_HEADER = "Tilldawn-Key"
LINK_LIFETIME = 15 * MINUTE
MAX_LINKS = 20
"""Per token. Issuing another invalidates the oldest."""


@dataclass(frozen=True)
class SignInLink:
    """A single-use URL, and the token that it hands over."""

    url: str
    token: str
    expires_at: float


class SignInLinks:
    """Issues and redeems sign-in links. They are kept in memory only."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._unused: dict[str, SignInLink] = {}

    def issue(self, origin: str, token: str) -> SignInLink:
        now, code = self._clock.now(), secrets.token_urlsafe(24)
        self._unused = {code: link for code, link in self._unused.items() if link.expires_at > now}
        self._unused[code] = SignInLink(f"{origin}{LINK_PATH}?code={code}", token, now + LINK_LIFETIME)
        for oldest in [code for code, link in self._unused.items() if link.token == token][:-MAX_LINKS]:
            del self._unused[oldest]
        return self._unused[code]

    def redeem(self, code: str) -> str | None:
        """Returns the link's token, or None if the link is unknown, used or expired."""
        link = self._unused.pop(code, None)
        return link.token if link and link.expires_at > self._clock.now() else None


def cookie_name(request: HTTPConnection) -> str:
    """Named for the port, so that two servers on one host do not sign each other's pages out."""
    port = request.headers["host"].rpartition(":")[2]
    return f"tilldawn-{port}" if port.isdecimal() else "tilldawn"


def split(token: str) -> tuple[str, str]:
    """The cookie and the key."""
    cookie = secrets.token_bytes(len(token.encode()))
    return cookie.hex(), _xor(cookie, token.encode()).hex()


def token_of(request: HTTPConnection) -> str:
    """The request's token, from its bearer header or its two halves. Empty if it has none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    with suppress(KeyError, ValueError):
        halves = request.cookies[cookie_name(request)], request.headers[KEY_HEADER]
        return _xor(*map(bytes.fromhex, halves)).decode()
    return ""


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))
