"""A hub on a port."""

import asyncio
import resource
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tilldawn.config.fleet import RelaySettings
from tilldawn.core.errors import Conflict
from tilldawn.core.sockets import listening_socket
from tilldawn.relay import tls
from tilldawn.relay.accepted import Accepted
from tilldawn.relay.address import Address, is_loopback, own_hosts
from tilldawn.relay.hub.hub import Hub
from tilldawn.relay.hub.websocket import CLOSE_TIMEOUT

DEFAULT_PORT = 7374
ACCEPTED_AT_ONCE, QUEUED = 16, 512
"""Few handshakes hold memory at once. In a longer queue, clients would give up before their turn came."""
OTHER_FILES = 1024
"""Left for the server, when the relay is built in."""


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
    _allow_files(settings.max_connections + OTHER_FILES)
    bound = _bind(host, port)
    port, scheme = bound.getsockname()[1], "wss" if context else "ws"
    everyone = set[Accepted]()
    server = await asyncio.get_running_loop().create_server(
        lambda: Accepted(hub, context, everyone), sock=bound, backlog=ACCEPTED_AT_ONCE
    )
    bound.listen(QUEUED)  # asyncio takes `backlog` for both numbers
    try:
        urls = [f"{scheme}://{name}:{port}" for name in own_hosts(host)]
        # The user's certificate will be renewed, so it is left to its authority and not pinned.
        public = Address.of(settings.advertise or urls, "" if settings.certificate else pin, token)
        hub.names = {pin, *urls, *public.urls, f"{scheme}://localhost:{port}"} - {""}
        yield Listening(port, public, Address.of(urls[-1:], pin, token))
    finally:
        server.close()
        await _send_away(everyone, hub.spread)


async def _send_away(everyone: set[Accepted], spread: float) -> None:
    for accepted in everyone:
        accepted.announce_restart(f"{spread * 1000:.0f}")
    with suppress(TimeoutError):
        async with asyncio.timeout(CLOSE_TIMEOUT):
            while everyone:
                await asyncio.sleep(0.01)
    for accepted in everyone:
        accepted.abort()


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it states
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))


def _bind(host: str, port: int) -> socket.socket:
    try:
        return listening_socket(host, port, QUEUED)
    except OSError as error:
        said = f"The relay cannot listen on {host}:{port}: {error.strerror}."
        raise Conflict("cannot_listen", f"{said} Free the port, or set `port` under [relay].") from None
