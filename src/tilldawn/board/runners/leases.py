"""Leases: a remote runner may keep working only while a server renews its lease."""

from sqlalchemy import select

from tilldawn.board.cards.commands import open_jobs
from tilldawn.board.records import REMOTE, KnownRunner
from tilldawn.board.runs import reports
from tilldawn.config import Settings
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.board import runners
from tilldawn.db.time import database_time
from tilldawn.journal import Tx


def take(tx: Tx, name: str, server: str, settings: Settings) -> None:
    """Gives the runner a lease from this server, after which no other server sends it jobs."""
    runner = KnownRunner.get(tx.db, name) or KnownRunner(name=name)
    runner.kind, runner.server = REMOTE, server
    _extend(tx, runner, settings)


def renew(tx: Tx, name: str, server: str, settings: Settings) -> None:
    _extend(tx, require(tx, name, server), settings)


def require(tx: Tx, name: str, server: str) -> KnownRunner:
    runner = KnownRunner.get(tx.db, name)
    if runner is None or runner.has_lapsed or runner.server != server:
        raise Conflict("no_lease", f"The runner {name} has no lease from this server.")
    return runner


def expire(tx: Tx, settings: Settings) -> None:
    """Ends the runs of expired leases as lost. Their runners have stopped them a safety margin earlier."""
    overdue = (runners.c.kind == REMOTE, runners.c.lease_until < database_time(tx.db, tx.now))
    for runner in KnownRunner.fetch(tx.db, select(runners).where(*overdue)):
        runner.lease_until = None
        runner.save(tx.db)
        tx.emit("runner.lapsed", runner=runner.name)
        for run in open_jobs(tx.db, runner.name):
            reports.abandon(
                tx, run, f"its runner {runner.name} was not heard from until its lease ended", settings
            )


def _extend(tx: Tx, runner: KnownRunner, settings: Settings) -> None:
    until = database_time(tx.db, tx.now) + settings.fleet.lease + settings.fleet.lease_margin
    # Never shortened: the runner may still count on what a server with other settings gave it.
    runner.lease_until = max(until, runner.lease_until or 0)
    runner.save(tx.db)
