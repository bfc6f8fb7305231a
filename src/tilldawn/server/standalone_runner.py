"""`tilldawn runner up`: a runner on a machine of its own."""

from collections.abc import Callable

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.runner.remote.app import RunnerApp
from tilldawn.runner.remote.membership import Membership


async def serve(
    home: Home, settings: Settings, clock: Clock, invite: str | None, say: Callable[[str], None]
) -> None:
    with home.locked():
        await RunnerApp(home, settings, clock, Membership(home, invite, say)).run()
