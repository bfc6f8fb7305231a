from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from sse_starlette import EventSourceResponse

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Limit, Page, page
from tilldawn.core.fields import MAX_ID, Id, Name
from tilldawn.core.principal import Principal
from tilldawn.db.tables.journal import events
from tilldawn.journal import Event, read_events
from tilldawn.journal.events import last_event_id
from tilldawn.journal.feed import EncodedEvent, Notice

PING_EVERY = 5
SEND_TIMEOUT = 10


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["events"])

    @router.get("/events")
    async def list_events(
        principal: Caller,
        card: Id | None = None,
        kind: Name | None = None,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[Event]:
        where = [column == value for column, value in ((events.c.card, card), (events.c.kind, kind)) if value]
        return page(
            await core.journal.read(lambda db: read_events(db, principal, after, limit + 1, *where)), limit
        )

    @router.get("/stream", response_class=EventSourceResponse, status_code=200)
    async def stream_events(
        principal: Caller,
        after: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None,
        resumed: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, le=MAX_ID)] = None,
    ) -> EventSourceResponse:
        """The journal's events, from now on or after a given id. Notices have a name in place of an id."""
        core.feed.require_room(principal)
        cursor = resumed if resumed is not None else after
        if cursor is None:
            cursor = await core.journal.read(last_event_id)
        return EventSourceResponse(
            messages(principal, cursor), ping=PING_EVERY, send_timeout=SEND_TIMEOUT, sep="\n"
        )

    async def messages(principal: Principal, cursor: int) -> AsyncIterator[bytes]:
        async with aclosing(core.feed.follow(principal, cursor)) as feed:
            async for batch in feed:
                yield "".join(map(_frame, batch)).encode()

    return router


def _frame(item: EncodedEvent | Notice) -> str:
    name = f"event: {item.kind}" if isinstance(item, Notice) else f"id: {item.id}"
    return f"{name}\r\ndata: {item.json}\r\n\r\n"
