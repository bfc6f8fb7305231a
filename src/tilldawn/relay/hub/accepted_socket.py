"""A socket that a relay has accepted: TLS, the upgrade, then frames.

The hub counts and times it from the first moment. It has no task, so thousands are cheap to hold and to end.
"""

import asyncio
import ssl
from contextlib import suppress
from typing import cast

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from tilldawn.relay.frames import CLOSE_TIMEOUT, LARGE_FRAME, RESTARTING, SMALL_FRAME
from tilldawn.relay.hub.hub import Hub
from tilldawn.relay.tls import TlsLayer

MAX_REQUEST = 16 << 10


class AcceptedSocket(asyncio.Protocol):
    """Connects one socket to the hub."""

    def __init__(self, hub: Hub, context: ssl.SSLContext | None, sockets: set["AcceptedSocket"]) -> None:
        self._hub, self._sockets = hub, sockets
        self._tls = TlsLayer(context) if context else None
        # Browsers are refused: they always send an Origin.
        self._protocol = ServerProtocol(origins=[None], max_size=SMALL_FRAME)
        self._request_size = 0
        self._has_ended = False
        self._message = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._sockets.add(self)
        self._client = self._hub.connect(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._sockets.discard(self)
        self._hub.disconnect(self._client)

    def data_received(self, data: bytes) -> None:
        if self._has_ended:
            return
        try:
            plain = self._tls.unwrap(data) if self._tls else data
        except ssl.SSLError:
            self.abort()
            return
        if self._protocol.state is State.CONNECTING:
            self._request_size += len(plain)
            if self._request_size > MAX_REQUEST:
                self._hub.count_rejection("request_too_large")
                self.abort()
                return
        self._protocol.receive_data(plain)
        for event in self._protocol.events_received():
            if isinstance(event, Request):
                self._on_request(event)
            elif isinstance(event, Frame):
                self._on_frame(event)
        if (sent := self._protocol.close_sent) and sent.code == CloseCode.MESSAGE_TOO_BIG:
            self._hub.count_rejection("frame_too_large")
        self._flush()

    @property
    def backlog(self) -> int:
        return self._transport.get_write_buffer_size()

    def send(self, data: bytes) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_binary(data)
            self._flush()

    def close(self, code: int, reason: str) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(code, reason)
            self._flush()
            asyncio.get_running_loop().call_later(CLOSE_TIMEOUT, self.abort)
        else:
            self.abort()

    def allow_large_frames(self) -> None:
        self._protocol.max_message_size = LARGE_FRAME

    def announce_restart(self, milliseconds: str) -> None:
        """Waits for no reply."""
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(RESTARTING, milliseconds)
            self._flush()
        self._transport.close()

    def abort(self) -> None:
        if self in self._sockets:
            self._transport.abort()

    def _on_request(self, request: Request) -> None:
        protocol = self._protocol
        if request.path.endswith("/status"):
            proof = "".join(request.headers.get_all("Authorization")).removeprefix("Bearer ")
            if status := self._hub.status(proof):
                protocol.send_response(protocol.reject(200, status.model_dump_json()))
            else:
                protocol.send_response(protocol.reject(401, "Only a network's servers may ask.\n"))
        else:
            protocol.send_response(protocol.accept(request))
            self._hub.challenge(self._client)

    def _on_frame(self, frame: Frame) -> None:
        if frame.opcode is Opcode.TEXT:
            self._hub.receive(self._client, "")
        elif frame.opcode in (Opcode.BINARY, Opcode.CONT):
            self._message += frame.data
            if frame.fin:
                message, self._message = bytes(self._message), bytearray()
                self._hub.receive(self._client, message)

    def _flush(self) -> None:
        pieces = self._protocol.data_to_send()
        if self._has_ended or self._transport.is_closing():
            return
        data = b"".join(pieces)
        self._transport.write(self._tls.wrap(data) if self._tls else data)
        if b"" in pieces:  # websockets signals the end of output this way
            self._has_ended = True
            # Half-close, because a full close could discard the last frame before it is read.
            with suppress(OSError):
                self._transport.write_eof()
            if self._client.network:  # the hub times out unauthenticated clients
                asyncio.get_running_loop().call_later(CLOSE_TIMEOUT, self.abort)
