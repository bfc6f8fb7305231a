"""`tilldawn relay up`: a relay with no database."""

import gc
import resource
import secrets
from collections.abc import Callable
from contextlib import suppress

from tilldawn.clock import Clock
from tilldawn.config import Settings
from tilldawn.health.loops import Loops
from tilldawn.home import Home, read_or_create, write_json
from tilldawn.relay.hub import Hub
from tilldawn.relay.listener import DEFAULT_PORT, listen


async def serve(home: Home, settings: Settings, clock: Clock, announce: Callable[[list[str]], None]) -> None:
    """`announce` gets the URLs to give to servers."""
    relay = settings.relay
    _allow_files(relay.max_connections + 100)
    with home.occupied():
        token = read_or_create(home.state / "relay-token", lambda: secrets.token_urlsafe(24))
        hub, loops = Hub(relay, settings.presence, token, clock), Loops(clock)

        async def tick() -> float:
            return hub.tick()

        hub.wake = loops.add("relay", tick, every=60).wake
        host, port = relay.host or "0.0.0.0", DEFAULT_PORT if relay.port is None else relay.port
        async with listen(hub, relay, host, port, home.state, token) as listening:
            urls = listening.public.spellings()
            write_json(home.state / "relay.json", {"urls": urls})
            gc.freeze()
            announce(urls)
            await loops.run()


def _allow_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower limit than it states
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
