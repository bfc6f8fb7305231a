from fastapi import APIRouter
from sqlalchemy import Connection

from tilldawn.api.common import Caller, Core, Empty
from tilldawn.board.records import Shift
from tilldawn.board.shifts import budgets, shifts
from tilldawn.core.clock import parse_deadline
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Deadline, Model, Name, Time
from tilldawn.journal import Tx
from tilldawn.options.models import Dollars, Tokens
from tilldawn.triggers.schedules.cron import zone_named


class NewShift(Model):
    """The deadline and budget of a shift to start."""

    until: Deadline
    """A time of day, a duration, or a date and time. Without an offset, it is in `zone`."""
    zone: Name | None = None
    """Such as Europe/Berlin; by default the server's."""
    budget_usd: Dollars | None = None
    budget_tokens: Tokens | None = None


class ShiftView(Model):
    """An open or ended shift."""

    id: int
    started_at: Time
    started_by: str
    deadline: Time
    budget_usd: float | None
    budget_tokens: int | None
    closing_at: Time | None
    ended_at: Time | None

    @classmethod
    def of(cls, shift: Shift) -> "ShiftView":
        return cls.model_validate(shift, from_attributes=True)


class ShiftStatus(Model):
    """The current shift, and the budgets in force."""

    shift: ShiftView | None
    """The one that is open or wrapping up."""
    budgets: list[budgets.Budget]
    """Empty for a token that is limited to projects, since budgets cover them all."""


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/shift", tags=["shifts"])

    @router.get("")
    async def get_shift(principal: Caller) -> ShiftStatus:
        def read(db: Connection) -> ShiftStatus:
            shift = shifts.current_shift(db)
            in_force = budgets.budgets(db, core.clock.now(), core.settings) if principal.sees(None) else []
            return ShiftStatus(shift=ShiftView.of(shift) if shift else None, budgets=in_force)

        return await core.journal.read(read)

    @router.post("/start")
    async def start_shift(principal: Caller, body: NewShift) -> ShiftView:
        def start(tx: Tx) -> Shift:
            try:
                deadline = parse_deadline(body.until, tx.now, zone_named(body.zone) if body.zone else None)
            except ValueError as error:
                raise Invalid("bad_deadline", str(error)) from None
            return shifts.start(tx, deadline, body.budget_usd, body.budget_tokens)

        return ShiftView.of(await core.journal.write(start, principal))

    @router.post("/end")
    async def end_shift(principal: Caller, body: Empty | None = None) -> ShiftView:
        return ShiftView.of(await core.journal.write(shifts.end, principal))

    return router
