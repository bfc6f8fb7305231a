"""`tilldawn relay up`: a relay with no database."""

import gc
import secrets
from collections.abc import Callable

from tilldawn.background.loops import Loops
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home, read_or_create, write_json
from tilldawn.relay.hub.hub import Hub
from tilldawn.relay.hub.listener import DEFAULT_PORT, listen


async def serve(home: Home, settings: Settings, clock: Clock, announce: Callable[[list[str]], None]) -> None:
    """`announce` gets the URLs to give to servers."""
    relay = settings.relay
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
