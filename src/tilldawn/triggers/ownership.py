"""Watches and schedules make cards for the token that set them up, and only while that token lasts."""

from sqlalchemy import Connection, bindparam, select

from tilldawn.db.tables.access import tokens
from tilldawn.journal import Tx

_DIGEST = select(tokens.c.digest).where(tokens.c.name == bindparam("name"))


def sponsor(tx: Tx) -> str | None:
    """The asker's named token, if any. By its digest, since a revoked token's name can be given again."""
    digest: str | None = tx.db.scalar(_DIGEST, {"name": tx.principal.actor})
    return digest


def is_revoked(db: Connection, digest: str | None) -> bool:
    return digest is not None and not db.scalar(select(tokens.c.id).where(tokens.c.digest == digest))
