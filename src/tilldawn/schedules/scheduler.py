"""The loop that gives each schedule its turn."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import bindparam, func, select

from tilldawn.board.intake import Intake
from tilldawn.db.tables.schedules import schedules
from tilldawn.errors import Refusal
from tilldawn.git.process import GitError
from tilldawn.journal import Journal, Tx
from tilldawn.options import NewCard
from tilldawn.schedules import turns
from tilldawn.schedules.records import Schedule

_DUE_AT = func.coalesce(schedules.c.not_before, schedules.c.next_at)
# Shifts come first, so that a card of the same minute is part of its shift.
_FIRST = (
    select(schedules)
    .where(bindparam("now") >= _DUE_AT)
    .order_by(_DUE_AT, schedules.c.shift.is_(None), schedules.c.id)
    .limit(1)
)
_SOONEST = select(func.min(_DUE_AT))


class Scheduler:
    def __init__(self, journal: Journal, intake: Intake) -> None:
        self._journal, self._intake = journal, intake

    async def step(self) -> float | None:
        """One turn for each pass, so that the heartbeat goes on while many are due."""
        soonest: float | None = await self._journal.read(lambda db: db.scalar(_SOONEST))
        now = self._journal.clock.now()
        if soonest is None:
            return None
        if soonest > now:
            return soonest - now
        for schedule in await self._journal.read(lambda db: Schedule.fetch(db, _FIRST, {"now": now})):
            try:
                await self._take_turn(schedule)
            except (Refusal, GitError) as error:
                await self._write(schedule, partial(turns.fail, problem=str(error)))
        return 0

    async def _take_turn(self, schedule: Schedule) -> None:
        if schedule.shift:
            await self._write(schedule, turns.start_shift)
        else:
            card = NewCard.model_validate(schedule.template)
            (prepared,) = await self._intake.prepare(schedule.scope, [card])
            await self._write(schedule, partial(turns.make_card, prepared=prepared))

    async def _write(self, seen: Schedule, job: Callable[[Tx, Schedule], None]) -> None:
        def unless_changed(tx: Tx) -> None:
            # Another server may have taken this turn, or a person may have paused it.
            if (schedule := Schedule.get(tx.db, seen.id)) and schedule == seen:
                job(tx, schedule)

        await self._journal.write(unless_changed, seen.scope)
