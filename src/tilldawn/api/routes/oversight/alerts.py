from typing import Annotated

from fastapi import APIRouter, Query

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Limit, Page, page
from tilldawn.db.tables.alerts import alerts
from tilldawn.reports.views import AlertView, alert_views


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/alerts", tags=["oversight"])

    @router.get("")
    async def list_alerts(
        principal: Caller,
        resolved_too: Annotated[bool, Query(alias="all")] = False,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[AlertView]:
        where = [alerts.c.id > after, *([] if resolved_too else [alerts.c.resolved_at.is_(None)])]
        return page(await core.journal.read(lambda db: alert_views(db, principal, limit + 1, *where)), limit)

    return router
