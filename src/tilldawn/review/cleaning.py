"""Removes the folders of finished cards. Work is saved to a ref first, and when in doubt nothing goes.

The order is: save, write the tombstone, rename the folder, delete, tell the board. Until the rename the
folder is whole, so after a crash it is saved again; from then on the tombstone says that the rest may go.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

from sqlalchemy import ColumnElement, Connection, or_

from tilldawn.agents.program import words
from tilldawn.board import removals
from tilldawn.board.records import Card
from tilldawn.board.removals import Place, Removal
from tilldawn.db.tables.board import cards
from tilldawn.fields import Model
from tilldawn.journal import Journal, Tx
from tilldawn.runner.disposal import DOUBTS, Disposal, Disposer, Spent, Unsaved
from tilldawn.runner.machine import Machine
from tilldawn.runner.trial import sweep
from tilldawn.scope import SYSTEM, Scope


class Cleaned(Model):
    card: int
    folder: str
    removed: bool
    saved_as: str | None = None
    why: str | None = None
    """Why it was kept."""


class Cleaner:
    def __init__(
        self, journal: Journal, machine: Machine, runner: str, afar: Callable[[Card], Disposer]
    ) -> None:
        """`afar` reaches a folder on a remote runner."""
        self._journal, self._machine, self._settings = journal, machine, machine.settings.review
        self._place = Place(runner, machine.home.work)
        self._afar = afar
        self._turn = asyncio.Lock()
        self.beat: Callable[[], None] = lambda: None
        """Shows that a long pass is getting on."""

    async def step(self) -> None:
        await sweep(self._machine)
        due = [removals.BEGUN]
        if self._settings.clean:
            due.append(removals.overdue(self._journal.clock.now(), self._settings.clean_after))
        async for _ in self._clean_all(SYSTEM, "keep", or_(*due)):
            pass

    async def clean(self, scope: Scope, card_ids: list[int] | None, unsaved: Unsaved) -> list[Cleaned]:
        """These cards, or all finished ones that the asker sees, whatever their age."""

        def check(db: Connection) -> None:
            for card_id in card_ids or ():
                self._place.require(db, Card.find(db, scope, card_id))

        await self._journal.read(check)
        chosen = scope.filter(cards.c.project) if card_ids is None else cards.c.id.in_(card_ids)
        return [cleaned async for cleaned in self._clean_all(scope, unsaved, chosen)]

    async def _clean_all(
        self, scope: Scope, unsaved: Unsaved, which: ColumnElement[bool]
    ) -> AsyncIterator[Cleaned]:
        async def after(card_id: int) -> list[Card]:
            return await self._journal.read(lambda db: self._place.finished(db, card_id, which))

        async with self._turn:
            last = 0
            while batch := await after(last):
                here = await asyncio.to_thread(Disposal, self._machine)
                writes = []
                for card in batch:
                    cleaned = await self._clean(scope, card, unsaved, here)
                    # Not awaited one by one, so that many empty folders share a commit.
                    writes.append(self._journal.write(partial(_record, card, cleaned), scope))
                    self.beat()
                    yield cleaned
                await asyncio.gather(*writes)
                last = batch[-1].id

    async def _clean(self, scope: Scope, card: Card, unsaved: Unsaved, here: Disposal) -> Cleaned:
        folder = str(card.worktree)
        try:
            disposer = here if card.runner == self._place.runner else self._afar(card)
            saved_as = await self._remove(scope, card, unsaved, disposer)
        except DOUBTS as doubt:
            return Cleaned(card=card.id, folder=folder, removed=False, why=words(str(doubt)))
        return Cleaned(card=card.id, folder=folder, removed=True, saved_as=saved_as)

    async def _remove(self, scope: Scope, card: Card, unsaved: Unsaved, disposer: Disposer) -> str | None:
        """Returns the ref that holds the folder's work."""
        tombstone = await self._journal.read(lambda db: Removal.get(db, card.id)) if card.repo else None
        spent = Spent(
            folder=card.folder,
            repo=card.repo,
            git_dir=card.git_dir,
            branch=card.branch,
            unsaved=unsaved,
            saved_as=tombstone.saved_as if tombstone else None,
        )
        saved_as = await disposer.save(spent)
        if card.repo:
            await self._journal.write(lambda tx: removals.begin(tx, card, saved_as), scope)
        await disposer.erase(spent.model_copy(update={"saved_as": saved_as}))
        return saved_as


def _record(card: Card, cleaned: Cleaned, tx: Tx) -> None:
    if cleaned.why is None:
        removals.finish(tx, card.id, cleaned.saved_as)
    else:
        removals.keep(tx, card, cleaned.why)
