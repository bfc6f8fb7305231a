"""The channel between a server and a runner. While it is open, data arrives once and in order."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from tilldawn.core.errors import TooLarge, UserError
from tilldawn.relay.address import Address
from tilldawn.relay.channel.stream import CHUNK, PacketKind, Stream
from tilldawn.relay.errors import ConnectionLost
from tilldawn.relay.frames import CHANNEL_WINDOW, BadFrame

if TYPE_CHECKING:
    from tilldawn.relay.channel.encryption import Cipher

log = logging.getLogger(__name__)

MAX_MESSAGE = 32 << 20
MAX_QUEUE = 128 << 20
"""Bytes waiting for the flow-control window. A channel that exceeds it is closed."""
MAX_STREAMS = 100
RUNNER_STREAMS, SERVER_STREAMS = 1, 2
"""The first stream number that each side uses. Numbers go up by two."""
_RELAYS = TypeAdapter(list[Address])

Service = Callable[["Channel", Stream], Awaitable[None]]
"""Serves one stream. Returning ends it, and a `UserError` reaches the opener as `ConnectionLost`."""


@dataclass(frozen=True)
class ChannelHandlers:
    """The callbacks and services of one side's channels. The callbacks must not block."""

    on_open: Callable[["Channel"], None] = lambda channel: None
    on_lost: Callable[["Channel"], None] = lambda channel: None
    on_message: Callable[["Channel", bytes], None] = lambda channel, message: None
    services: Mapping[str, Service] = field(default_factory=dict)


