"""Wires the schedules."""

from tilldawn.api.routes import schedules
from tilldawn.server.assembly import Assembly
from tilldawn.triggers.schedules.scheduler import Scheduler


async def install(server: Assembly) -> None:
    core = server.core
    # Timers stop while the machine sleeps, so check regularly even if the next time is far off.
    loop = core.loops.add("schedules", Scheduler(core.journal, core.validator).step, every=30, timeout=120)
    server.wake_on(loop, "schedule.added", "schedule.edited", "schedule.resumed")
    server.routers.append(schedules.routes(core))
