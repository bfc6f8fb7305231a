"""What a person asks of cards in review: their diffs, their conflicts, and their merges."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, StringConstraints
from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.board.review import batches, evidence, merges
from tilldawn.board.review.merges import Merge
from tilldawn.board.review.records import Review
from tilldawn.board.runs.jobs import check_job, folder_job
from tilldawn.board.states import State
from tilldawn.core.errors import Conflict, UserError
from tilldawn.core.fields import Model, Name, Shape, storable
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.review import reviews
from tilldawn.git.process import Git, GitError, as_text
from tilldawn.git.review.commits import Committer
from tilldawn.journal import Journal, Tx
from tilldawn.protocol.jobs import Job, JobKind
from tilldawn.review.candidate import Candidate, CardDiff, Part, Take
from tilldawn.review.inspection import Inspector

MAX_COMPARED = 100
CommitMessage = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000), AfterValidator(storable)
]


class MergeRequest(Model):
    """Which commit of a card to merge, into which branch, and with which message."""

    take: Take | None = None
    """By default the best commit of a scored card, and otherwise the latest."""
    into: Name | None = None
    """A local branch, in place of the card's base."""
    commit: Annotated[str, Shape(r"^[0-9a-f]{7,64}$", "give 7 or more digits of its hash")] | None = None
    """The commit that was reviewed. The merge is refused if the card offers another by now."""
    accept: bool = False
    """Merge it although it has flags."""
    message: CommitMessage | None = None
    """In place of the one that its agent proposed."""
    no_verify: bool = False
    """Do not run the `commit-msg` hook."""


class Collision(Model):
    """Another card in review, and the files in which the two conflict."""

    card: int
    files: list[str]


class CardConflicts(Model):
    """Whether a card merges cleanly now."""

    into: str
    files: list[str]
    """Those that conflict with the branch."""
    cards: list[Collision] | None
    """Null unless asked for."""


@contextmanager
def _git_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise Conflict("git_failed", f"{problem}: {error}") from None


