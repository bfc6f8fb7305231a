"""Tells a card's own work from its base's and its parents'."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review.records import Review
from tilldawn.board.states import CLOSED
from tilldawn.git import merge
from tilldawn.git.process import as_text
from tilldawn.git.repository import Repository
from tilldawn.git.review.change import Change
from tilldawn.git.review.commits import Committer
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import Inputs, ParentWork

MAX_INPUTS = 200


@dataclass(frozen=True)
class Update:
    """A commit on top of a card's work, which its next run starts from."""

    commit: str
    conflicts: list[str]
    onto: str | None = None
    """The card's new base commit, if it has one."""


@dataclass(frozen=True)
class Lineage:
    """A card, with all that its branch was built on."""

    card: Card
    review: Review
    parents: list[Card]
    """Those in its repository."""

    @classmethod
    def of(cls, db: Connection, card: Card, parents: list[Card] | None = None) -> Self:
        parents = parents_of(db, card) if parents is None else parents
        return cls(
            card, Review.of(db, card), [each for each in parents if each.head and each.repo == card.repo]
        )

    def inputs(self, *, with_open_parents: bool = True) -> Inputs:
        card, review = self.card, self.review
        heads = [
            (each.id, each.head) for each in self.parents if not (review.rebased and each.state in CLOSED)
        ]
        skipped = set() if with_open_parents else self._open_parents
        commits = [commit for parent, commit in (*review.inputs, *heads) if parent not in skipped]
        return Inputs(
            branches=[str(card.base)],
            commits=list(dict.fromkeys([card.base_commit, *commits])),
            rebased=review.rebased,
            earlier=review.earlier_inputs,
        )

    def parent_work(self, db: Connection) -> list[ParentWork]:
        """What the card's next run takes in from each parent."""
        found, taken = [], {commit for _, commit in self.review.inputs}
        for parent in self.parents:
            if parent.state in CLOSED and self.review.rebased:
                continue  # its work is in the newer base, or is not wanted
            if (landed := Review.of(db, parent).landed) is None:
                found.append(
                    ParentWork(card=parent.id, commit=str(parent.head), ref=f"refs/heads/{parent.branch}")
                )
            elif not self.card.head or landed["tip"] in taken:
                found.append(ParentWork(card=parent.id, commit=landed["tip"]))
            else:
                # It has the parent's own commits, with which their squashed form would conflict.
                found.append(ParentWork(card=parent.id, commit=landed["commit"]))
        return found

    async def change(self, repository: Repository, commit: str, *, with_open_parents: bool = True) -> Change:
        inputs = self.inputs(with_open_parents=with_open_parents)
        target = await merge.local_branch(repository, str(self.card.base))
        branches = [*inputs.branches, f"refs/heads/{target}"] if target else inputs.branches
        return await Change.own(repository, commit, inputs.model_copy(update={"branches": branches}))

    async def rebase(self, repository: Repository, commit: str, onto: str) -> Update:
        """Carries the work over to `onto`, as a merge commit. What `onto` has dropped does not come along."""
        change = await self.change(repository, commit, with_open_parents=False)
        if change.since == onto:
            return Update(commit, [], onto)
        return await self._update(change, onto, f"Move to the base at {onto[:12]}", onto)

    async def take_in(self, theirs: Change, commit: str) -> Update:
        """Adds what somebody else has pushed to the card's pull request."""
        own = Change(theirs.repository, theirs.since, commit)
        return await self._update(
            own, theirs.commit, f"Merge {theirs.commit[:12]} from the pull request", None
        )

    async def _update(self, own: Change, other: str, message: str, onto: str | None) -> Update:
        repository = own.repository
        applied = await own.apply(other, ours="the base" if onto else "the pull request")
        commit = await (await Committer.unsigned(repository)).commit(
            applied.tree, [own.commit, other], message
        )
        await repository.set_refs({f"refs/tilldawn/pending/{self.card.folder}": commit})
        return Update(commit, [*map(as_text, applied.conflicts)], onto)

    @property
    def _open_parents(self) -> set[int]:
        return {each.id for each in self.parents if each.state not in CLOSED}

    def record(self, tx: Tx, update: Update) -> None:
        """The caller saves the card."""
        card, review = self.card, self.review
        if update.onto:
            earlier = [*review.earlier_inputs, *self.inputs().commits]
            review.earlier_inputs = list(dict.fromkeys(earlier))[-MAX_INPUTS:]
            review.inputs = [each for each in review.inputs if each[0] in self._open_parents]
            review.rebased, card.base_commit = update.commit, update.onto
        card.pending_merge, review.conflicts = update.commit, update.conflicts
        review.outdate_scores(tx.db, card)
        review.save(tx.db)


def record_parents(tx: Tx, card: Card, commits: dict[int, str]) -> None:
    review = Review.of(tx.db, card)
    if new := [
        [parent, commit] for parent, commit in commits.items() if [parent, commit] not in review.inputs
    ]:
        review.inputs = [*review.inputs, *new][-MAX_INPUTS:]
        review.save(tx.db)
