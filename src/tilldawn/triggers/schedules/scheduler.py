"""The loop that gives each schedule its turn."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import bindparam, func, select

from tilldawn.board.cards.validation import CardValidator
from tilldawn.core.errors import UserError
from tilldawn.db.tables.schedules import schedules
from tilldawn.git.process import GitError
from tilldawn.journal import Journal, Tx
from tilldawn.options.models import NewCard
from tilldawn.triggers.schedules import occurrences
from tilldawn.triggers.schedules.records import Schedule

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
    def __init__(self, journal: Journal, validator: CardValidator) -> None:
        self._journal, self._validator = journal, validator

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
            except (UserError, GitError) as error:
                await self._write(schedule, partial(occurrences.fail, problem=str(error)))
        return 0

    async def _take_turn(self, schedule: Schedule) -> None:
        if schedule.shift:
            await self._write(schedule, occurrences.start_shift)
        else:
            card = NewCard.model_validate(schedule.template)
            (prepared,) = await self._validator.prepare(schedule.principal, [card])
            await self._write(schedule, partial(occurrences.make_card, prepared=prepared))

    async def _write(self, seen: Schedule, job: Callable[[Tx, Schedule], None]) -> None:
        def unless_changed(tx: Tx) -> None:
            # Another server may have taken this turn, or a person may have paused it.
            if (schedule := Schedule.get(tx.db, seen.id)) and schedule == seen:
                job(tx, schedule)

        await self._journal.write(unless_changed, seen.principal)