class Channel:
    """Multiplexes messages and streams between one server and one runner, with flow control."""

    def __init__(
        self,
        peer: str,
        cipher: "Cipher",
        send: Callable[[bytes], None],
        handlers: ChannelHandlers,
        first_stream: int,
        on_overflow: Callable[[], None],
        on_relays: Callable[[list[Address]], None] = lambda relays: None,
    ) -> None:
        self.peer = peer
        """The authenticated name of the other side."""
        self.is_open = True
        self._on_overflow, self._on_relays = on_overflow, on_relays
        self._cipher, self._transmit, self._handlers = cipher, send, handlers
        self._numbers, self._parity = itertools.count(first_stream, 2), first_stream % 2
        self._streams: dict[int, Stream] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._message = bytearray()
        self._queue = deque[bytes]()
        self._queued = self._in_flight = self._unacknowledged = 0

    def send(self, message: bytes) -> None:
        """Never waits. If the channel is lost, a message in flight may or may not have arrived."""
        if len(message) > MAX_MESSAGE:
            raise TooLarge("message_too_large", f"A message can have at most {MAX_MESSAGE >> 20} MiB.")
        for start in range(0, len(message) or 1, CHUNK):
            kind = PacketKind.MORE if start + CHUNK < len(message) else PacketKind.MESSAGE
            self._send(kind, 0, message[start : start + CHUNK])

    def open(self, service: str, argument: str = "") -> Stream:
        """Opens a stream to one of the peer's services. If the peer refuses, the first read raises."""
        if not self.is_open:
            raise self._lost()
        if len(request := f"{service} {argument}".encode()) > CHUNK:
            raise TooLarge("argument_too_large", f"A stream's argument can have at most {CHUNK >> 10} KiB.")
        number = next(self._numbers)
        self._send(PacketKind.OPEN, number, request)
        return self._new_stream(number, argument)

    def send_relays(self, relays: Iterable[Address]) -> None:
        self._send(PacketKind.RELAYS, 0, _RELAYS.dump_json([relay.for_runners() for relay in relays]))

    def receive(self, payload: bytes) -> None:
        plain = self._cipher.decrypt(payload)
        try:
            kind, number, body = PacketKind(int.from_bytes(plain[:1])), int.from_bytes(plain[1:9]), plain[9:]
            relays = _RELAYS.validate_json(body) if kind == PacketKind.RELAYS else None
        except ValueError:
            raise BadFrame("unknown_part") from None
        if kind == PacketKind.RECEIVED:
            self._on_acknowledged(int.from_bytes(body))
            return
        self._acknowledge(len(plain))
        if relays:
            self._on_relays(relays)
        elif kind in (PacketKind.MESSAGE, PacketKind.MORE):
            self._collect_message(kind, body)
        elif kind == PacketKind.OPEN:
            self._accept(number, body.decode(errors="replace"))
        elif stream := self._streams.get(number):
            stream.receive(kind, body)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._queue.clear()
            for stream in list(self._streams.values()):
                stream.fail(self._lost())
            for task in self._serving:
                task.cancel()
            self._handlers.on_lost(self)

    def _collect_message(self, kind: PacketKind, body: bytes) -> None:
        self._message += body
        if len(self._message) > MAX_MESSAGE:
            raise BadFrame("message_too_large")
        if kind == PacketKind.MESSAGE:
            message, self._message = bytes(self._message), bytearray()
            try:
                self._handlers.on_message(self, message)
            except Exception as error:
                # One runner's message must not end the connection that all runners share.
                log.exception("A message from %s could not be handled", self.peer)
                raise BadFrame("bad_message") from error

    def _accept(self, number: int, request: str) -> None:
        if number % 2 == self._parity or number in self._streams:
            raise BadFrame("bad_stream_number")
        name, _, argument = request.partition(" ")
        stream = self._new_stream(number, argument)
        if (service := self._handlers.services.get(name)) is None:
            stream.reset("unknown_service", f"The other end offers no {name!r}. Do the versions match?")
        elif len(self._serving) >= MAX_STREAMS:
            stream.reset("too_many_streams", f"At most {MAX_STREAMS} streams can be open at once.")
        else:
            task = asyncio.create_task(self._serve(service, stream))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)

    async def _serve(self, service: Service, stream: Stream) -> None:
        with stream:
            try:
                await service(self, stream)
            except UserError as error:
                stream.reset(error.code, error.detail)
            except Exception:
                log.exception("A stream from %s could not be served", self.peer)
                stream.reset("failed", "The other end failed; its log says why.")

    def _new_stream(self, number: int, argument: str) -> Stream:
        def forget() -> None:
            del self._streams[number]

        self._streams[number] = Stream(argument, lambda kind, body: self._send(kind, number, body), forget)
        return self._streams[number]

    def _send(self, kind: PacketKind, number: int, body: bytes) -> None:
        if not self.is_open or self._queued > MAX_QUEUE:
            return
        self._queue.append(plain := _pack(kind, number, body))
        self._queued += len(plain)
        self._drain()
        if self._queued > MAX_QUEUE:
            # Deferred, because a sender does not expect the channel to close during its call.
            asyncio.get_running_loop().call_soon(self._on_overflow)

    def _drain(self) -> None:
        while self._queue and self._in_flight + len(self._queue[0]) <= CHANNEL_WINDOW:
            plain = self._queue.popleft()
            self._queued -= len(plain)
            self._in_flight += len(plain)
            self._transmit(self._cipher.encrypt(plain))

    def _on_acknowledged(self, received: int) -> None:
        if received > self._in_flight:
            raise BadFrame("beyond_window")
        self._in_flight -= received
        if self._queued <= MAX_QUEUE:  # above the limit a packet was dropped, so none may follow
            self._drain()

    def _acknowledge(self, received: int) -> None:
        """Acknowledgements bypass the window; otherwise two full windows would deadlock."""
        self._unacknowledged += received
        if self._unacknowledged >= CHANNEL_WINDOW // 4:
            self._transmit(
                self._cipher.encrypt(_pack(PacketKind.RECEIVED, 0, self._unacknowledged.to_bytes(4)))
            )
            self._unacknowledged = 0

    def _lost(self) -> ConnectionLost:
        return ConnectionLost("path_lost", f"The connection to {self.peer} is lost.")


def _pack(kind: PacketKind, number: int, body: bytes) -> bytes:
    return kind.to_bytes() + number.to_bytes(8) + body
