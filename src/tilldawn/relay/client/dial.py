"""One client's connection to one relay."""

import asyncio
import http.client
import ssl
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlsplit

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.protocol import State

from tilldawn.relay import frames as f
from tilldawn.relay import tls
from tilldawn.relay.address import Address
from tilldawn.relay.errors import ConnectionLost, ConnectionRejected, RelayRestarting

MAX_SILENT_BEATS = 2.5
STAGGER = 0.1
"""The delay between attempts at one relay's URLs."""


class Connection:
    """A WebSocket to a relay, which sends and receives frames."""

    def __init__(self, socket: ClientConnection, url: str, names: list[str]) -> None:
        self.names = names
        """What identifies the relay: its pin, or its URL and the certificate that was seen."""
        self._socket, self.url = socket, url
        self.heartbeat = 0.0

    def send(self, frame: f.Frame) -> None:
        """Never waits. The windows of the channels bound what is queued."""
        if not self._socket.transport.is_closing():
            broadcast((self._socket,), f.encode(frame))

    def close(self, code: int = 1000, reason: str = "") -> None:
        if self._socket.state is State.OPEN and not self._socket.transport.is_closing():
            self._socket.protocol.send_close(code, reason)
            self._socket.send_data()
            asyncio.get_running_loop().call_later(f.CLOSE_TIMEOUT, self._abort)

    def _abort(self) -> None:
        if not self._socket.connection_lost_waiter.done():
            self._socket.transport.abort()

    async def receive(self) -> f.Frame:
        try:
            return f.decode(await self._socket.recv())
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == f.RESTARTING:
                raise RelayRestarting(self.url, closed.rcvd.reason) from None
            raise ConnectionLost("closed", f"The connection to {self.url} has ended: {closed}.") from None
        except f.BadFrame as error:
            self.close(f.POLICY_VIOLATION, error.reason)
            raise ConnectionLost(
                error.reason, f"{self.url} sent a frame that this version cannot read."
            ) from None

    async def run(self, handle: Callable[[f.Frame], None]) -> ConnectionLost:
        """Passes frames to `handle` and sends heartbeats. Returns why that ended, without closing."""
        heartbeats = asyncio.create_task(self._send_heartbeats())
        try:
            while True:
                async with asyncio.timeout(MAX_SILENT_BEATS * self.heartbeat):
                    frame = await self.receive()
                handle(frame)
        except TimeoutError:
            return ConnectionLost("silent", f"{self.url} has fallen silent.")
        except ConnectionLost as lost:
            return lost
        finally:
            heartbeats.cancel()

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self.heartbeat)
            self.send(f.Ping())


async def dial(relay: Address, hello: Callable[[str, list[str]], f.RelayHello], timeout: float) -> Connection:
    """Connects and authenticates. `hello` gets the challenge's nonce and the relay's names."""
    connection = None
    try:
        async with asyncio.timeout(timeout):
            connection = await _first_to_answer(relay)
            if isinstance(frame := await connection.receive(), f.Challenge):
                connection.send(hello(frame.nonce, connection.names))
                frame = await connection.receive()
        if isinstance(frame, f.Refused):
            raise ConnectionRejected(frame)
        if not isinstance(frame, f.Welcome):
            raise ConnectionLost("unexpected_frame", f"{connection.url} is not a tilldawn relay.")
        connection.heartbeat = frame.heartbeat
        return connection
    except TimeoutError:
        raise ConnectionLost("timeout", f"No answer from {', '.join(relay.urls)}.") from None
    finally:
        if connection and not connection.heartbeat:
            connection.close()


async def _first_to_answer(relay: Address) -> Connection:
    """Tries all of the relay's URLs, since only the client can find out which one works."""
    tries = [asyncio.create_task(_open(url, relay.pin, n * STAGGER)) for n, url in enumerate(relay.urls)]
    chosen, problems = None, []
    try:
        for done in asyncio.as_completed(tries):
            if isinstance(result := await done, Connection):
                return (chosen := result)
            problems.append(result)
        raise ConnectionLost("unreachable", f"The relay cannot be reached. {' '.join(problems)}")
    finally:
        for task in tries:
            if task.cancel() or task.cancelled():
                continue
            if isinstance(spare := task.result(), Connection) and spare is not chosen:
                spare.close()


async def _open(url: str, pin: str, delay: float) -> Connection | str:
    await asyncio.sleep(delay)
    try:
        socket = await connect(
            url,
            ssl=_context(url, pin),
            proxy=None,
            compression=None,
            user_agent_header=None,
            open_timeout=None,
            ping_interval=None,
            close_timeout=f.CLOSE_TIMEOUT,
            max_size=f.LARGE_FRAME,
        )
    except (OSError, WebSocketException, UnicodeError) as error:
        return f"{url}: {error}."
    seen = _peer_pin(socket.transport.get_extra_info("ssl_object"))
    if pin and seen != pin:
        socket.transport.abort()
        return f"{url}: its certificate is not the pinned one."
    # A pin does not prove the URL. Without one, the certificate may be a proxy's, so the URL counts too.
    return Connection(socket, url, [pin] if pin else [url, seen] if seen else [url])


def fetch_status(relay: Address, proof: str, timeout: float) -> f.RelayStatus | None:
    """A blocking request to /status. Returns None if none of the relay's URLs answers."""
    for url in relay.urls:
        parts, context = urlsplit(url), _context(url, relay.pin)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=context)
            if context
            else http.client.HTTPConnection(parts.netloc, timeout=timeout)
        )
        try:
            with closing(connection):
                connection.connect()
                if not relay.pin or _peer_pin(connection.sock) == relay.pin:
                    path = f"{parts.path.rstrip('/')}/status"
                    connection.request("GET", path, headers={"Authorization": f"Bearer {proof}"})
                    return f.RelayStatus.model_validate_json(connection.getresponse().read(f.LARGE_FRAME))
        except (OSError, http.client.HTTPException, ValidationError, UnicodeError):
            continue
    return None


def _context(url: str, pin: str) -> ssl.SSLContext | None:
    if urlsplit(url).scheme == "ws":
        return None
    return tls.pinned_context() if pin else tls.default_context()


def _peer_pin(secured: object) -> str:
    if isinstance(secured, ssl.SSLObject | ssl.SSLSocket):
        return tls.certificate_pin(secured.getpeercert(binary_form=True) or b"")
    return ""
