"""`tilldawn relay up`: a relay with no database."""

import gc
import secrets
from collections.abc import Callable

from tilldawn.background.loops import Loops
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home, read_or_create, write_json
from tilldawn.relay.hub.listener import listen


async def serve(home: Home, settings: Settings, clock: Clock, announce: Callable[[list[str]], None]) -> None:
    """`announce` gets the URLs to give to servers."""
    with home.locked():
        token = read_or_create(home.state / "relay-token", lambda: secrets.token_urlsafe(24))
        loops = Loops(clock)
        wake = loops.waker("relay")
        async with listen(settings.relay, settings.presence, home.state, token, clock, wake) as relay:

            async def tick() -> float:
                return relay.hub.tick()

            loops.add("relay", tick, every=60)
            urls = relay.public.connection_urls()
            write_json(home.state / "relay.json", {"urls": urls})
            gc.freeze()
            announce(urls)
            await loops.run()
