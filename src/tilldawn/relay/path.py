"""A path joins one server and one runner. While it lasts, all arrives once and in order."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from tilldawn.errors import Refusal, TooLarge
from tilldawn.relay.address import Address
from tilldawn.relay.dial import Lost
from tilldawn.relay.frames import BadFrame
from tilldawn.relay.seal import Seal
from tilldawn.relay.stream import CHUNK, Part, Stream

log = logging.getLogger(__name__)

LARGEST_MESSAGE = 32 << 20
MOST_STREAMS = 100
RUNNER_STREAMS, SERVER_STREAMS = 1, 2
"""The first number of the streams that each end opens; they go up by two."""
_RELAYS = TypeAdapter(list[Address])

Service = Callable[["Path", Stream], Awaitable[None]]
"""Serves one stream. Returning ends it, and a `Refusal` reaches the opener as `Lost` with the same words."""


@dataclass
class Handlers:
    """What one end does with its paths. The callbacks must not wait."""

    on_path: Callable[["Path"], None] = lambda path: None
    on_lost: Callable[["Path"], None] = lambda path: None
    on_message: Callable[["Path", bytes], None] = lambda path, message: None
    services: dict[str, Service] = field(default_factory=dict)


class Path:
    def __init__(
        self, peer: str, seal: Seal, send: Callable[[bytes], None], handlers: Handlers, first_stream: int
    ) -> None:
        self.peer = peer
        """The proven name of the other end."""
        self.is_open = True
        self.on_relays: Callable[[list[Address]], None] = lambda relays: None
        self._seal, self._transmit, self._handlers = seal, send, handlers
        self._numbers, self._parity = itertools.count(first_stream, 2), first_stream % 2
        self._streams: dict[int, Stream] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._message = bytearray()

    def send(self, message: bytes) -> None:
        """Never waits. What is on its way when the path is lost may or may not have arrived."""
        if len(message) > LARGEST_MESSAGE:
            raise TooLarge("message_too_large", f"A message can have at most {LARGEST_MESSAGE >> 20} MiB.")
        for start in range(0, len(message) or 1, CHUNK):
            part = Part.MORE if start + CHUNK < len(message) else Part.MESSAGE
            self._send(part, 0, message[start : start + CHUNK])

    def open(self, service: str, argument: str = "") -> Stream:
        """If the other end refuses, the first read says why."""
        if not self.is_open:
            raise self._lost()
        if len(request := f"{service} {argument}".encode()) > CHUNK:
            raise TooLarge("argument_too_large", f"A stream's argument can have at most {CHUNK >> 10} KiB.")
        number = next(self._numbers)
        self._send(Part.OPEN, number, request)
        return self._new_stream(number, argument)

    def tell_relays(self, relays: Iterable[Address]) -> None:
        self._send(Part.RELAYS, 0, _RELAYS.dump_json([relay.for_runners() for relay in relays]))

    def receive(self, payload: bytes) -> None:
        plain = self._seal.unwrap(payload)
        try:
            part, number, body = Part(int.from_bytes(plain[:1])), int.from_bytes(plain[1:9]), plain[9:]
            relays = _RELAYS.validate_json(body) if part == Part.RELAYS else None
        except (ValueError, ValidationError):
            raise BadFrame("unknown_part") from None
        if relays:
            self.on_relays(relays)
        elif part in (Part.MESSAGE, Part.MORE):
            self._gather(part, body)
        elif part == Part.OPEN:
            self._accept(number, body.decode(errors="replace"))
        elif stream := self._streams.get(number):
            stream.receive(part, body)

    def lose(self) -> None:
        if self.is_open:
            self.is_open = False
            for stream in list(self._streams.values()):
                stream.fail(self._lost())
            for task in self._serving:
                task.cancel()
            self._handlers.on_lost(self)

    def _gather(self, part: Part, body: bytes) -> None:
        self._message += body
        if len(self._message) > LARGEST_MESSAGE:
            raise BadFrame("message_too_large")
        if part == Part.MESSAGE:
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
        elif len(self._serving) >= MOST_STREAMS:
            stream.reset("too_many_streams", f"At most {MOST_STREAMS} streams can be open at once.")
        else:
            task = asyncio.create_task(self._serve(service, stream))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)

    async def _serve(self, service: Service, stream: Stream) -> None:
        with stream:
            try:
                await service(self, stream)
            except Refusal as refusal:
                stream.reset(refusal.code, refusal.detail)
            except Exception:
                log.exception("A stream from %s could not be served", self.peer)
                stream.reset("failed", "The other end failed; its log says why.")

    def _new_stream(self, number: int, argument: str) -> Stream:
        def forget() -> None:
            del self._streams[number]

        self._streams[number] = Stream(argument, lambda part, body: self._send(part, number, body), forget)
        return self._streams[number]

    def _send(self, part: Part, number: int, body: bytes) -> None:
        if self.is_open:
            self._transmit(self._seal.wrap(part.to_bytes() + number.to_bytes(8) + body))

    def _lost(self) -> Lost:
        return Lost("path_lost", f"The connection to {self.peer} is lost.")
