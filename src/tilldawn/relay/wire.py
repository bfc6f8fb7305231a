"""A WebSocket whose sending never waits, so that a heartbeat waits for nothing."""

import asyncio

from websockets.asyncio.connection import Connection, broadcast
from websockets.protocol import State

from tilldawn.relay.frames import LARGE_FRAME

CLOSE_PATIENCE = 2.0


class SocketWire:
    __slots__ = ("socket",)

    def __init__(self, socket: Connection) -> None:
        self.socket = socket

    @property
    def backlog(self) -> int:
        return self.socket.transport.get_write_buffer_size() if self.socket.state is State.OPEN else 0

    def send(self, data: bytes) -> None:
        if not self.socket.transport.is_closing():
            broadcast((self.socket,), data)

    def close(self, code: int, reason: str) -> None:
        if self.socket.state is State.OPEN and not self.socket.transport.is_closing():
            self.socket.protocol.send_close(code, reason)
            self.socket.send_data()
            asyncio.get_running_loop().call_later(CLOSE_PATIENCE, self._give_up)

    def allow_large_frames(self) -> None:
        self.socket.protocol.max_message_size = LARGE_FRAME

    def _give_up(self) -> None:
        if not self.socket.connection_lost_waiter.done():
            self.socket.transport.abort()
