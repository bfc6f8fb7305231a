"""Wires what lets several servers share a PostgreSQL board: names, heartbeats, hints and logs."""

from tilldawn.board.runners import servers
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.fleet.grace_period import GracePeriod
from tilldawn.fleet.log_backfill import LogBackfill
from tilldawn.journal import Tx
from tilldawn.journal.events import last_event_id
from tilldawn.server.assembly import Assembly

FALLBACK_POLL = 10.0


async def install(server: Assembly) -> None:
    journal = server.core.journal
    if journal.database.dialect.file:
        server.runner_name = await journal.write(lambda tx: servers.enter_alone(tx, server.name))
    else:
        await _send_heartbeats(server)
        await _exchange_hints(server)
        _share_logs(server)


async def _send_heartbeats(server: Assembly) -> None:
    journal, loops, presence = server.core.journal, server.core.loops, server.core.settings.presence

    def beat(tx: Tx) -> None:
        if not server.stopping.is_set():  # it may have signed off
            servers.beat(tx, server.runner_name, server.name, presence.longest_silence)

    def enter(tx: Tx) -> None:
        server.runner_name = servers.enter(tx, server.name)
        beat(tx)

    def check_others(tx: Tx) -> None:
        beat(tx)
        servers.mark_unresponsive(tx)

    await journal.write(enter)
    grace_period = GracePeriod(journal, presence.longest_silence, presence.heartbeat)
    loops.add("presence", lambda: journal.write(beat), every=presence.heartbeat)
    loops.add("siblings", lambda: grace_period.run(check_others), every=grace_period.every)


async def _exchange_hints(server: Assembly) -> None:
    from tilldawn.journal.hints import Hints  # a server on SQLite need not load psycopg

    core = server.core
    hints = Hints(core.journal, await core.journal.read(last_event_id), core.loops.waker("hints"))
    core.loops.add("hints", hints.exchange, every=60)
    core.loops.add("hints_poll", hints.poll, every=FALLBACK_POLL)
    server.stack.push_async_callback(hints.close)
    server.on_commit(hints.on_commit)


def _share_logs(server: Assembly) -> None:
    journal = server.core.journal

    backfill = LogBackfill(journal, server.core.home.logs, server.runner_name)
    server.core.loops.add("log_backlog", backfill.step, every=HOUR, timeout=15 * MINUTE)
