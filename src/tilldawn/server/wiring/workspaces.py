"""Wires the workspaces."""

from tilldawn.api.routes import workspaces
from tilldawn.core.principal import Principal
from tilldawn.server.assembly import Assembly
from tilldawn.workspaces.engine import EngineStats
from tilldawn.workspaces.registry import Registry


async def install(server: Assembly) -> None:
    core, fleet = server.core, server.fleet
    registry = Registry(
        core.journal,
        server.git,
        core.loops,
        server.snapshots,
        fleet.workspaces,
        server.runner_name,
        core.home.work,
    )
    engine = registry.engine
    core.loops.add("workspaces", registry.step, every=60)
    core.loops.add("snapshots", engine.step, every=60)
    server.stack.push_async_callback(engine.close)
    server.on_commit(registry.on_commit)
    server.routers.append(workspaces.routes(registry))

    async def status(principal: Principal) -> EngineStats | None:
        """The figures cover every project."""
        return engine.stats() if principal.sees(None) else None

    core.status["workspaces"] = status
