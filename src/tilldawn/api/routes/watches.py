from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Asker, Core, Empty, Limit, OneOrList, Page, PathId, page
from tilldawn.db.tables.watches import polls, watches
from tilldawn.fields import Model, Name
from tilldawn.journal import Tx
from tilldawn.scope import Scope
from tilldawn.watches import lifecycle, views
from tilldawn.watches.failure import Failure
from tilldawn.watches.figures import WatchFigures, watch_figures
from tilldawn.watches.options import NewWatch, Target, WatchEdit
from tilldawn.watches.poller import Poller
from tilldawn.watches.records import PollStatus, Watch, WatchState
from tilldawn.watches.scout import Scout
from tilldawn.watches.views import PollDiff, PollView, PreviewView, WatchView, watch_views


class MadeDue(Model):
    watches: int
    """Not counting those that were due already."""


def routes(core: Core, scout: Scout, poller: Poller) -> APIRouter:
    router = APIRouter(prefix="/api/watches", tags=["watches"])
    journal, clock = core.journal, core.clock

    async def change_all(asker: Scope, job: Callable[[Tx], list[Watch]]) -> list[WatchView]:
        changed = await journal.write(lambda tx: watch_views(tx.db, tx.now, job(tx)), asker)
        poller.wake()
        return changed

    async def change(asker: Scope, job: Callable[[Tx], Watch]) -> WatchView:
        return (await change_all(asker, lambda tx: [job(tx)]))[0]

    @router.post("")
    async def add_watches(
        asker: Asker, body: Annotated[OneOrList[NewWatch], Body()]
    ) -> WatchView | list[WatchView]:
        drafts = await scout.draft(asker, body if isinstance(body, list) else [body])
        added = await change_all(asker, lambda tx: [lifecycle.add(tx, draft) for draft in drafts])
        return added if isinstance(body, list) else added[0]

    @router.get("")
    async def list_watches(
        asker: Asker,
        state: Annotated[list[WatchState] | None, Query(max_length=len(WatchState))] = None,
        project: Name | None = None,
        name: Name | None = None,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[WatchView]:
        query = select(watches).where(watches.c.id > after, asker.filter(watches.c.project))
        query = query.where(watches.c.state.in_(state)) if state else query
        for column, wanted in ((watches.c.project, project), (watches.c.name, name)):
            query = query.where(column == wanted) if wanted else query
        query = query.order_by(watches.c.id).limit(limit + 1)
        return page(
            await journal.read(lambda db: watch_views(db, clock.now(), Watch.fetch(db, query))), limit
        )

    @router.get("/metrics")
    async def get_watch_figures(asker: Asker) -> WatchFigures:
        return await journal.read(lambda db: watch_figures(db, asker, core.settings.watches, clock.now()))

    @router.post("/try")
    async def try_watch(body: Target) -> PreviewView:
        """Fetches twice, and shows what would be compared and what moved in between."""
        try:
            return views.preview_view(await scout.preview(body))
        except Failure as failure:
            return PreviewView(reason=failure.reason, detail=failure.detail)

    @router.post("/poll")
    async def poll_watches(asker: Asker, body: Empty | None = None) -> MadeDue:
        made_due = await journal.write(lifecycle.make_all_due, asker)
        poller.wake()
        return MadeDue(watches=made_due)

    @router.get("/{watch_id}")
    async def get_watch(asker: Asker, watch_id: PathId) -> WatchView:
        return await journal.read(
            lambda db: watch_views(db, clock.now(), [Watch.find(db, asker, watch_id)])[0]
        )

    @router.patch("/{watch_id}")
    async def edit_watch(asker: Asker, watch_id: PathId, body: WatchEdit) -> WatchView:
        seen = await journal.read(lambda db: Watch.find(db, asker, watch_id))
        [draft] = await scout.draft(seen.scope if asker.is_owner else asker, [lifecycle.edited(seen, body)])
        return await change(asker, lambda tx: lifecycle.edit(tx, seen, draft, body))

    @router.post("/{watch_id}/pause")
    async def pause_watch(asker: Asker, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(asker, lambda tx: lifecycle.pause(tx, watch_id))

    @router.post("/{watch_id}/resume")
    async def resume_watch(asker: Asker, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(asker, lambda tx: lifecycle.resume(tx, watch_id))

    @router.post("/{watch_id}/end")
    async def end_watch(asker: Asker, watch_id: PathId, body: Empty | None = None) -> WatchView:
        return await change(asker, lambda tx: lifecycle.end(tx, watch_id))

    @router.post("/{watch_id}/poll")
    async def poll_watch(asker: Asker, watch_id: PathId, body: Empty | None = None) -> PollView:
        return await poller.poll_now(asker, watch_id)

    @router.get("/{watch_id}/polls")
    async def list_polls(
        asker: Asker,
        watch_id: PathId,
        status: Annotated[list[PollStatus] | None, Query(max_length=len(PollStatus))] = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[PollView]:
        number = polls.c.id
        by, beyond = (number.asc(), number > after) if order == "oldest" else (number.desc(), number < after)
        where = [polls.c.watch == watch_id, *([beyond] if after else [])]
        where += [polls.c.status.in_(status)] if status else []

        def read(db: Connection) -> list[PollView]:
            Watch.find(db, asker, watch_id)
            return views.poll_views(db, by, limit + 1, *where)

        return page(await journal.read(read), limit)

    @router.get("/{watch_id}/polls/{poll_id}")
    async def get_poll(asker: Asker, watch_id: PathId, poll_id: PathId) -> PollDiff:
        return await journal.read(lambda db: views.poll_diff(db, Watch.find(db, asker, watch_id), poll_id))

    return router
