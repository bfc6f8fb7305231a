"""Wires the oversight."""

from tilldawn.api.routes import alerts, metrics, report
from tilldawn.oversight.metrics import Metrics
from tilldawn.oversight.report import Reporter
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core = server.core
    figures = Metrics(core.journal, core.loops)
    core.metrics += [figures.of_events, figures.of_board, figures.of_loops]
    reporter = Reporter(core.journal, server.git, core.settings)
    server.routers += [alerts.routes(core), metrics.routes(core), report.routes(core, reporter)]
