"""One client's connection to one relay."""

import asyncio
import http.client
import ssl
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlsplit

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from tilldawn.core.errors import Unavailable
from tilldawn.relay import frames as f
from tilldawn.relay import tls
from tilldawn.relay.address import Address
from tilldawn.relay.hub.websocket import CLOSE_TIMEOUT, SocketWire

SILENT_BEATS = 2.5
HEAD_START = 0.1
"""Of each of a relay's URLs over the next."""


class Lost(Unavailable):
    """A connection, path or stream could not be had or has ended. `code` says why."""


class Restarting(Lost):
    def __init__(self, url: str, milliseconds: str) -> None:
        super().__init__("restarting", f"The relay at {url} is shutting down.")
        self.spread = int(milliseconds) / 1000 if milliseconds.isdecimal() else 0.0


class TurnedAway(Lost):
    def __init__(self, refusal: f.Refused) -> None:
        super().__init__(refusal.code, refusal.detail)
        self.signature = refusal.signature


class Connection:
    def __init__(self, socket: ClientConnection, url: str, names: list[str]) -> None:
        self.names = names
        """What is proven of the relay at the other end."""
        self._socket, self._wire, self.url = socket, SocketWire(socket), url
        self.heartbeat = 0.0

    def send(self, frame: f.Frame) -> None:
        self._wire.send(f.encode(frame))

    def close(self) -> None:
        self._wire.close(1000, "")

    async def receive(self) -> f.Frame:
        try:
            return f.decode(await self._socket.recv())
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == f.RESTARTING:
                raise Restarting(self.url, closed.rcvd.reason) from None
            raise Lost("closed", f"The connection to {self.url} has ended: {closed}.") from None
        except f.BadFrame as error:
            self._wire.close(f.POLICY_VIOLATION, error.reason)
            raise Lost(error.reason, f"{self.url} sent a frame that this version cannot read.") from None

    async def attend(self, handle: Callable[[f.Frame], None]) -> Lost:
        """Hands over frames and sends heartbeats. Returns why that ended, and does not close."""
        beating = asyncio.create_task(self._beat())
        try:
            while True:
                async with asyncio.timeout(SILENT_BEATS * self.heartbeat):
                    frame = await self.receive()
                handle(frame)
        except TimeoutError:
            return Lost("silent", f"{self.url} has fallen silent.")
        except Lost as lost:
            return lost
        finally:
            beating.cancel()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(self.heartbeat)
            self.send(f.Ping())


async def dial(relay: Address, hello: Callable[[str, list[str]], f.RelayHello], timeout: float) -> Connection:
    """`hello` answers the challenge's nonce, for the relay of those names."""
    connection = None
    try:
        async with asyncio.timeout(timeout):
            connection = await _first_to_answer(relay)
            if isinstance(frame := await connection.receive(), f.Challenge):
                connection.send(hello(frame.nonce, connection.names))
                frame = await connection.receive()
        if isinstance(frame, f.Refused):
            raise TurnedAway(frame)
        if not isinstance(frame, f.Welcome):
            raise Lost("unexpected_frame", f"{connection.url} does not speak as a relay does.")
        connection.heartbeat = frame.heartbeat
        return connection
    except TimeoutError:
        raise Lost("timeout", f"No answer from {', '.join(relay.urls)}.") from None
    finally:
        if connection and not connection.heartbeat:
            connection.close()


async def _first_to_answer(relay: Address) -> Connection:
    """A machine has many addresses, and only the one who dials can find out which of them works."""
    tries = [asyncio.create_task(_open(url, relay.pin, n * HEAD_START)) for n, url in enumerate(relay.urls)]
    chosen, problems = None, []
    try:
        for done in asyncio.as_completed(tries):
            if isinstance(result := await done, Connection):
                return (chosen := result)
            problems.append(result)
        raise Lost("unreachable", f"The relay cannot be reached. {' '.join(problems)}")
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
            close_timeout=CLOSE_TIMEOUT,
            max_size=f.LARGE_FRAME,
        )
    except (OSError, WebSocketException, UnicodeError) as error:
        return f"{url}: {error}."
    seen = _pin_seen(socket.transport.get_extra_info("ssl_object"))
    if pin and seen != pin:
        socket.transport.abort()
        return f"{url}: its certificate is not the pinned one."
    # A pin proves nothing of the URL. Without one the certificate may be a proxy's, and the URL counts too.
    return Connection(socket, url, [pin] if pin else [url, seen] if seen else [url])


def fetch_status(relay: Address, proof: str, timeout: float) -> f.RelayStatus | None:
    """Blocks. None if no URL of the relay answers."""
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
                if not relay.pin or _pin_seen(connection.sock) == relay.pin:
                    path = f"{parts.path.rstrip('/')}/status"
                    connection.request("GET", path, headers={"Authorization": f"Bearer {proof}"})
                    return f.RelayStatus.model_validate_json(connection.getresponse().read(f.LARGE_FRAME))
        except (OSError, http.client.HTTPException, ValidationError, UnicodeError):
            continue
    return None


def _context(url: str, pin: str) -> ssl.SSLContext | None:
    if urlsplit(url).scheme == "ws":
        return None
    return tls.trusting_a_pin() if pin else tls.trusting_authorities()


def _pin_seen(secured: object) -> str:
    if isinstance(secured, ssl.SSLObject | ssl.SSLSocket):
        return tls.pin_of(secured.getpeercert(binary_form=True) or b"")
    return ""
