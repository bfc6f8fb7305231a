"""Events, and reading them from a cursor."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.journal import events

LAST_ID = select(func.max(events.c.id))


class Event(Model):
    """A recorded change: what happened, when, and who did it."""

    id: int
    at: Time
    kind: str
    actor: str
    project: str | None
    card: int | None
    data: dict[str, Any]


def read_events(
    db: Connection, principal: Principal, after: int, limit: int, *where: ColumnElement[bool]
) -> list[Event]:
    """Ids commit in order, so a reader that continues after the last id it saw misses nothing."""
    query = select(events).where(events.c.id > after, principal.filter(events.c.project), *where)
    return [Event(**row) for row in db.execute(query.order_by(events.c.id).limit(limit)).mappings()]


def last_event_id(db: Connection) -> int:
    return db.scalar(LAST_ID) or 0
