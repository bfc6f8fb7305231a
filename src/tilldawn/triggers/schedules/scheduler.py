"""The loop that fires due schedules.

It needs no claim: an occurrence takes effect in one write, which first checks that the row is unchanged.
"""

from collections.abc import Callable
from functools import partial

from sqlalchemy import bindparam, func, select

from tilldawn.board.cards.validation import CardValidator
from tilldawn.core.errors import UserError
from tilldawn.db.tables.schedules import schedules
from tilldawn.git.process import GitError
from tilldawn.journal import Journal, Tx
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
    """Creates the card, or starts the shift, of each schedule that is due."""

    def __init__(self, journal: Journal, validator: CardValidator) -> None:
        self._journal, self._validator = journal, validator

    async def step(self) -> float | None:
        """Fires one schedule per pass, so that the heartbeat continues while many are due."""
        soonest: float | None = await self._journal.read(lambda db: db.scalar(_SOONEST))
        now = self._journal.clock.now()
        if soonest is None:
            return None
        if soonest > now:
            return soonest - now
        for schedule in await self._journal.read(lambda db: Schedule.fetch(db, _FIRST, {"now": now})):
            try:
                await self._fire(schedule)
            except (UserError, GitError) as error:
                await self._write(schedule, partial(occurrences.fail, problem=schedule.explain(error)))
        return 0

    async def _fire(self, schedule: Schedule) -> None:
        if schedule.shift:
            await self._write(schedule, occurrences.start_shift)
        else:
            validated = await schedule.validate_card(self._validator)
            await self._write(schedule, partial(occurrences.create_card, validated=validated))

    async def _write(self, seen: Schedule, job: Callable[[Tx, Schedule], None]) -> None:
        def unless_changed(tx: Tx) -> None:
            # Another server may have fired it, or a person may have paused it.
            if (schedule := Schedule.get(tx.db, seen.id)) and schedule == seen:
                job(tx, schedule)

        await self._journal.write(unless_changed, seen.principal)
