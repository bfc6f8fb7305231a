"""Picks the watches to poll next. Claims and per-host delays are rows, so all servers share them."""

import secrets
from collections.abc import Mapping

from sqlalchemy import Connection, Double, bindparam, func, select

from tilldawn.background import claims
from tilldawn.core.clock import MINUTE
from tilldawn.db.tables.watches import host_delays, watches
from tilldawn.db.time import database_time
from tilldawn.journal import Tx
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches import lifecycle
from tilldawn.triggers.watches.records import Watch

MAX_BATCH = 50
MAX_POLL_TIME = 5 * MINUTE
"""A poll's claim is not renewed. After this long, another server may repeat the poll."""

_NOW, _ACTIVE = bindparam("now", type_=Double), watches.c.state == TriggerState.ACTIVE
_DELAYED = select(host_delays.c.host).where(host_delays.c.until > _NOW)
_DUE = (
    select(watches)
    .where(_ACTIVE, watches.c.due_at <= _NOW, watches.c.host.not_in(_DELAYED))
    .where(watches.c.held_until <= bindparam("database_now"))
    .order_by(watches.c.due_at)
    .limit(bindparam("limit"))
)
_NEXT = select(
    _DUE.with_only_columns(watches.c.due_at).scalar_subquery(),
    select(func.min(watches.c.due_at)).where(_ACTIVE, watches.c.due_at > _NOW).scalar_subquery(),
    select(func.min(host_delays.c.until)).where(host_delays.c.until > _NOW).scalar_subquery(),
)


def next_time(db: Connection, now: float) -> float | None:
    """When there may next be a watch to claim. At most `now` if there is one already."""
    times = db.execute(_NEXT, _parameters(db, now, 1)).one()
    return min((at for at in times if at is not None), default=None)


def claim_batch(tx: Tx, server: str, limit: int, gap: float) -> list[Watch]:
    due = Watch.fetch(tx.db, _DUE, _parameters(tx.db, tx.now, min(limit, MAX_BATCH)))
    if gap:
        due = list({watch.host: watch for watch in reversed(due)}.values())  # the most overdue of each host
    return _claim(tx, server, due, gap)


def claim_one(tx: Tx, server: str, watch_id: int, gap: float) -> Watch | None:
    """Claims a watch even if it is not due. None while another poll of it is in progress."""
    return next(iter(_claim(tx, server, [lifecycle.find_active(tx, watch_id)], gap)), None)


def release_all(tx: Tx, server: str) -> None:
    """At startup, frees the watches that this server was polling when it stopped."""
    ours = watches.c.holder.startswith(f"{server}:")
    tx.db.execute(watches.update().where(ours).values(holder=None, held_until=0))


def delay_hosts(tx: Tx, hosts: Mapping[str, float]) -> None:
    """Keeps each host from being polled until the given time. An existing delay is never shortened."""
    these = host_delays.c.host.in_(hosts)
    known = {row.host: row.until for row in tx.db.execute(select(host_delays).where(these))}
    tx.db.execute(host_delays.delete().where(these | (host_delays.c.until <= tx.now)))
    rows = [{"host": host, "until": max(until, known.get(host, 0))} for host, until in hosts.items()]
    tx.db.execute(host_delays.insert(), rows)


def _parameters(db: Connection, now: float, limit: int) -> dict[str, float]:
    return {"now": now, "database_now": database_time(db, now), "limit": limit}


def _claim(tx: Tx, server: str, candidates: list[Watch], gap: float) -> list[Watch]:
    # A new holder each time, so a poll that began before an edit cannot be recorded under the next claim.
    claimed = claims.take(tx, candidates, f"{server}:{secrets.token_hex(8)}", lasts=MAX_POLL_TIME)
    if claimed and gap:
        delay_hosts(tx, {watch.host: tx.now + gap for watch in claimed})
    return claimed
