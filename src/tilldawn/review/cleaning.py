"""Removes the folders of finished cards. Work is saved to a ref first, and when in doubt nothing goes.

The order is: save, write the tombstone, rename the folder, delete, tell the board. Until the rename the
folder is whole, so after a crash it is saved again; from then on the tombstone says that the rest may go.
"""

import asyncio
import filecmp
import fnmatch
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Literal

import psutil
from sqlalchemy import ColumnElement, or_

from tilldawn.agents.program import words
from tilldawn.board import removals
from tilldawn.board.records import Card
from tilldawn.board.removals import Place, Removal
from tilldawn.db.tables.board import cards
from tilldawn.errors import Invalid
from tilldawn.fields import Model
from tilldawn.git import removal
from tilldawn.git.process import GitError
from tilldawn.git.removal import Unsavable
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import Worktree
from tilldawn.journal import Journal, Tx
from tilldawn.runner.folders import Facts, facts_file
from tilldawn.runner.machine import Machine
from tilldawn.runner.trial import sweep
from tilldawn.scope import SYSTEM, Scope

Unsaved = Literal["keep", "discard"]
"""What becomes of a folder with files that no ref can hold."""


class Cleaned(Model):
    card: int
    folder: str
    removed: bool
    saved_as: str | None = None
    why: str | None = None
    """Why it was kept."""


class Cleaner:
    def __init__(self, journal: Journal, machine: Machine, runner: str) -> None:
        self._journal, self._machine, self._settings = journal, machine, machine.settings.review
        self._place = Place(runner, machine.home.work)
        self._disposable = re.compile("|".join(map(fnmatch.translate, self._settings.disposable)) or "(?!)")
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
        for card in await self._journal.read(lambda db: [Card.find(db, scope, n) for n in card_ids or ()]):
            self._place.require(card)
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
                visited = await asyncio.to_thread(_visited_folders)
                writes = []
                for card in batch:
                    cleaned = await self._clean(scope, card, unsaved, visited)
                    # Not awaited one by one, so that many empty folders share a commit.
                    writes.append(self._journal.write(partial(_record, card, cleaned), scope))
                    self.beat()
                    yield cleaned
                await asyncio.gather(*writes)
                last = batch[-1].id

    async def _clean(self, scope: Scope, card: Card, unsaved: Unsaved, visited: dict[Path, int]) -> Cleaned:
        folder = self._machine.home.work / card.folder
        try:
            if folder.is_symlink():
                raise Unsavable("it has been replaced by a link")
            if folder in visited:
                raise Unsavable(f"process {visited[folder]} is working in it")
            saved_as = await self._remove(scope, card, folder, unsaved)
        except (Unsavable, GitError, Invalid, OSError) as doubt:
            return Cleaned(card=card.id, folder=str(folder), removed=False, why=words(str(doubt)))
        return Cleaned(card=card.id, folder=str(folder), removed=True, saved_as=saved_as)

    async def _remove(self, scope: Scope, card: Card, folder: Path, unsaved: Unsaved) -> str | None:
        """Returns the ref that holds the folder's work."""
        saved_as = None
        if card.repo:
            saved_as = await self._remove_worktree(scope, card, folder, unsaved)
        elif unsaved == "discard":
            await removal.erase(folder)
        elif folder.exists():
            if any(folder.iterdir()):
                raise Unsavable("it has no repository, so its files exist nowhere else")
            folder.rmdir()
        facts_file(self._machine.home, card.folder).unlink(missing_ok=True)
        return saved_as

    async def _remove_worktree(self, scope: Scope, card: Card, folder: Path, unsaved: Unsaved) -> str | None:
        tombstone = await self._journal.read(lambda db: Removal.get(db, card.id))
        worktree = saved_as = None
        try:
            worktree = await self._worktree(card, folder)
            if tombstone and tombstone.saved_as and not folder.exists():
                saved_as = tombstone.saved_as
            elif folder.exists() or worktree.git_dir.exists():
                await removal.preserve(worktree, ref := f"refs/tilldawn/saved/{card.folder}")
                saved_as = ref
            if folder.exists():
                await self._require_nothing_left(worktree)
        except (Unsavable, GitError, Invalid, OSError):
            if unsaved == "keep":
                raise
        await self._journal.write(lambda tx: removals.begin(tx, card, saved_as), scope)
        trash = folder.with_name(f".removing-{folder.name}")
        with suppress(FileNotFoundError):
            folder.rename(trash)
        await removal.erase(trash)
        if worktree:
            await removal.unregister(worktree.repository, worktree.git_dir)
        return saved_as

    async def _worktree(self, card: Card, folder: Path) -> Worktree:
        assert card.repo and card.git_dir and card.branch
        repository = await Repository.discover(self._machine.git, Path(card.repo))
        facts = Facts()
        with suppress(FileNotFoundError):
            facts = Facts(**json.loads(facts_file(self._machine.home, card.folder).read_bytes()))
        return Worktree(repository, folder, Path(card.git_dir), card.branch, facts.private)

    async def _require_nothing_left(self, worktree: Worktree) -> None:
        """Ignored files may be secrets, so they are never put in a ref. They keep the worktree instead."""
        tracked = await removal.tracked_folders(worktree)

        def is_precious(name: str) -> bool:
            # A folder of the project's own is not rebuilt, even if it is called `build`.
            paths = accumulate(name.split("/"), "{}/{}".format)
            parts = (path.rpartition("/")[2] for path in paths if path not in tracked)
            if name not in worktree.private and any(map(self._disposable.match, parts)):
                return False
            theirs, ours = worktree.repository.root / name, worktree.path / name
            return not (theirs.is_file() and ours.is_file() and filecmp.cmp(theirs, ours, shallow=False))

        names = await removal.left_out(worktree)
        if precious := await asyncio.to_thread(lambda: [name for name in names if is_precious(name)]):
            more = f" and {len(precious) - 3} more" if len(precious) > 3 else ""
            raise Unsavable(
                f"it holds ignored files that exist nowhere else: {', '.join(precious[:3])}{more}"
            )


def _record(card: Card, cleaned: Cleaned, tx: Tx) -> None:
    if cleaned.why is None:
        removals.finish(tx, card.id, cleaned.saved_as)
    else:
        removals.keep(tx, card, cleaned.why)


def _visited_folders() -> dict[Path, int]:
    """Each folder that a process, such as the user's shell, is in or below."""
    places = {each.info["cwd"]: each.pid for each in psutil.process_iter(["cwd"]) if each.info["cwd"]}
    return {folder: pid for place, pid in places.items() for folder in (Path(place), *Path(place).parents)}
