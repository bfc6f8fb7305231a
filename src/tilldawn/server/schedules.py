"""Wires the schedules."""

from tilldawn.api.routes import schedules
from tilldawn.schedules.scheduler import Scheduler
from tilldawn.server.assembly import Assembly

_SOONER = frozenset({"schedule.added", "schedule.resumed"})


async def install(server: Assembly) -> None:
    core = server.core
    # Timers stand still while the machine sleeps, so even a far time needs a look now and then.
    loop = core.loops.add("schedules", Scheduler(core.journal, core.intake).step, every=30, patience=120)
    server.on_commit(lambda kinds: loop.wake() if kinds & _SOONER else None)
    server.routers.append(schedules.routes(core))
