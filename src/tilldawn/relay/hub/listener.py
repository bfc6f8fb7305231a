"""Serves a hub on a port."""

import asyncio
import resource
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tilldawn.config.fleet import PresenceSettings, RelaySettings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Conflict
from tilldawn.core.sockets import listening_socket
from tilldawn.relay import tls
from tilldawn.relay.address import Address, is_loopback, reachable_hosts
from tilldawn.relay.frames import CLOSE_TIMEOUT
from tilldawn.relay.hub.accepted_socket import AcceptedSocket
from tilldawn.relay.hub.hub import Hub

DEFAULT_PORT = 7374
ACCEPTED_AT_ONCE, QUEUED = 16, 512
"""Accepting few at once bounds the memory of handshakes. In a longer queue, clients would time out."""
OTHER_FILES = 1024
"""File descriptors reserved for the server, when the relay is built in."""


@dataclass(frozen=True)
class RunningRelay:
    """A relay that is listening, and its addresses."""

    hub: Hub
    port: int
    public: Address
    local: Address
    """For a client on this machine."""


@asynccontextmanager
async def listen(
    settings: RelaySettings,
    presence: PresenceSettings,
    state: Path,
    token: str,
    clock: Clock,
    wake: Callable[[], None],
) -> AsyncIterator[RunningRelay]:
    """Serves a relay. `wake` asks for an early `Hub.tick`. On exit, clients are told of a planned restart."""
    host, port = settings.host or "0.0.0.0", DEFAULT_PORT if settings.port is None else settings.port
    context, pin = None, ""
    if settings.certificate:
        context, pin = tls.server_context(settings.certificate, settings.key)
    elif not is_loopback(host):
        context, pin = tls.server_context(tls.ensure_certificate(state / "relay.pem"), None)
    _raise_file_limit(settings.max_connections + OTHER_FILES)
    with _bind(host, port) as bound:
        port, scheme = bound.getsockname()[1], "wss" if context else "ws"
        urls = [f"{scheme}://{name}:{port}" for name in reachable_hosts(host)]
        # The user's own certificate gets renewed, so clients verify it by its authority and not by a pin.
        public = Address.of(settings.advertise or urls, "" if settings.certificate else pin, token)
        names = {pin, *urls, *public.urls, f"{scheme}://localhost:{port}"} - {""}
        hub, sockets = Hub(settings, presence, token, names, clock, wake), set[AcceptedSocket]()
        server = await asyncio.get_running_loop().create_server(
            lambda: AcceptedSocket(hub, context, sockets), sock=bound, backlog=ACCEPTED_AT_ONCE
        )
        bound.listen(QUEUED)  # asyncio uses `backlog` for both numbers
        try:
            yield RunningRelay(hub, port, public, Address.of(urls[-1:], pin, token))
        finally:
            server.close()
            await _announce_restart(sockets, hub.spread)


async def _announce_restart(sockets: set[AcceptedSocket], spread: float) -> None:
    for accepted in sockets:
        accepted.announce_restart(f"{spread * 1000:.0f}")
    with suppress(TimeoutError):
        async with asyncio.timeout(CLOSE_TIMEOUT):
            while sockets:
                await asyncio.sleep(0.01)
    for accepted in sockets:
        accepted.abort()


def _raise_file_limit(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it states
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))


def _bind(host: str, port: int) -> socket.socket:
    try:
        return listening_socket(host, port, QUEUED)
    except OSError as error:
        message = f"The relay cannot listen on {host}:{port}: {error.strerror}."
        raise Conflict("cannot_listen", f"{message} Free the port, or set `port` under [relay].") from None
