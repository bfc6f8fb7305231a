"""Applies cards' changes to the newest base, has the result checked, and only then moves the branch."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from tilldawn.background.loops import Wake
from tilldawn.background.worker import Worker
from tilldawn.board.review import batches, merges
from tilldawn.board.review.batches import MAX_TRIES, QueueEntry
from tilldawn.board.review.lineage import Lineage
from tilldawn.board.review.merge_checks import BLAMED_AFTER
from tilldawn.board.review.merges import GATHER_FOR, Merge
from tilldawn.core.text import listed
from tilldawn.git import merge as git_merge
from tilldawn.git.process import GitError, as_text
from tilldawn.git.repository import Repository
from tilldawn.git.review.change import Change
from tilldawn.git.review.commits import Committer, commit_hook
from tilldawn.journal import Journal, Tx
from tilldawn.review import commits
from tilldawn.runner.machine import Machine


class MergeQueue(Worker[Merge]):
    """Gives each batch its turns. Every turn ends in a write that releases or removes its claim."""

    expected_errors = (GitError, OSError)

    def __init__(self, journal: Journal, machine: Machine, server: str, wake: Wake) -> None:
        super().__init__(journal, server, wake)
        self._machine, self._gathers_until = machine, 0.0

    def next_due(self, db: Connection) -> float | None:
        return 0 if batches.has_work(db) else None

    def claim(self, tx: Tx) -> list[Merge]:
        claimed = batches.claim(tx, self.server)
        due = (merge.due_at or 0 for merge in merges.queued(tx.db))
        self._gathers_until = max((at for at in due if at <= tx.now + GATHER_FOR), default=0)
        return claimed

    async def step(self) -> float | None:
        rest, gathers_for = await super().step(), self._gathers_until - self.journal.clock.now()
        return min(rest, gathers_for) if rest and gathers_for > 0 else rest

    def fail(self, tx: Tx, row: Merge, problem: str) -> None:
        if stored := row.still_held(tx):
            merges.fail(tx, stored, problem)

    async def work(self, row: Merge) -> None:
        if not (batch := await self.journal.write(lambda tx: batches.members(tx, row))):
            return
        repository = await Repository.discover(self._machine.git, Path(batch[0].card.repo or ""))
        if (onto := await repository.resolve(f"refs/heads/{row.target}")) is None:
            raise GitError(f"The branch {row.target} is gone.")
        try:
            await _Turn(self.journal, self._machine, repository, batch, onto).take()
        except git_merge.Moved:
            pass  # the next pass builds on the new tip
        except git_merge.InUse as obstacle:
            why, is_about_files = str(obstacle), isinstance(obstacle, git_merge.FilesInUse)
            await self.journal.write(lambda tx: batches.wait(tx, batch, why, is_about_files))


@dataclass(frozen=True)
class _Turn:
    """The git work that takes one batch a step further."""

    journal: Journal
    machine: Machine
    repository: Repository
    batch: list[QueueEntry]
    onto: str

    async def take(self) -> None:
        first = self.batch[0].merge
        if first.sent_back_at is not None:
            await self._resume()
        elif landed := [each.merge for each in self.batch if await self._has_landed(each.merge)]:
            await self.journal.write(lambda tx: _record_landed(tx, first, landed))
        elif await self._drop_changed():
            return
        elif first.failed_checks >= BLAMED_AFTER:
            failure = (await self._lineage(self.batch[0])).review.merge_failure or {}
            await self._send_back(failure["why"], failure["output"], keeps_place=False)
        elif first.tested and first.onto == self.onto and await self.repository.resolve(first.tested):
            await self._land()
        elif first.failures >= MAX_TRIES:
            raise git_merge.InUse(f"{first.target} keeps moving during the check")
        else:
            await self._build()

    async def _lineage(self, entry: QueueEntry) -> Lineage:
        return await self.journal.read(lambda db: Lineage.of(db, entry.card))

    async def _has_landed(self, merge: Merge) -> bool:
        """The server may have stopped just after it moved the branch."""
        tip = merge.landing and await self.repository.resolve(merge.landing["tip"])
        return bool(tip and await self.repository.holds(self.onto, str(tip)))

    async def _drop_changed(self) -> bool:
        """A person who amends a queued card's branch no longer wants the old commit."""
        for entry in self.batch:
            tip = await self.repository.resolve(f"refs/heads/{entry.card.branch}")
            if tip and entry.merge.head not in (None, tip):
                await self._fail(entry, "Its branch has changed since the merge was asked for.")
                return True
        return False

    async def _fail(self, entry: QueueEntry, problem: str) -> None:
        def fail(tx: Tx) -> None:
            if stored := batches.current(tx, self.batch):
                stored[0].merge.release(tx, tx.now)
                merges.fail(tx, stored[self.batch.index(entry)].merge, problem)

        await self.journal.write(fail)

    async def _build(self) -> None:
        """One commit for each card, up to the first that conflicts."""
        repository, tip, built = self.repository, self.onto, list[dict[str, Any]]()
        committer = await Committer.unsigned(repository)
        needs_hook = not all(each.merge.skips_hook for each in self.batch)
        hook = await commit_hook(repository, self.onto) if needs_hook else None
        for entry in self.batch:
            merge, lineage = entry.merge, await self._lineage(entry)
            try:
                applied = await (await lineage.change(repository, merge.commit)).apply(tip)
            except GitError:
                if not built:
                    raise
                break  # it fails when it is the first, and so alone
            if applied.conflicts and not built:
                files = listed([*map(as_text, applied.conflicts)])
                await self._send_back(f"It conflicts with {merge.target} in {files}.", "", keeps_place=True)
                return
            if applied.conflicts:
                break
            message = await commits.message_of(self.machine, repository, lineage, merge.message)
            tip = await committer.commit(applied.tree, [tip], message)
            own_hook = hook.model_dump() if hook and not merge.skips_hook else None
            built.append({"candidate": tip, "final_message": message, "hook": own_hook})
        await self.journal.write(lambda tx: batches.propose(tx, self.batch, self.onto, built))

    async def _send_back(self, problem: str, output: str, keeps_place: bool) -> None:
        first = self.batch[0]
        update = await (await self._lineage(first)).rebase(self.repository, first.merge.commit, self.onto)

        def reject(tx: Tx) -> None:
            if stored := batches.current(tx, self.batch):
                merges.dissolve(tx, [each.merge for each in stored])
                merges.reject(tx, stored[0].merge, update, problem, output, keeps_place)

        await self.journal.write(reject)

    async def _resume(self) -> None:
        merge, card = self.batch[0].merge, self.batch[0].card
        review = (await self._lineage(self.batch[0])).review
        change = Change(self.repository, merge.commit, str(card.head))
        changed = [*map(as_text, await change.paths())]
        outside = [*map(as_text, await change.outside(review.conflicts))]
        await self.journal.write(lambda tx: batches.resume(tx, self.batch, change.commit, changed, outside))

    async def _land(self) -> None:
        landings = [each.merge.landing for each in self.batch if each.merge.landing]
        if len(landings) < len(self.batch) or not await self.repository.resolve(landings[-1]["tip"]):
            landings = await self._final_commits()
        landing = asyncio.ensure_future(self._move_branch(landings))
        try:
            await asyncio.shield(landing)
        finally:
            # Neither a shutdown nor a withdrawal may leave the user's files half updated.
            await asyncio.wait([landing])

    async def _final_commits(self) -> list[dict[str, Any]]:
        """The trees that were checked, with the messages as the hook left them, and signed."""
        committer, tip, landings = await Committer.as_configured(self.repository), self.onto, []
        last_tree = await self.repository.tree_of(tip)
        for entry in self.batch:
            merge, card = entry.merge, entry.card
            tree, message = await self.repository.tree_of(str(merge.tested)), str(merge.final_message)
            if is_own := tree != last_tree:  # the base has the change already if a person merged it
                before, last_tree = tip, tree
                tip = await committer.commit(tree, [before], message, commits.author_of(card))
                if card.options.merge_style == "merge":
                    subject = f"Merge card {card.id}: {message.splitlines()[0]}\n\nTilldawn-Card: {card.id}"
                    tip = await committer.commit(tree, [before, tip], subject)
            landings.append({"commit": merge.commit, "tip": tip, "is_own": is_own})
        return landings

    async def _move_branch(self, landings: list[dict[str, Any]]) -> None:
        # A card may have been withdrawn or cancelled since the batch was claimed.
        if not await self.journal.write(lambda tx: batches.begin_landing(tx, self.batch, landings)):
            return
        if (tip := landings[-1]["tip"]) != self.onto:
            await git_merge.advance(self.repository, self.batch[0].merge.target, self.onto, tip)
        for entry, landing in zip(self.batch, landings, strict=True):
            entry.merge.landing = landing
        landed = [each.merge for each in self.batch]
        await self.journal.write(lambda tx: _record_landed(tx, landed[0], landed))


def _record_landed(tx: Tx, claimed: Merge, landed: list[Merge]) -> None:
    for merge in landed:
        assert merge.landing
        merges.landed(tx, merge, merge.landing)
    if stored := claimed.still_held(tx):
        stored.release(tx, tx.now)
