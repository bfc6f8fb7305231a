"""Wires the watches."""

from collections.abc import Iterable

from prometheus_client import Metric

from tilldawn.api.routes.watches import routes
from tilldawn.clock import HOUR, MINUTE
from tilldawn.scope import Scope
from tilldawn.server.assembly import Assembly
from tilldawn.watches.figures import as_metrics, watch_figures
from tilldawn.watches.poller import Poller
from tilldawn.watches.polls import prune
from tilldawn.watches.scout import Scout


async def install(server: Assembly) -> None:
    core, settings = server.core, server.core.settings.watches
    scout = Scout(core.journal, core.intake, settings)
    server.stack.push_async_callback(scout.close)
    poller = Poller(core.journal, scout, settings, server.name)
    await poller.open()
    server.stack.push_async_callback(poller.close)
    poller.wake_loop = core.loops.add("watches", poller.step, MINUTE, settings.pass_budget + 30).wake

    async def forget_old_polls() -> float | None:
        return 1 if await core.journal.write(lambda tx: prune(tx, settings.retention)) else None

    async def metrics(scope: Scope) -> Iterable[Metric]:
        return as_metrics(
            await core.journal.read(lambda db: watch_figures(db, scope, settings, core.clock.now()))
        )

    core.metrics.append(metrics)
    core.loops.add("watch_history", forget_old_polls, every=min(HOUR, max(settings.retention, 1)))
    server.routers.append(routes(core, scout, poller))
