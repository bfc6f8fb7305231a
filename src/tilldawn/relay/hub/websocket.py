"""A client's WebSocket, whose sending never waits. The windows of its paths bound what it queues."""

import asyncio

from websockets.asyncio.connection import Connection, broadcast
from websockets.protocol import State

CLOSE_TIMEOUT = 2.0


class SocketWire:
    __slots__ = ("socket",)

    def __init__(self, socket: Connection) -> None:
        self.socket = socket

    def send(self, data: bytes) -> None:
        if not self.socket.transport.is_closing():
            broadcast((self.socket,), data)

    def close(self, code: int, reason: str) -> None:
        if self.socket.state is State.OPEN and not self.socket.transport.is_closing():
            self.socket.protocol.send_close(code, reason)
            self.socket.send_data()
            asyncio.get_running_loop().call_later(CLOSE_TIMEOUT, self._give_up)

    def _give_up(self) -> None:
        if not self.socket.connection_lost_waiter.done():
            self.socket.transport.abort()
