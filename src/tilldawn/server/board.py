"""Wires the board to dispatch, to this machine's runner and to the API."""

import asyncio

from tilldawn.api.routes import agents, cards, events, logs, shifts, shutdown, status, tokens, tools
from tilldawn.board import budgets, commands, servers
from tilldawn.board.shifts import tend
from tilldawn.journal import Tx
from tilldawn.scope import Scope
from tilldawn.server.assembly import Assembly

SHUTDOWN_PATIENCE = 60.0


async def install(server: Assembly) -> None:
    core, dispatcher = server.core, server.dispatcher
    dispatcher.wake = core.loops.add("dispatch", dispatcher.step, every=10).wake
    server.on_commit(dispatcher.on_commit)
    _keep_time(server)
    _start_runner(server)
    server.routers += [area.routes(core) for area in (cards, agents, events, shifts, tokens, status)]
    server.routers.append(tools.routes(core, dispatcher))
    server.routers += [
        logs.routes(core, server.runner_name),
        shutdown.routes(lambda asker: _shut_down(server, asker)),
    ]


def _keep_time(server: Assembly) -> None:
    core = server.core

    def look(tx: Tx) -> float | None:
        due = tend(tx)
        budgets.enforce(tx, core.settings)
        return None if due is None else due - tx.now

    loop = core.loops.add("shifts", lambda: core.journal.write(look), every=15)
    server.wake_on(loop, "shift.started", "shift.closing", "shift.ended")


def _start_runner(server: Assembly) -> None:
    """It speaks the same messages as a runner on another machine, without a wire between."""
    runner, dispatcher, name = server.runner, server.dispatcher, server.runner_name
    runner.wake = server.core.loops.add("runner", runner.report, every=15).wake
    runner.open()
    server.stack.push_async_callback(runner.close)
    server.stack.callback(dispatcher.unlink, name)
    dispatcher.link(
        name, runner.receive, lambda: runner.connect(lambda message: dispatcher.receive(name, message))
    )


async def _shut_down(server: Assembly, asker: Scope) -> list[int]:
    journal, dispatcher = server.core.journal, server.dispatcher
    names = await journal.write(lambda tx: servers.stopping_with(tx, server.runner_name))
    dispatcher.resting.update(names)
    stopped = await journal.write(
        lambda tx: [card for name in names for card in commands.stop_all(tx, "server", name)], asker
    )
    # A runner that is away stops its runs when its lease ends.
    reached = [name for name in names if dispatcher.is_linked(name)]
    await journal.until(
        lambda db: not any(commands.live_cards(db, name) for name in reached), SHUTDOWN_PATIENCE
    )
    await journal.write(lambda tx: servers.leave(tx, server.runner_name))
    asyncio.get_running_loop().call_soon(server.stopping.set)
    return stopped
