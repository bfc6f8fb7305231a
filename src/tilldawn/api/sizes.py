"""How large a request may be. It is refused before anything is spent on understanding it."""

import re

from starlette.datastructures import Headers
from starlette.types import Message, Receive
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tilldawn.core.errors import TooLarge

MAX_HEAD = 64 << 10
MAX_BODY = 16 << 20
MAX_VALUES = 100_000
"""Each can be a fault of its own, and validation lists them all while every other request waits."""
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class BoundedHttp(HttpToolsProtocol):
    """uvicorn's own keeps headers and trailers for as long as they come, with or without a token."""

    _room = MAX_HEAD
    """How much more may come that is not a body's."""

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if not self._room:
                self.send_400_response(f"The URL and headers can have at most {MAX_HEAD >> 10} KiB.")
                return
            part, data = data[: self._room], data[self._room :]
            self._room -= len(part)
            super().data_received(part)

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = MAX_HEAD
        super().on_message_complete()


async def with_body_read(headers: Headers, receive: Receive) -> Receive:
    """Returns what gives the same body again."""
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
