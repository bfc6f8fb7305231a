"""Bytes both ways along a path. A writer may be only one window ahead of its reader."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from enum import IntEnum

from tilldawn.relay.client.dial import Lost
from tilldawn.relay.frames import BadFrame

CHUNK = 64 << 10
WINDOW = 512 << 10


class Part(IntEnum):
    """The kinds of thing inside a path. A number is never given to another kind."""

    MESSAGE = 1
    MORE = 2
    RELAYS = 3
    OPEN = 4
    BYTES = 5
    CREDIT = 6
    END = 7
    RESET = 8
    RECEIVED = 9


class Stream:
    """Use it in `with`. Reads and writes raise `Lost` when it breaks, so a cut never looks like an end."""

    def __init__(
        self, argument: str, send: Callable[[Part, bytes], None], forget: Callable[[], None]
    ) -> None:
        self.argument = argument
        self._send, self._forget = send, forget
        self._chunks = deque[bytes]()
        self._credit = self._room = WINDOW
        self._has_ended = self._peer_has_ended = False
        self._broken: Lost | None = None
        self._news = asyncio.Event()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.end()
        self.reset("closed", "The other end has closed the stream.")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self.read():
            yield chunk

    async def read(self) -> bytes:
        """The next piece, of at most `CHUNK` bytes; empty once the other end has ended."""
        while not self._chunks:
            if self._peer_has_ended:
                return b""
            await self._wait()
        chunk = self._chunks.popleft()
        if not self._broken:
            self._room += len(chunk)
            self._send(Part.CREDIT, len(chunk).to_bytes(4))
        return chunk

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            while self._broken or not self._credit:
                await self._wait()
            size = min(len(rest), self._credit, CHUNK)
            self._credit -= size
            self._send(Part.BYTES, bytes(rest[:size]))
            rest = rest[size:]

    def end(self) -> None:
        """Nothing more will be written; reading goes on."""
        if not self._has_ended and not self._broken:
            self._has_ended = True
            self._send(Part.END, b"")

    def reset(self, code: str, detail: str) -> None:
        if not self._broken:
            self._send(Part.RESET, f"{code} {detail[:2000]}".encode(errors="replace"))
            self.fail(Lost(code, detail))

    def fail(self, why: Lost) -> None:
        self._broken = why
        self._news.set()
        self._forget()

    def receive(self, part: Part, body: bytes) -> None:
        match part:
            case Part.BYTES if 0 < len(body) <= self._room:
                self._room -= len(body)
                self._chunks.append(body)
            case Part.CREDIT if self._credit + int.from_bytes(body) <= WINDOW:
                self._credit += int.from_bytes(body)
            case Part.END:
                self._peer_has_ended = True
            case Part.RESET:
                code, _, detail = body.decode(errors="replace").partition(" ")
                self.fail(Lost(code, detail))
            case _:
                raise BadFrame("beyond_window")
        self._news.set()

    async def _wait(self) -> None:
        if self._broken:
            raise Lost(self._broken.code, self._broken.detail)
        self._news.clear()
        await self._news.wait()


async def splice(stream: Stream, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Joins a stream to a socket until both directions have ended or one breaks, and closes both."""

    async def inward() -> None:
        async for chunk in stream:
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()

    async def outward() -> None:
        while chunk := await reader.read(CHUNK):
            await stream.write(chunk)
        stream.end()

    try:
        with stream:
            async with asyncio.TaskGroup() as directions:
                directions.create_task(inward())
                directions.create_task(outward())
    except* (Lost, OSError):
        writer.transport.abort()
    finally:
        writer.close()
