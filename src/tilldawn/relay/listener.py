"""A hub on a port."""

import asyncio
import logging
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from tilldawn.config.fleet import RelaySettings
from tilldawn.errors import Conflict
from tilldawn.relay import tls
from tilldawn.relay.address import EVERY_ADDRESS, Address, is_loopback, own_hosts
from tilldawn.relay.frames import RESTARTING, SMALL_FRAME
from tilldawn.relay.hub import Hub
from tilldawn.relay.wire import CLOSE_PATIENCE, SocketWire

DEFAULT_PORT = 7374
ACCEPTED_AT_ONCE, QUEUED = 16, 512
"""Few handshakes hold memory at once. In a longer queue, clients would give up before their turn came."""
OTHER_FILES = 1024
"""Left for the server, when the relay is built in."""

# Anyone can dial a relay and hang up, which the library logs as an error with a traceback.
_log = logging.getLogger("tilldawn.relay.sockets")
_log.addFilter(lambda record: record.msg != "opening handshake failed")


@dataclass(frozen=True)
class Listening:
    port: int
    public: Address
    inner: Address
    """For a client on this machine."""


@asynccontextmanager
async def listen(
    hub: Hub, settings: RelaySettings, host: str, port: int, state: Path, token: str
) -> AsyncIterator[Listening]:
    """Leaving tells the clients of a planned restart."""
    context, pin = None, ""
    if settings.certificate:
        context, pin = tls.serving(settings.certificate, settings.key)
    elif not is_loopback(host):
        context, pin = tls.serving(tls.generated(state / "relay.pem"), None)
    if context:
        tls.use_small_buffers()

    async def attend(connection: ServerConnection) -> None:
        session = hub.connect(SocketWire(connection))
        try:
            while True:
                hub.receive(session, await connection.recv())
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                hub.count_rejection("frame_too_large")
        finally:
            hub.disconnect(session)

    def answer_status(connection: ServerConnection, request: Request) -> Response | None:
        if not request.path.endswith("/status"):
            return None
        proof = "".join(request.headers.get_all("Authorization")).removeprefix("Bearer ")
        if (status := hub.status(proof)) is None:
            return connection.respond(401, "Only a network's servers may ask.\n")
        return connection.respond(200, status.model_dump_json())

    _allow_files(settings.max_connections + OTHER_FILES)
    bound = _bind(host, port)
    port, scheme = bound.getsockname()[1], "wss" if context else "ws"
    server = await serve(
        attend,
        sock=bound,
        ssl=context,
        backlog=ACCEPTED_AT_ONCE,
        origins=[None],  # no web page has any business here
        process_request=answer_status,
        compression=None,
        server_header=None,
        ping_interval=None,
        open_timeout=settings.auth_timeout,
        close_timeout=CLOSE_PATIENCE,
        max_size=SMALL_FRAME,
        logger=_log,
    )
    bound.listen(QUEUED)  # asyncio takes `backlog` for both numbers
    try:
        urls = [f"{scheme}://{name}:{port}" for name in own_hosts(host)]
        # The user's certificate will be renewed, so it is left to its authority and not pinned.
        public = Address.of(settings.advertise or urls, "" if settings.certificate else pin, token)
        yield Listening(port, public, Address.of(urls[-1:], pin, token))
    finally:
        server.close(code=RESTARTING, reason=f"{hub.spread * 1000:.0f}")
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_PATIENCE):
                await server.wait_closed()


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it states
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        both = family == socket.AF_INET6 and host in EVERY_ADDRESS
        bound = socket.create_server(address[:2], family=family, dualstack_ipv6=both)
    except OSError as error:
        said = f"The relay cannot listen on {host}:{port}: {error.strerror}."
        raise Conflict("cannot_listen", f"{said} Free the port, or set `port` under [relay].") from None
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    return socket.socket(family, kind, protocol, bound.detach())
