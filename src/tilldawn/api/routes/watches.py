"""Routes under /api/watches."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Body, Query
from sqlalchemy import Connection

from tilldawn.api.common import (
    DEFAULT_LIMIT,
    After,
    Caller,
    Core,
    Empty,
    Limit,
    OneOrList,
    Page,
    PathId,
    page,
)
from tilldawn.api.page_size import page_of_triggers
from tilldawn.core.fields import MAX_ID, Model, Name
from tilldawn.core.principal import Principal
from tilldawn.db.tables.watches import polls, watches
from tilldawn.journal import Tx
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches import lifecycle, views
from tilldawn.triggers.watches.check import WatchChecker
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.metrics import WatchStats, watch_stats
from tilldawn.triggers.watches.options import NewWatch, Target, WatchEdit
from tilldawn.triggers.watches.poller import Poller
from tilldawn.triggers.watches.records import PollStatus, Watch
from tilldawn.triggers.watches.views import PollDiff, PollView, PreviewView, WatchView, watch_views


class MadeDue(Model):
    """How many watches a request to poll them all has made due."""

    watches: int
    """Not counting those that were due already."""


def routes(core: Core, checker: WatchChecker, poller: Poller) -> APIRouter:
    router = APIRouter(prefix="/api/watches", tags=["watches"])
    journal, clock = core.journal, core.clock

    async def change_all(principal: Principal, job: Callable[[Tx], list[Watch]]) -> list[WatchView]:
        changed = await journal.write(lambda tx: watch_views(tx.db, tx.now, job(tx)), principal)
        poller.wake()
        return changed

    async def change(principal: Principal, job: Callable[[Tx], Watch]) -> WatchView:
        return (await change_all(principal, lambda tx: [job(tx)]))[0]

    async def preview(target: Target | Watch) -> PreviewView:
        try:
            return views.preview_view(*await checker.preview(target))
        except PollFailure as failure:
            return PreviewView(reason=failure.reason, detail=failure.detail)

    @router.post("")
    async def add_watches(
        principal: Caller, body: Annotated[OneOrList[NewWatch], Body()]
    ) -> WatchView | list[WatchView]:
        drafts = await checker.draft(principal, body if isinstance(body, list) else [body])
        added = await change_all(principal, lambda tx: [lifecycle.add(tx, draft) for draft in drafts])
        return added if isinstance(body, list) else added[0]

    @router.get("")
    async def list_watches(
        principal: Caller,
        state: Annotated[list[TriggerState] | None, Query(max_length=len(TriggerState))] = None,
        project: Name | None = None,
        name: Name | None = None,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[WatchView]:
        where = [watches.c[key] == value for key, value in (("project", project), ("name", name)) if value]
        where += [watches.c.state.in_(state)] if state else []

        def read(db: Connection) -> Page[WatchView]:
            return page_of_triggers(
                db, Watch, principal, after, limit, lambda found: watch_views(db, clock.now(), found), *where
            )

        return await journal.read(read)

    @router.get("/metrics")
    async def get_watch_figures(principal: Caller) -> WatchStats:
        return await journal.read(lambda db: watch_stats(db, principal, core.settings.watches, clock.now()))

    @router.post("/try")
    async def try_watch(body: Target) -> PreviewView:
        """Fetches twice, and shows what would be compared and what moved in between."""
        return await preview(body)

    @router.post("/poll")
    async def poll_watches(principal: Caller, body: Empty | None = None) -> MadeDue:
        made_due = await journal.write(lifecycle.make_all_due, principal)
        poller.wake()
        return MadeDue(watches=made_due)

    @router.get("/{watch_id}")
    async def get_watch(principal: Caller, watch_id: PathId) -> WatchView:
        return await journal.read(
            lambda db: watch_views(db, clock.now(), [Watch.find(db, principal, watch_id)])[0]
        )

    @router.patch("/{watch_id}")
    async def edit_watch(principal: Caller, watch_id: PathId, body: WatchEdit) -> WatchView:
        seen = await journal.read(lambda db: Watch.find(db, principal, watch_id))
        draft = await checker.draft_edit(principal, seen, body)
        return await change(principal, lambda tx: lifecycle.edit(tx, seen, draft, body))

    @router.post("/{watch_id}/try")
    async def try_watch_edit(principal: Caller, watch_id: PathId, body: WatchEdit) -> PreviewView:
        """Previews the watch as this edit would leave it, with its secret headers. Nothing is stored."""
        seen = await journal.read(lambda db: Watch.find(db, principal, watch_id))
        return await preview(await checker.draft_edit(principal, seen, body))

    @router.post("/{watch_id}/pause")
    async def pause_watch(principal: Caller, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(principal, lambda tx: lifecycle.pause(tx, watch_id))

    @router.post("/{watch_id}/resume")
    async def resume_watch(principal: Caller, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(principal, lambda tx: lifecycle.resume(tx, watch_id))

    @router.post("/{watch_id}/end")
    async def end_watch(principal: Caller, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(principal, lambda tx: lifecycle.end(tx, watch_id))

    @router.post("/{watch_id}/poll")
    async def poll_watch(principal: Caller, watch_id: PathId, body: Empty | None = None) -> PollView:
        return await poller.poll_now(principal, watch_id)

    @router.get("/{watch_id}/polls")
    async def list_polls(
        principal: Caller,
        watch_id: PathId,
        status: Annotated[list[PollStatus] | None, Query(max_length=len(PollStatus))] = None,
        card: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
        order: views.PollOrder = "oldest",
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[PollView]:
        where = [*([polls.c.status.in_(status)] if status else []), *([polls.c.card == card] if card else [])]

        def read(db: Connection) -> list[PollView]:
            return views.poll_views(db, Watch.find(db, principal, watch_id), order, after, limit + 1, *where)

        return page(await journal.read(read), limit)

    @router.get("/{watch_id}/polls/{poll_id}")
    async def get_poll(principal: Caller, watch_id: PathId, poll_id: PathId) -> PollDiff:
        return await journal.read(
            lambda db: views.poll_diff(db, Watch.find(db, principal, watch_id), poll_id)
        )

    return router
