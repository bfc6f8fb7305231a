"""Logs in the database, for servers that do not have the files. Offsets are those of the original."""

from sqlalchemy import Connection, bindparam, exists, func, select

from tilldawn.board.records import Run
from tilldawn.core.errors import Invalid
from tilldawn.db.tables.board import jobs
from tilldawn.db.tables.fleet import log_parts as parts
from tilldawn.journal import Tx

KEPT_START, KEPT_END = 4 << 20, 8 << 20
READ_AT_ONCE = 1 << 18

_OF_RUN = parts.c.run == bindparam("of")
_SIZE = select(func.coalesce(func.max(parts.c.until), 0)).where(_OF_RUN)
_INSERT = parts.insert()


def append(tx: Tx, run: int, since: int, until: int, data: bytes) -> int:
    """Takes only the part that comes next, so repeats are harmless. Returns the offset to go on from."""
    if not 0 < len(data) <= until - since:
        raise Invalid("bad_log_part", "A part of a log cannot be empty, or longer than its offsets say.")
    if since != (size := int(tx.db.execute(_SIZE, {"of": run}).scalar_one())):
        return size
    tx.db.execute(_INSERT, {"run": run, "since": since, "until": until, "data": data})
    if until > KEPT_START + KEPT_END:
        middle = (parts.c.since >= KEPT_START, parts.c.until <= until - KEPT_END)
        tx.db.execute(parts.delete().where(parts.c.run == run, *middle))
    return until


def read(db: Connection, run: int, offset: int) -> tuple[bytes, int]:
    """Whole lines from `offset`, and the offset to go on from."""
    ahead = select(parts).where(parts.c.run == run, parts.c.until > offset).order_by(parts.c.until)
    found = db.execute(ahead.where(parts.c.since < offset + READ_AT_ONCE)).all()
    data = b""
    for part in found or db.execute(ahead.limit(1)).all():
        if part.since > offset:
            data += f"note {part.since - offset:,} bytes of output were left out\n".encode()
        data, offset = data + part.data[max(0, offset - part.since) :], part.until
    return data, offset


def not_copied(db: Connection, runner: str, after: int, limit: int) -> list[Run]:
    """Ended runs, such as those from before the board moved to PostgreSQL."""
    has_parts = exists().where(parts.c.run == jobs.c.id)
    query = select(jobs).where(
        jobs.c.runner == runner, jobs.c.id > after, jobs.c.ended_at.is_not(None), ~has_parts
    )
    return Run.fetch(db, query.order_by(jobs.c.id).limit(limit))


def drop_old(tx: Tx, before: float) -> None:
    tx.db.execute(parts.delete().where(parts.c.run.in_(select(jobs.c.id).where(jobs.c.ended_at < before))))
