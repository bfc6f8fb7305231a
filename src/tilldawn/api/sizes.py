"""Size limits for requests, enforced before parsing and validation."""

import re

from starlette.datastructures import Headers
from starlette.types import Message, Receive
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tilldawn.core.errors import TooLarge

MAX_HEAD = 64 << 10
MAX_BODY = 16 << 20
MAX_VALUES = 100_000
"""Each value can cause a validation error, and collecting those blocks every other request."""
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class HeaderLimitProtocol(HttpToolsProtocol):
    """Limits the size of headers and trailers, which uvicorn would buffer without bound."""

    _remaining = MAX_HEAD
    """How many more bytes of headers or trailers are accepted."""

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not self._remaining:
                self.send_400_response(f"The URL and headers can have at most {MAX_HEAD >> 10} KiB.")
                return
            part, data = data[: self._remaining], data[self._remaining :]
            self._remaining -= len(part)
            super().data_received(part)

    def on_headers_complete(self) -> None:
        self._remaining = MAX_HEAD
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._remaining = MAX_HEAD
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._remaining = MAX_HEAD
        super().on_message_complete()


async def buffer_body(headers: Headers, receive: Receive) -> Receive:
    """Reads and checks the whole body, and returns a `receive` that replays it."""
    _check_size(int(headers.get("content-length", 0)))
    parts: list[Message] = []
    size = 0
    while not parts or parts[-1].get("more_body"):
        parts.append(await receive())
        _check_size(size := size + len(parts[-1].get("body", b"")))
    _check_values(b"".join(part.get("body", b"") for part in parts))
    parts.reverse()

    async def replay() -> Message:
        return parts.pop() if parts else await receive()

    return replay


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLarge("body_too_large", f"A request's body can have at most {MAX_BODY >> 20} MiB.")


def _check_values(body: bytes) -> None:
    """Outside its strings, JSON has a comma between any two values."""
    if body.count(b",") < MAX_VALUES:
        return
    # A value and its key are two strings at most, so there is no need to look at more.
    if _STRING.sub(b"", body, count=2 * MAX_VALUES).count(b",") >= MAX_VALUES:
        raise TooLarge("body_too_large", f"A request's body can hold at most {MAX_VALUES:,} values.")
