"""Wires the board to dispatch, to this machine's runner and to the API."""

import asyncio
from functools import partial

from tilldawn.api.routes import backlog, shutdown, tokens
from tilldawn.api.routes.board import agents, cards, events, logs, shifts, tools
from tilldawn.api.routes.oversight import status
from tilldawn.board.cards import commands, takeover
from tilldawn.board.runners import servers
from tilldawn.board.shifts import budgets
from tilldawn.board.shifts.shifts import end_if_due
from tilldawn.config.reload import CHECK_EVERY
from tilldawn.core.errors import Unavailable
from tilldawn.core.principal import Principal
from tilldawn.journal import Tx
from tilldawn.runner import terminal_lock
from tilldawn.server.assembly import Assembly

SHUTDOWN_TIMEOUT = 60.0


async def install(server: Assembly) -> None:
    core, dispatcher = server.core, server.dispatcher
    core.loops.add("dispatch", dispatcher.step, every=10)
    server.on_commit(dispatcher.on_commit)
    _keep_time(server)
    _start_runner(server)
    _follow_settings(server)
    _watch_terminals(server)
    server.routers += [area.routes(core) for area in (agents, backlog, events, shifts, tokens, status)]
    server.routers += [area.routes(core, dispatcher) for area in (cards, tools)]
    server.routers += [
        logs.routes(core, server.runner_name),
        shutdown.routes(lambda principal: _shut_down(server, principal)),
    ]


def _keep_time(server: Assembly) -> None:
    core = server.core

    def look(tx: Tx) -> float | None:
        due = end_if_due(tx)
        budgets.enforce(tx, core.settings)
        return None if due is None else due - tx.now

    loop = core.loops.add("shifts", lambda: core.journal.write_if_needed(look), every=15)
    server.wake_on(
        loop, "shift.started", "shift.closing", "shift.ended", "settings.reloaded", "card.over_budget"
    )


def _follow_settings(server: Assembly) -> None:
    reloader = server.core.reloader

    async def status(principal: Principal) -> dict[str, object] | None:
        await server.reload.now()
        return (
            {"error": reloader.error, "needs_restart": reloader.needs_restart} if principal.is_owner else None
        )

    server.core.loops.add("settings", server.reload.step, every=CHECK_EVERY)
    server.core.status["settings"] = status


def _watch_terminals(server: Assembly) -> None:
    core = server.core

    def look(tx: Tx) -> None:
        takeover.report_lost_terminals(tx, server.runner_name, partial(terminal_lock.is_held, core.home))

    core.loops.add("terminals", lambda: core.journal.write_if_needed(look), every=30)


def _start_runner(server: Assembly) -> None:
    """It speaks the same messages as a runner on another machine, without a wire between."""
    runner, dispatcher, name = server.runner, server.dispatcher, server.runner_name
    server.core.loops.add("runner", runner.report, every=15)
    runner.open()
    server.stack.push_async_callback(runner.close)
    server.stack.callback(dispatcher.unlink, name)
    dispatcher.link(
        name, runner.receive, lambda: runner.connect(lambda message: dispatcher.receive(name, message))
    )


async def _shut_down(server: Assembly, principal: Principal) -> list[int]:
    principal.require_owner("stop the server")
    try:
        stopped = await _stop_runs(server, principal)
    except (Unavailable, TimeoutError):
        # Their endings stay in their folders, for the next start to record.
        stopped = server.dispatcher.stop_all_unrecorded()
        await server.runner.stop_all()
    asyncio.get_running_loop().call_soon(server.stopping.set)
    return stopped


async def _stop_runs(server: Assembly, principal: Principal) -> list[int]:
    journal, dispatcher = server.core.journal, server.dispatcher
    async with asyncio.timeout(cards.WRITE_TIMEOUT):
        names = await journal.write(lambda tx: servers.stopping_with(tx, server.runner_name))
        dispatcher.resting.update(names)
        stopped = await journal.write(
            lambda tx: [card for name in names for card in commands.stop_all(tx, "server", name)], principal
        )
    # A runner that is away stops its runs when its lease ends.
    reached = [name for name in names if dispatcher.is_linked(name)]
    await journal.until(
        lambda db: not any(commands.open_jobs(db, name) for name in reached), SHUTDOWN_TIMEOUT
    )
    await journal.write(lambda tx: servers.leave(tx, server.runner_name))
    return stopped
