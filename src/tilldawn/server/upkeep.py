"""Wires what a server needs to share its database, with other servers and with commands."""

from tilldawn.db.location import remember
from tilldawn.journal.events import last_event_id
from tilldawn.server.assembly import Assembly

FALLBACK_POLL = 10.0


async def install(server: Assembly) -> None:
    dialect = server.core.journal.database.dialect
    remember(server.core.home, dialect)
    if dialect.file is None:
        await _hear_peers(server)


async def _hear_peers(server: Assembly) -> None:
    from tilldawn.journal.peers import Peers  # a server on SQLite need not load psycopg

    core = server.core
    peers = Peers(core.journal, await core.journal.read(last_event_id))
    peers.wake = core.loops.add("peers", peers.exchange, every=60).wake
    core.loops.add("peers_poll", peers.poll, every=FALLBACK_POLL)
    server.stack.push_async_callback(peers.close)
    server.on_commit(peers.on_commit)
