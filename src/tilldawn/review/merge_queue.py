"""Merges a card onto the newest base, has the result checked, and only then moves the branch."""

import asyncio
from pathlib import Path

from sqlalchemy import Connection

from tilldawn.background.loops import Wake
from tilldawn.background.worker import Worker
from tilldawn.board.records import Card
from tilldawn.board.review import merges
from tilldawn.board.review.merges import MAX_TRIES, Merge
from tilldawn.core.principal import SYSTEM
from tilldawn.git import merge as git_merge
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal, Tx


class MergeQueue(Worker[Merge]):
    """Does the git work of queued merges: builds the commit to check, and lands it once it has passed."""

    expected_errors = (GitError, OSError)

    def __init__(self, journal: Journal, git: Git, server: str, wake: Wake) -> None:
        super().__init__(journal, server, wake)
        self._git = git

    def next_due(self, db: Connection) -> float | None:
        return 0 if merges.has_work(db) else None

    def claim(self, tx: Tx) -> list[Merge]:
        return merges.claim(tx, self.server)

    def fail(self, tx: Tx, row: Merge, problem: str) -> None:
        merges.fail(tx, row, problem)

    async def work(self, row: Merge) -> None:
        try:
            await self._advance(row)
        except git_merge.Moved:
            pass  # the next pass merges onto the new tip
        except git_merge.InUse as obstacle:
            why = str(obstacle)
            await self.journal.write(lambda tx: merges.wait(tx, row, why))

    async def _advance(self, merge: Merge) -> None:
        card = await self.journal.read(lambda db: Card.find(db, SYSTEM, merge.card))
        repository = await Repository.discover(self._git, Path(card.repo or ""))
        if (onto := await repository.resolve(f"refs/heads/{merge.target}")) is None:
            raise GitError(f"The branch {merge.target} is gone.")
        # The branch has it already if a person merged it, or if the server stopped just after landing it.
        tip = onto if await repository.holds(onto, merge.commit) else None
        tip = tip or (await repository.resolve(merge.tested) if merge.tested and merge.onto == onto else None)
        if tip := tip or await self._propose(merge, card, repository, onto):
            landing = asyncio.ensure_future(self._land(merge, repository, onto, tip))
            try:
                await asyncio.shield(landing)
            finally:
                # Neither a shutdown nor a withdrawal may leave the user's files half updated.
                await asyncio.wait([landing])

    async def _propose(self, merge: Merge, card: Card, repository: Repository, onto: str) -> str | None:
        """Returns the merged commit if it needs no check."""
        if merge.failures >= MAX_TRIES:
            raise git_merge.InUse(f"{merge.target} keeps moving during the check")
        message = f"Merge card {card.id}: {card.title}\n\nTilldawn-Card: {card.id}\n"
        try:
            merged = await git_merge.merge_commit(repository, onto, merge.commit, message)
        except git_merge.Conflicts as conflicts:
            problem = f"It conflicts with {merge.target} in {conflicts}."
            await self.journal.write(lambda tx: merges.reject(tx, merge, onto, problem))
            return None
        may_land = await self.journal.write(lambda tx: merges.propose(tx, merge, onto, merged))
        return merged if may_land else None

    async def _land(self, merge: Merge, repository: Repository, onto: str, tip: str) -> None:
        if tip != onto:
            # It may have been withdrawn, or its card cancelled, since it was claimed.
            if not await self.journal.write(lambda tx: merges.still_held(tx, merge)):
                return
            await git_merge.advance(repository, merge.target, onto, tip)
        await self.journal.write(lambda tx: merges.landed(tx, merge, tip))
