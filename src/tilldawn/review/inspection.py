"""Looks for what a person has done to the branch or the folder of a card in review."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.board.review import findings, hand_edits
from tilldawn.board.review.findings import Findings
from tilldawn.board.review.hand_edits import HandEdits
from tilldawn.board.review.lineage import Lineage
from tilldawn.board.states import State
from tilldawn.core.errors import UserError
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.workspaces import workspaces
from tilldawn.git.process import GitError, as_text
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import Worktree
from tilldawn.journal import Journal
from tilldawn.runner.machine import Machine
from tilldawn.runner.workspace.folders import FolderState
from tilldawn.workspaces.store import Store

REMOTE_TIMEOUT = 5.0
_IN_REVIEW = select(cards.c.id, workspaces.c.id).join(workspaces, workspaces.c.card == cards.c.id)


class Inspector:
    """Brings a card's evidence up to date: on request, and when its workspace's snapshot changes."""

    def __init__(
        self,
        journal: Journal,
        machine: Machine,
        snapshots: Store,
        refresh: Callable[[list[int]], Awaitable[None]],
    ) -> None:
        """`refresh` has remote runners take new snapshots of these workspaces."""
        self._journal, self._machine, self._snapshots, self._refresh = journal, machine, snapshots, refresh
        self._seen: dict[int, object] = {}

    async def step(self) -> None:
        query = _IN_REVIEW.where(cards.c.state == State.REVIEW)
        seen, self._seen = self._seen, {}
        for card, workspace in await self._journal.read(lambda db: db.execute(query).all()):
            if snapshot := self._snapshots.get(workspace):
                self._seen[card] = facts = snapshot.head, snapshot.dirty, snapshot.files
                if facts != seen.get(card):
                    with suppress(
                        UserError, GitError, OSError
                    ):  # a merge looks again, and says what is wrong
                        await self.inspect(SYSTEM, card)

    async def inspect(self, principal: Principal, card_id: int) -> None:
        def read(db: Connection) -> tuple[Lineage, Findings | None]:
            card = Card.find(db, principal, card_id)
            return Lineage.of(db, card), findings.load(db, card, card.head)

        lineage, known = await self._journal.read(read)
        card = lineage.card
        if not (card.state == State.REVIEW and card.repo and card.head) or card.run:
            return
        repository = await Repository.discover(self._machine.git, Path(card.repo))
        has_branch = await repository.resolve(f"refs/heads/{card.branch}")
        tip = has_branch or card.head
        changed = await (await lineage.change(repository, tip)).paths() if tip != card.head else []
        uncommitted = await self._uncommitted(repository, card, known) if has_branch else None
        is_gone = _has_large_files(known) and self._large_files_are_gone(card)
        edits = HandEdits(tip, [*map(as_text, changed)], uncommitted, is_gone)
        if hand_edits.are_new(card, known, edits):
            await self._journal.write(lambda tx: hand_edits.record(tx, card, edits))

    def _large_files_are_gone(self, card: Card) -> bool:
        """Only a folder on this machine can tell."""
        folder = self._machine.home.work / card.folder
        left_out = FolderState.read(self._machine.home, card.folder).left_out
        return card.worktree == str(folder) and not any((folder / name).exists() for name in left_out)

    async def _uncommitted(
        self, repository: Repository, card: Card, known: Findings | None
    ) -> list[str] | None:
        home = self._machine.home
        if card.worktree != str(folder := home.work / card.folder):
            is_dirty = card.worktree and not _has_large_files(known) and await self._is_dirty_elsewhere(card)
            return [] if is_dirty else None
        state = FolderState.read(home, card.folder)
        if not (folder.is_dir() and card.git_dir and Path(card.git_dir).is_dir()):
            return None
        worktree = Worktree(
            repository, folder, Path(card.git_dir), str(card.branch), state.private, state.left_out
        )
        # Running the tests there leaves new files such as `__pycache__`, which nobody wants merged.
        new = await worktree.untracked("--exclude-standard")
        junk = [name for name in new if self._machine.is_disposable(Path(name).name)]
        worktree.left_out = [*state.left_out, *junk, *(f"{name}/" for name in junk)]
        return [*map(as_text, await worktree.uncommitted())] or None

    async def _is_dirty_elsewhere(self, card: Card) -> bool:
        query = select(workspaces.c.id).where(workspaces.c.card == card.id)
        if (workspace := await self._journal.read(lambda db: db.scalar(query))) is None:
            return False
        before = self._snapshots.get(workspace)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._refresh([workspace]), REMOTE_TIMEOUT)
        snapshot = self._snapshots.get(workspace)
        return bool(snapshot and snapshot is not before and snapshot.dirty)


def _has_large_files(known: Findings | None) -> bool:
    return bool(known and any(flag.kind == "large_files" for flag in known.flags))
