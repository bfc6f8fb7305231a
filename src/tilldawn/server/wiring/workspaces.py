"""Wires the workspaces."""

from tilldawn.api.routes import workspaces
from tilldawn.core.principal import Principal
from tilldawn.server.assembly import Assembly
from tilldawn.workspaces.engine import Effort, Engine
from tilldawn.workspaces.registry import Registry
from tilldawn.workspaces.store import Store


async def install(server: Assembly) -> None:
    core = server.core
    engine = Engine(
        server.git,
        core.clock,
        core.settings.workspaces,
        lambda key, snapshot: registry.accept(key, snapshot),
        core.loops.waker("snapshots"),
    )
    registry: Registry = Registry(
        core.journal, Store(core.feed.publish), engine, server.fleet, server.runner_name, core.home.work
    )
    registry.wake = core.loops.add("workspaces", registry.step, every=60).wake
    server.fleet.deliver = registry.accept
    core.loops.add("snapshots", engine.step, every=60)
    server.stack.push_async_callback(engine.close)
    server.on_commit(registry.on_commit)
    server.routers.append(workspaces.routes(registry))

    async def status(principal: Principal) -> Effort | None:
        """The figures cover every project."""
        return engine.effort() if principal.sees(None) else None

    core.status["workspaces"] = status
