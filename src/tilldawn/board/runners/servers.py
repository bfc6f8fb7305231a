"""The built-in runners of the servers that share a database: their names and heartbeats."""

import itertools
import re

from sqlalchemy import select

from tilldawn.board.records import BUILT_IN, REMOTE, KnownRunner
from tilldawn.board.runners.presence import set_presence
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.board import runners
from tilldawn.db.time import database_time
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts

FIRST = "local"
RUNNER_NAMES = re.compile(rf"{FIRST}(-\d+)?")
GONE = "server_gone"
"""The kind of alert."""


def enter_alone(tx: Tx, server: str) -> str:
    """Registers the only server of a SQLite board. Others, from a restored backup, are marked offline."""
    known = _built_in(tx)
    name = next((runner.name for runner in known if runner.server == server), FIRST)
    _mark_gone(tx, [runner for runner in known if runner.name != name])
    return _enter(tx, name, server)


def enter(tx: Tx, server: str) -> str:
    """Registers a server, and returns the name of its built-in runner."""
    names = {runner.server: runner.name for runner in _built_in(tx)}
    candidates = itertools.chain([FIRST], (f"{FIRST}-{number}" for number in itertools.count(2)))
    return _enter(tx, names.get(server) or next(n for n in candidates if n not in names.values()), server)


def beat(tx: Tx, name: str, server: str, lasts: float) -> None:
    runner = KnownRunner.get(tx.db, name)
    if runner is None or runner.server != server:
        raise Conflict("server_revoked", f"This server's runner {name} was revoked. Restart the server.")
    runner.lease_until = database_time(tx.db, tx.now) + lasts
    runner.save(tx.db)
    set_presence(tx, runner, "online")


def mark_unresponsive(tx: Tx) -> None:
    """Marks servers without a heartbeat offline. Their runs stay open: supervisors outlive a server."""
    now = database_time(tx.db, tx.now)
    _mark_gone(tx, [runner for runner in _built_in(tx) if (runner.lease_until or 0) < now])


def stopping_with(tx: Tx, name: str) -> list[str]:
    """The runners whose runs end when the server of this one is shut down: all, if it is the last."""
    others = [each for each in _built_in(tx) if each.name != name and each.presence == "online"]
    remote = select(runners.c.name).where(runners.c.kind == REMOTE)
    return [name, *([] if others else tx.db.scalars(remote))]


def leave(tx: Tx, name: str) -> None:
    if runner := KnownRunner.get(tx.db, name):
        set_presence(tx, runner, "offline")


def _mark_gone(tx: Tx, gone: list[KnownRunner]) -> None:
    alerts = []
    for runner in gone:
        set_presence(tx, runner, "offline")
        said = (
            f"The server of the runner {runner.name} is gone, and its runs wait for it. Start it again, "
            f"or give its cards to others with `tilldawn runner revoke {runner.name}`."
        )
        alerts += [] if runner.draining else [Alert(GONE, runner.name, said)]
    reconcile_alerts(tx, GONE, alerts)


def _enter(tx: Tx, name: str, server: str) -> str:
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name, presence="online")
    runner.kind, runner.server = BUILT_IN, server
    runner.save(tx.db)
    return name


def _built_in(tx: Tx) -> list[KnownRunner]:
    return KnownRunner.fetch(tx.db, select(runners).where(runners.c.kind == BUILT_IN))
