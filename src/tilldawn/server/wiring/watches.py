"""Wires the watches."""

from collections.abc import Iterable

from prometheus_client import Metric

from tilldawn.api.routes.watches import routes
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.principal import Principal
from tilldawn.server.assembly import Assembly
from tilldawn.triggers.watches.check import WatchChecker
from tilldawn.triggers.watches.metrics import as_metrics, watch_stats
from tilldawn.triggers.watches.poller import Poller
from tilldawn.triggers.watches.polls import prune


async def install(server: Assembly) -> None:
    core, settings = server.core, server.core.settings.watches
    checker = WatchChecker(core.journal, core.validator, settings)
    server.stack.push_async_callback(checker.close)
    poller = Poller(core.journal, checker, settings, server.name, core.loops.waker("watches"))
    await poller.open()
    server.stack.push_async_callback(poller.close)
    core.loops.add("watches", poller.step, MINUTE, settings.pass_budget + 30)

    async def prune_history() -> float | None:
        return 1 if await core.journal.write(lambda tx: prune(tx, settings.retention)) else None

    async def metrics(principal: Principal) -> Iterable[Metric]:
        return as_metrics(
            await core.journal.read(lambda db: watch_stats(db, principal, settings, core.clock.now()))
        )

    core.metrics.append(metrics)
    core.loops.add("watch_history", prune_history, every=min(HOUR, max(settings.retention, 1)))
    server.routers.append(routes(core, checker, poller))
