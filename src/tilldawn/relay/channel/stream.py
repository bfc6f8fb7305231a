"""Byte streams inside a channel. A writer can be at most one window ahead of its reader."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from enum import IntEnum

from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.frames import BadFrame

CHUNK = 64 << 10
WINDOW = 512 << 10


class PacketKind(IntEnum):
    """The kinds of packet inside a channel. A number is never reused."""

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
    """A two-way byte stream, used in `with`. If it breaks, reads and writes raise `ConnectionLost`."""

    def __init__(
        self, argument: str, send: Callable[[PacketKind, bytes], None], forget: Callable[[], None]
    ) -> None:
        self.argument = argument
        self._send, self._forget = send, forget
        self._chunks = deque[bytes]()
        self._credit = self._receive_window = WINDOW
        self._has_ended = self._peer_has_ended = False
        self._error: ConnectionLost | None = None
        self._changed = asyncio.Event()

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
        if not self._error:
            self._receive_window += len(chunk)
            self._send(PacketKind.CREDIT, len(chunk).to_bytes(4))
        return chunk

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            while self._error or not self._credit:
                await self._wait()
            size = min(len(rest), self._credit, CHUNK)
            self._credit -= size
            self._send(PacketKind.BYTES, bytes(rest[:size]))
            rest = rest[size:]

    def end(self) -> None:
        """Ends the writing direction. Reading goes on."""
        if not self._has_ended and not self._error:
            self._has_ended = True
            self._send(PacketKind.END, b"")

    def reset(self, code: str, detail: str) -> None:
        if not self._error:
            self._send(PacketKind.RESET, f"{code} {detail[:2000]}".encode(errors="replace"))
            self.fail(ConnectionLost(code, detail))

    def fail(self, why: ConnectionLost) -> None:
        self._error = why
        self._changed.set()
        self._forget()

    def receive(self, kind: PacketKind, body: bytes) -> None:
        match kind:
            case PacketKind.BYTES if 0 < len(body) <= self._receive_window:
                self._receive_window -= len(body)
                self._chunks.append(body)
            case PacketKind.CREDIT if self._credit + int.from_bytes(body) <= WINDOW:
                self._credit += int.from_bytes(body)
            case PacketKind.END:
                self._peer_has_ended = True
            case PacketKind.RESET:
                code, _, detail = body.decode(errors="replace").partition(" ")
                self.fail(ConnectionLost(code, detail))
            case _:
                raise BadFrame("beyond_window")
        self._changed.set()

    async def _wait(self) -> None:
        if self._error:
            raise ConnectionLost(self._error.code, self._error.detail)
        self._changed.clear()
        await self._changed.wait()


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
    except* (ConnectionLost, OSError):
        writer.transport.abort()
    finally:
        writer.close()
