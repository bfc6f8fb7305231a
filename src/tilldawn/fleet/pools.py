"""Pools: machines that join with one shared invite, and are forgotten once their work is handed in."""

from sqlalchemy import Connection, func, select

from tilldawn.board.cards.commands import open_jobs
from tilldawn.board.records import Card, KnownRunner
from tilldawn.board.states import CLOSED, State
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden, Invalid
from tilldawn.db.tables import fleet as tables
from tilldawn.db.tables.board import brief_cards, cards, holds, runners
from tilldawn.fleet import members
from tilldawn.fleet.members import Member, Pool
from tilldawn.journal import Tx
from tilldawn.runner.remote.departure import HeldWork

MAX_NAME = 54
"""Leaves room for the suffix in its runners' names."""
MAX_RUNNERS = 10_000


def invite(tx: Tx, name: str, labels: list[str], invite_key: str) -> Pool:
    """Replaces the pool's earlier invite. The runners that have joined with that one stay."""
    if len(name) > MAX_NAME:
        raise Invalid("invalid", f"A pool's name can have at most {MAX_NAME} characters.")
    members.take_name(tx, name)
    pool = Pool.get(tx.db, name) or Pool(name, [], "")
    pool.labels, pool.invite_key, pool.revoked = list(dict.fromkeys([name, *labels])), invite_key, []
    pool.save(tx.db)
    tx.emit("runner.invited", runner=name, labels=labels, pool=True)
    return pool


def enrol(tx: Tx, name: str, invite_key: str, key: str, settings: Settings) -> None:
    pool = Pool.get(tx.db, name.rpartition("-")[0])
    if not pool or pool.invite_key != invite_key or name in pool.revoked or Member.get(tx.db, name):
        return
    if (
        tx.db.execute(select(func.count()).where(tables.members.c.pool == pool.name)).scalar_one()
        < MAX_RUNNERS
    ):
        Member(name, pool.labels, invite_key, tx.now + settings.fleet.lease, key, pool.name).save(tx.db)
        tx.emit("runner.joined", runner=name, pool=pool.name)


def close(tx: Tx, name: str) -> list[str] | None:
    """Ends a pool's invite, and returns its runners. None if that is not a pool's name."""
    tx.principal.require_owner("revoke runners")
    if (pool := Pool.get(tx.db, name)) is None:
        return None
    pool.invite_key = (
        ""  # the row stays until its runners are gone, so that a failed revocation can be repeated
    )
    pool.save(tx.db)
    return list(tx.db.scalars(select(tables.members.c.name).where(tables.members.c.pool == name)))


def revoke(tx: Tx, name: str, settings: Settings) -> None:
    for runner in close(tx, name) or ():
        members.revoke(tx, runner, settings)
    tx.db.execute(tables.pools.delete().where(tables.pools.c.name == name))
    tx.emit("runner.revoked", runner=name, pool=True)


def held_work(db: Connection, runner: str) -> HeldWork:
    stuck = brief_cards.where(cards.c.runner == runner, cards.c.state.not_in(CLOSED))
    folders = [card.id for card in Card.fetch(db, stuck) if not card.can_move]
    return HeldWork(jobs=len(open_jobs(db, runner)), scratch_folders=folders)


def leave(tx: Tx, name: str, settings: Settings) -> HeldWork:
    """Removes the runner if it holds no work. In one write, so that no job can be sent in between."""
    if (member := Member.get(tx.db, name)) and not member.pool:
        raise Forbidden("not_in_pool", f"{name} is not in a pool.")
    held = held_work(tx.db, name).model_copy(update={"waits_out_hold": _waits_out_hold(tx, name)})
    if member and not held:
        _forget(tx, member, "it asked to", settings)
    return held


def forget_vanished(tx: Tx, settings: Settings) -> None:
    """Removes runners that went away without a word. One that comes back joins again."""
    columns = tables.members.c
    has_lapsed = runners.c.lease_until.is_(None) & (runners.c.presence != "online")
    never_worked = runners.c.name.is_(None) & (columns.expires_at < tx.now)
    query = select(tables.members).outerjoin(runners, runners.c.name == columns.name)
    for member in Member.fetch(tx.db, query.where(columns.pool.is_not(None), has_lapsed | never_worked)):
        if not held_work(tx.db, member.name):
            _forget(tx, member, "its lease ended", settings)


def _waits_out_hold(tx: Tx, name: str) -> bool:
    """Not for a runner that is shutting down, which offers no slots."""
    runner = KnownRunner.get(tx.db, name)
    held = select(holds.c.agent).where(holds.c.runner == name, holds.c.until > tx.now)
    waiting = select(cards.c.id).where(cards.c.state == State.READY, cards.c.agent.in_(held)).limit(1)
    return bool(runner and runner.slots and tx.db.scalar(waiting))


def _forget(tx: Tx, member: Member, why: str, settings: Settings) -> None:
    pool, runner = Pool.get(tx.db, member.pool), KnownRunner.get(tx.db, member.name)
    if pool and runner and runner.agents:
        pool.agents = runner.agents
        pool.save(tx.db)
    members.remove(tx, member.name, settings)
    tx.emit("runner.left", runner=member.name, pool=member.pool, why=why)