class ReviewDesk:
    """Answers each request from the card's branch and folder as they are now."""

    def __init__(self, journal: Journal, git: Git, inspector: Inspector) -> None:
        self._journal, self._git, self._inspector = journal, git, inspector

    async def candidate(self, principal: Principal, card_id: int, take: Take | None = None) -> Candidate:
        await self._inspector.inspect(principal, card_id)
        return await Candidate.of(self._journal, self._git, principal, card_id, take)

    async def diff(
        self, principal: Principal, card_id: int, take: Take | None, path: str | None, part: Part
    ) -> CardDiff:
        with _git_errors(f"The changes of card {card_id} cannot be read"):
            return await (await self.candidate(principal, card_id, take)).diff(path, part)

    async def prepare(self, principal: Principal, card_id: int, request: MergeRequest) -> Merge:
        """Resolves a request to the merge that `merges.enqueue` takes."""
        merges.require_mergeable(
            principal, await self._journal.read(lambda db: Card.find(db, principal, card_id))
        )
        with _git_errors(f"Card {card_id} cannot be merged"):
            found = await self.candidate(principal, card_id, request.take)
            if found.chosen and found.chosen.run is None:
                raise Conflict(
                    "base_is_best",
                    f"No run of card {card_id} scored better than the base ({found.chosen.value}). "
                    "To merge its work all the same, use --latest.",
                )
            target = await found.target(request.into)
        if not found.commit.startswith(request.commit or ""):
            raise Conflict("changed_meanwhile", f"Card {card_id} now offers {found.commit}. Review it again.")
        return Merge(
            card=card_id,
            starts=found.card.starts,
            repository=str(found.repository.common_dir),
            target=target,
            commit=found.commit,
            taken=found.taken,
            head=found.latest,
            message=request.message,
            skips_hook=request.no_verify,
            due_at=None,
        )

    async def merge_ready(
        self, principal: Principal, project: str | None
    ) -> tuple[list[int], dict[int, str]]:
        """Queues the cards that are ready to merge. Returns them, and why others of that group were left."""
        principal.require_owner("merge")
        prepared, left = [], {}

        def ready(db: Connection) -> list[Card]:
            return [card for card in _in_review(db, principal, project) if _is_ready(db, card)]

        for card in await self._journal.read(ready):
            if card.options.pr:
                left[card.id] = f"Card {card.id} is merged through its pull request."
                continue
            try:
                prepared.append(await self.prepare(principal, card.id, MergeRequest()))
            except UserError as error:
                left[card.id] = error.detail

        def enqueue(tx: Tx) -> list[int]:
            waiting = [(merge, Card.find(tx.db, principal, merge.card)) for merge in prepared]
            ahead, queued = {merge.card for merge in merges.queued(tx.db)}, list[int]()
            while free := [each for each in waiting if not batches.unmerged_parent(tx.db, each[1], ahead)]:
                for merge, card in free:
                    if merge.is_current_for(card) and _is_ready(tx.db, card, merge.commit):
                        queued.append(
                            card.id if merges.is_queued(tx.db, card) else merges.enqueue(tx, merge).id
                        )
                    else:
                        left[card.id] = f"Card {card.id} has changed, and needs a look."
                ahead.update(queued)
                waiting = [each for each in waiting if each[1].id not in left and each[1].id not in queued]
            for _, card in waiting:
                if parent := batches.unmerged_parent(tx.db, card, ahead):
                    left[card.id] = f"Card {card.id} builds on card {parent.id}, which is not ready to merge."
            return queued

        return await self._journal.write(enqueue, principal), left

    async def merge_automatically(self) -> None:
        """One pass of the loop that queues `auto_merge` cards."""
        query = select(reviews).where(reviews.c.auto_merge_due.is_not(None)).order_by(reviews.c.card)
        for due in await self._journal.read(lambda db: Review.fetch(db, query)):
            merge, problem = None, None
            try:
                merge = await self.prepare(SYSTEM, due.card, MergeRequest(commit=due.auto_merge_due))
            except UserError as error:
                problem = error.detail
            await self._journal.write(partial(_queue_due, due, merge, problem))

    async def job_to_try(self, principal: Principal, card_id: int, work: Path) -> Job:
        """In the card's own folder if that is here, idle and at the offered commit; else in a copy."""
        principal.require_owner("try a card")
        with _git_errors(f"Card {card_id} cannot be tried"):
            found = await self.candidate(principal, card_id)
        card, settings = found.card, self._journal.settings
        if not card.head:
            raise Conflict("no_work", f"Card {card.id} has not committed any work yet.")
        is_here = card.worktree == str(work / card.folder) and (work / card.folder).is_dir()
        is_idle = not card.run and card.state != State.READY

        def build(db: Connection) -> Job:
            job = check_job(db, card, JobKind.TRY, 2**48 + secrets.randbits(32), found.commit, settings)
            if is_here and is_idle and found.commit == found.latest:
                return job.model_copy(
                    update={"workspace": folder_job(db, card, JobKind.TRY, None, settings).workspace}
                )
            return job

        return await self._journal.read(build)

    async def conflicts(self, principal: Principal, card_id: int, with_cards: bool) -> CardConflicts:
        with _git_errors(f"The conflicts of card {card_id} cannot be worked out"):
            found = await self.candidate(principal, card_id)
            repository, target = found.repository, await found.target()
            onto = str(await repository.resolve(f"refs/heads/{target}"))
            # A card lands after its parents, so their work counts as being there.
            whole = await found.lineage.change(repository, found.commit, with_open_parents=False)
            applied = await whole.apply(onto)
            collisions = await self._collisions(principal, found, applied.tree, onto) if with_cards else None
        return CardConflicts(into=target, files=[*map(as_text, applied.conflicts)], cards=collisions)

    async def _collisions(
        self, principal: Principal, found: Candidate, tree: str, onto: str
    ) -> list[Collision]:
        """Only cards that share a file can collide, so only those are merged on trial."""
        repository, card, collisions = found.repository, found.card, []
        files = set(await (await found.change()).paths())
        merged = await (await Committer.unsigned(repository)).commit(
            tree, [onto, found.commit], "Trial merge"
        )
        others = await self._journal.read(lambda db: _in_review(db, principal, None))
        others = [
            each for each in others if (each.repo, each.base) == (card.repo, card.base) and each.id != card.id
        ]
        for other in others[:MAX_COMPARED]:
            with suppress(UserError):  # its own work is missing
                theirs = await Candidate.of(self._journal, self._git, principal, other.id, None)
                if await repository.holds(found.commit, theirs.commit):
                    continue  # this card builds on it
                if files & set(await (change := await theirs.change()).paths()):
                    both = files & set((await change.apply(merged)).conflicts)
                    alone = (await change.apply(onto)).conflicts if both else []
                    if both := both.difference(alone):
                        collisions.append(Collision(card=other.id, files=sorted(map(as_text, both))))
        return collisions


def _in_review(db: Connection, principal: Principal, project: str | None) -> list[Card]:
    query = select(cards).where(cards.c.state == State.REVIEW, principal.filter(cards.c.project))
    return Card.fetch(
        db, (query.where(cards.c.project == project) if project else query).order_by(cards.c.id)
    )


def _is_ready(db: Connection, card: Card, commit: str | None = None) -> bool:
    found = evidence.of(db, card) if card.state == State.REVIEW else None
    return bool(found and found.triage == "ready" and commit in (None, found.commit))


def _queue_due(due: Review, merge: Merge | None, problem: str | None, tx: Tx) -> None:
    card = Card.find(tx.db, tx.principal, due.card)
    if (review := Review.of(tx.db, card)).auto_merge_due != due.auto_merge_due:
        return
    review.auto_merge_due = None
    review.save(tx.db)
    if card.options.pr or not (card.options.auto_merge and _is_ready(tx.db, card, due.auto_merge_due)):
        return
    if merge and merge.is_current_for(card) and not merges.is_queued(tx.db, card):
        merges.enqueue(tx, merge, is_automatic=True)
    elif problem:
        merges.set_status(tx, card, "merge.failed", f"not merged automatically: {problem}")
