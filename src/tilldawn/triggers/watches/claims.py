"""Who polls which watch, and when. Claims and hosts' rests are rows, so all servers share them."""

import secrets
from collections.abc import Mapping

from sqlalchemy import Connection, Double, bindparam, func, select

from tilldawn.core.clock import MINUTE
from tilldawn.db.tables.watches import resting_hosts, watches
from tilldawn.journal import Tx
from tilldawn.triggers.watches import lifecycle
from tilldawn.triggers.watches.records import Watch, WatchState

MAX_BATCH = 50
CLAIM_LASTS = 5 * MINUTE
"""After this long, the poll of a server that vanished is made by another."""

_NOW, _ACTIVE = bindparam("now", type_=Double), watches.c.state == WatchState.ACTIVE
_RESTING = select(resting_hosts.c.host).where(resting_hosts.c.until > _NOW)
_DUE = (
    select(watches)
    .where(
        _ACTIVE, watches.c.due_at <= _NOW, watches.c.host.not_in(_RESTING), watches.c.claimed_until <= _NOW
    )
    .order_by(watches.c.due_at)
    .limit(bindparam("most"))
)
_NEXT = select(
    _DUE.with_only_columns(watches.c.due_at).scalar_subquery(),
    select(func.min(watches.c.due_at)).where(_ACTIVE, watches.c.due_at > _NOW).scalar_subquery(),
    select(func.min(resting_hosts.c.until)).where(resting_hosts.c.until > _NOW).scalar_subquery(),
)
_CLAIM = watches.update().where(watches.c.id.in_(bindparam("ids", expanding=True)))


def next_chance(db: Connection, now: float) -> float | None:
    """When there may next be something to claim; not after `now` if there is already."""
    times = db.execute(_NEXT, {"now": now, "most": 1}).one()
    return min((at for at in times if at is not None), default=None)


def claim_due(tx: Tx, server: str, room: int, gap: float) -> list[Watch]:
    due = Watch.fetch(tx.db, _DUE, {"now": tx.now, "most": min(room, MAX_BATCH)})
    if gap:
        due = list({watch.host: watch for watch in reversed(due)}.values())  # each host's longest waiting
    return _claimed(tx, server, due, gap)


def claim_now(tx: Tx, server: str, watch_id: int, gap: float) -> Watch | None:
    """None while another poll of it is under way."""
    watch = lifecycle.active(tx, watch_id)
    return None if watch.claimed_until > tx.now else _claimed(tx, server, [watch], gap)[0]


def release_all(tx: Tx, server: str) -> None:
    """For a server that starts: the polls that it had under way are due again."""
    mine = watches.c.claim.startswith(f"{server}:")
    tx.db.execute(watches.update().where(mine).values(claim=None, claimed_until=0))


def rest(tx: Tx, hosts: Mapping[str, float]) -> None:
    """Leaves each host alone until its time, or until a later one that it has already."""
    these = resting_hosts.c.host.in_(hosts)
    known = {row.host: row.until for row in tx.db.execute(select(resting_hosts).where(these))}
    tx.db.execute(resting_hosts.delete().where(these | (resting_hosts.c.until <= tx.now)))
    rows = [{"host": host, "until": max(until, known.get(host, 0))} for host, until in hosts.items()]
    tx.db.execute(resting_hosts.insert(), rows)


def _claimed(tx: Tx, server: str, chosen: list[Watch], gap: float) -> list[Watch]:
    if not chosen:
        return []
    claim = {"claim": f"{server}:{secrets.token_hex(8)}", "claimed_until": tx.now + CLAIM_LASTS}
    tx.db.execute(_CLAIM, {"ids": [watch.id for watch in chosen], **claim})
    for watch in chosen:
        vars(watch).update(claim)
    if gap:
        rest(tx, {watch.host: tx.now + gap for watch in chosen})
    return chosen
