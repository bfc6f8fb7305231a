"""Merges onto the newest base in a scratch worktree, runs setup and check there, and only then lands."""

import asyncio
import logging
from pathlib import Path

from tilldawn.board import merges
from tilldawn.board.merges import Merge
from tilldawn.board.records import Card
from tilldawn.errors import Invalid, Unavailable
from tilldawn.git import merge as git_merge
from tilldawn.git.process import GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal
from tilldawn.review.crew import Crew
from tilldawn.runner.machine import Machine
from tilldawn.runner.trial import Subject, trial
from tilldawn.scope import SYSTEM

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0
TRIALS_AT_ONCE = 4
TRIES_IN_A_TURN = 3


class MergeQueue:
    def __init__(self, journal: Journal, machine: Machine, server: str) -> None:
        self._journal, self._machine, self._server = journal, machine, server
        self._room = asyncio.Semaphore(TRIALS_AT_ONCE)
        self.crew = Crew(self._carry_out)

    async def step(self) -> float | None:
        if not self.crew and not await self._journal.read(merges.has_business):
            return None
        await self.crew.muster(self._claim)
        if self.crew:
            return LOOK_EVERY
        return merges.LOOK_AGAIN if await self._journal.read(merges.queued) else None

    async def _claim(self) -> dict[int, Merge]:
        held = await self._journal.write(lambda tx: merges.claim(tx, self._server))
        return {merge.id: merge for merge in held}

    async def _carry_out(self, merge: Merge) -> None:
        try:
            await self._take_turn(merge)
        except git_merge.InUse as obstacle:
            why = str(obstacle)
            await self._journal.write(lambda tx: merges.wait(tx, merge, why))
        except Unavailable:
            raise  # the claim stands, so the merge is taken up again when the database is back
        except Exception as error:
            if not isinstance(error, GitError | OSError | Invalid):
                log.exception("The merge of card %d failed inside tilldawn", merge.card)
            problem = str(error) or repr(error)
            await self._journal.write(lambda tx: merges.fail(tx, merge, problem))

    async def _take_turn(self, merge: Merge) -> None:
        card = await self._journal.read(lambda db: Card.find(db, SYSTEM, merge.card))
        repository = await Repository.discover(self._machine.git, Path(card.repo or ""))
        for _ in range(TRIES_IN_A_TURN):
            try:
                return await self._try(merge, card, repository)
            except git_merge.Moved:
                continue
        raise git_merge.InUse(f"{merge.target} moved during each of {TRIES_IN_A_TURN} checks")

    async def _try(self, merge: Merge, card: Card, repository: Repository) -> None:
        if (onto := await repository.resolve(f"refs/heads/{merge.target}")) is None:
            raise GitError(f"The branch {merge.target} is gone.")
        tip = onto
        # It is there already if a person merged it, or if the server ended just after the landing.
        if not await repository.holds(onto, merge.commit):
            earlier = await repository.resolve(merge.tested) if merge.tested and merge.onto == onto else None
            if (tested := earlier or await self._test(merge, card, onto)) is None:
                return
            if not await self._journal.write(lambda tx: merges.passed(tx, merge, onto, tested)):
                return
            tip = tested
        landing = asyncio.ensure_future(self._land(merge, repository, onto, tip))
        try:
            await asyncio.shield(landing)
        finally:
            # Neither a shutdown nor a withdrawal may leave the user's files half updated, or that untold.
            await asyncio.wait([landing])

    async def _land(self, merge: Merge, repository: Repository, onto: str, tip: str) -> None:
        if tip != onto:
            await git_merge.advance(repository, merge.target, onto, tip)
        await self._journal.write(lambda tx: merges.landed(tx, merge, tip))

    async def _test(self, merge: Merge, card: Card, onto: str) -> str | None:
        """Returns the merged commit if it passes. Otherwise the merge is over, and the card says why."""
        write = self._journal.write
        subject = Subject(card.repo or "", onto, card.options, card.confined, card.project, card.id)
        failure = None
        async with self._room, trial(self._machine, subject) as scratch:
            await write(lambda tx: merges.begin(tx, merge))
            worktree = scratch.folder.worktree
            if not (conflicts := await worktree.merge(merge.commit)):
                message = f"Merge card {card.id}: {card.title}\n\nTilldawn-Card: {card.id}\n"
                merged = await git_merge.seal(worktree, onto, merge.commit, message)
                if (failure := await scratch.run()) is None:
                    return merged
        if failure is None:
            more = f" and {len(conflicts) - 10} more" if len(conflicts) > 10 else ""
            problem = f"It conflicts with {merge.target} in {', '.join(conflicts[:10])}{more}."
            await write(lambda tx: merges.reject(tx, merge, onto, problem))
        elif failure.step == "check":
            await write(lambda tx: merges.reject(tx, merge, onto, failure.summary, failure.output))
        else:
            await write(lambda tx: merges.fail(tx, merge, str(failure)))
        return None
