from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import Connection

from tilldawn.api.common import Caller, Core
from tilldawn.board.records import Shift
from tilldawn.core.clock import DAY
from tilldawn.core.errors import NotFound
from tilldawn.core.fields import Id
from tilldawn.reports.period import Period
from tilldawn.reports.timeline import Timeline, timeline

MAX_PERIOD = 366 * DAY


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["page"])

    @router.get("/timeline")
    async def get_timeline(
        principal: Caller, shift: Id | None = None, last: Annotated[float, Query(gt=0, le=MAX_PERIOD)] = DAY
    ) -> Timeline:
        """Covers the given shift, or else the `last` seconds."""

        def read(db: Connection) -> Timeline:
            if shift is None:
                return timeline(db, principal, Period.last(last, core.clock.now()))
            if found := Shift.get(db, shift):
                return timeline(db, principal, Period.of(found, core.clock.now()))
            raise NotFound("unknown_shift", f"There is no shift {shift}.")

        return await core.journal.read(read)

    return router
