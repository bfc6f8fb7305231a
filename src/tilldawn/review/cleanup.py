"""Removes the folders of finished cards. Work is saved to a ref first, and when in error nothing goes.

The order is: save, write the tombstone, rename the folder, delete, tell the board. Until the rename the
folder is whole, so after a crash it is saved again; from then on the tombstone says that the rest may go.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import ColumnElement, Connection, or_

from tilldawn.board.records import Card
from tilldawn.board.review import removals
from tilldawn.board.review.removals import CleanupScope, Removal
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Model
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.core.text import tail
from tilldawn.db.tables.board import cards
from tilldawn.journal import Journal, Tx
from tilldawn.review import expiry
from tilldawn.runner.machine import Machine
from tilldawn.runner.workspace.cleanup import (
    KEEP_ERRORS,
    FinishedFolder,
    FolderRemover,
    LocalRemover,
    Unsaved,
)
from tilldawn.runner.workspace.folders import FolderState


class Cleaned(Model):
    """What clean-up did with one card's folder."""

    card: int
    folder: str
    removed: bool
    saved_as: str | None = None
    why: str | None = None
    """Why it was kept."""


class Cleaner:
    """Removes the folders of closed cards, on a schedule or on request."""

    def __init__(
        self,
        journal: Journal,
        machine: Machine,
        runner: str,
        remote_remover: Callable[[Card], FolderRemover],
        beat: Callable[[], None],
    ) -> None:
        """`beat` is the loop's heartbeat, which shows that a long pass is making progress."""
        self._journal, self._machine, self._settings = journal, machine, machine.settings.review
        self._scope = CleanupScope(runner, machine.home.work)
        self._remote_remover = remote_remover
        self._lock = asyncio.Lock()
        self._beat = beat

    async def step(self) -> None:
        due = [removals.BEGUN]
        if self._settings.clean:
            due.append(removals.overdue(self._journal.clock.now(), self._settings.clean_after))
        async for _ in self._clean_all(SYSTEM, "keep", or_(*due)):
            pass
        await expiry.expire_refs(self._journal, self._machine.git)
        if self._settings.clean:
            await expiry.remove_merge_worktrees(self._journal, self._machine, self._settings.clean_after)

    async def clean(
        self, principal: Principal, card_ids: list[int] | None, unsaved: Unsaved
    ) -> list[Cleaned]:
        """These cards, or all finished ones that the caller may see, whatever their age."""

        if unsaved == "discard":
            principal.require_owner("discard files")
            if not card_ids:
                raise Invalid("cards_needed", "Name the cards whose files are to be discarded.")

        def check(db: Connection) -> None:
            for card_id in card_ids or ():
                self._scope.require(db, Card.find(db, principal, card_id))

        await self._journal.read(check)
        chosen = principal.filter(cards.c.project) if card_ids is None else cards.c.id.in_(card_ids)
        return [cleaned async for cleaned in self._clean_all(principal, unsaved, chosen)]

    async def _clean_all(
        self, principal: Principal, unsaved: Unsaved, which: ColumnElement[bool]
    ) -> AsyncIterator[Cleaned]:
        async def after(card_id: int) -> list[Card]:
            return await self._journal.read(lambda db: self._scope.finished(db, card_id, which))

        async with self._lock:
            last = 0
            while batch := await after(last):
                here = await asyncio.to_thread(LocalRemover, self._machine)
                writes = []
                for card in batch:
                    cleaned = await self._clean(principal, card, unsaved, here)
                    # Not awaited one by one, so that many empty folders share a commit.
                    writes.append(self._journal.write(partial(_record, card, cleaned), principal))
                    self._beat()
                    yield cleaned
                await asyncio.gather(*writes)
                last = batch[-1].id

    async def _clean(self, principal: Principal, card: Card, unsaved: Unsaved, here: LocalRemover) -> Cleaned:
        folder = str(card.worktree)
        try:
            if card.runner != self._scope.runner:
                await self._remove_left_behind(card, here)
            remover = here if card.runner == self._scope.runner else self._remote_remover(card)
            saved_as = await self._remove(principal, card, unsaved, remover)
        except KEEP_ERRORS as error:
            return Cleaned(card=card.id, folder=folder, removed=False, why=tail(str(error)))
        if card.repo and await expiry.drop_redundant_refs(
            self._machine.git, card, keep_saved=unsaved == "keep"
        ):
            saved_as = None
        return Cleaned(card=card.id, folder=folder, removed=True, saved_as=saved_as)

    async def _remove_left_behind(self, card: Card, here: LocalRemover) -> None:
        """The folder that a card had on this machine before it moved to another runner."""
        if (self._machine.home.work / card.folder).exists():
            git_dir = FolderState.read(self._machine.home, card.folder).git_dir
            folder = FinishedFolder(
                folder=card.folder, repo=card.repo, git_dir=git_dir, branch=card.branch, unsaved="keep"
            )
            with suppress(*KEEP_ERRORS):
                await here.save(folder)
                await here.erase(folder)

    async def _remove(
        self, principal: Principal, card: Card, unsaved: Unsaved, remover: FolderRemover
    ) -> str | None:
        """Returns the ref that holds the folder's work."""
        tombstone = await self._journal.read(lambda db: Removal.get(db, card.id)) if card.repo else None
        folder = FinishedFolder(
            folder=card.folder,
            repo=card.repo,
            git_dir=card.git_dir,
            branch=card.branch,
            unsaved=unsaved,
            saved_as=tombstone.saved_as if tombstone else None,
        )
        saved_as = await remover.save(folder)
        if card.repo:
            await self._journal.write(lambda tx: removals.begin(tx, card, saved_as), principal)
        await remover.erase(folder.model_copy(update={"saved_as": saved_as}))
        return saved_as


def _record(card: Card, cleaned: Cleaned, tx: Tx) -> None:
    if cleaned.why is None:
        removals.finish(tx, card.id, cleaned.saved_as)
    else:
        removals.keep(tx, card, cleaned.why)
