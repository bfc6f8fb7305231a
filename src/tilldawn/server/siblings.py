"""Wires what lets several servers share a PostgreSQL board: names, heartbeats and copies of logs."""

from tilldawn.board import log_copies, servers
from tilldawn.clock import HOUR, MINUTE
from tilldawn.fleet.backlog import Backlog
from tilldawn.fleet.vigil import Vigil
from tilldawn.journal import Tx
from tilldawn.runner.spool import with_log_copied
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    journal, presence = server.core.journal, server.core.settings.presence
    if journal.database.dialect.file:
        server.runner_name = await journal.write(lambda tx: servers.enter_alone(tx, server.name))
        return

    def beat(tx: Tx) -> None:
        servers.beat(tx, server.runner_name, server.name, presence.longest_silence)

    def enter(tx: Tx) -> None:
        server.runner_name = servers.enter(tx, server.name)
        beat(tx)

    await journal.write(enter)
    vigil = Vigil(journal, presence.longest_silence, presence.heartbeat)

    def judge(tx: Tx) -> None:
        beat(tx)
        servers.mark_the_silent(tx)

    async def store(run: int, since: int, until: int, data: bytes) -> int:
        return await journal.write(lambda tx: log_copies.append(tx, run, since, until, data))

    server.core.loops.add("heartbeat", lambda: journal.write(beat), every=presence.heartbeat)
    server.core.loops.add("siblings", lambda: vigil.keep(judge), every=vigil.every)
    backlog = Backlog(journal, server.core.home.logs, server.runner_name)
    server.core.loops.add("log_backlog", backlog.step, every=HOUR, patience=15 * MINUTE)
    server.runner.carry_out = lambda execution: with_log_copied(execution, execution.carry_out(), store)
