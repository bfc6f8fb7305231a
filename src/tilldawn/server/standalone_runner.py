"""`tilldawn runner up`: a runner on a machine of its own."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home
from tilldawn.runner.remote.app import RunnerApp
from tilldawn.runner.remote.membership import Membership
from tilldawn.server.signals import on_stop_signal


async def serve(
    home: Home,
    settings: Settings,
    clock: Clock,
    invite: str | None,
    say: Callable[[str], None],
    max_idle: float | None = None,
) -> None:
    with home.locked():
        membership = Membership(home, invite, say)
        if max_idle and not membership.invite.is_pool:
            hint = "Get one with `tilldawn runner invite NAME --pool`."
            raise Invalid("not_in_pool", f"--exit-when-idle needs a pool's invite. {hint}")
        app = RunnerApp(home, settings, clock, membership)
        running = asyncio.create_task(app.run(max_idle))

        def stop() -> None:
            """A pool's machine may never come back, so it hands in its work, unless it is told twice."""
            if membership.invite.is_pool and not app.departure.stopping.is_set():
                app.departure.stopping.set()
            else:
                running.cancel()

        on_stop_signal(stop)
        with suppress(asyncio.CancelledError):
            await running
