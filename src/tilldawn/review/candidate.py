"""The commit that a card offers for review, and how it differs from the base."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from sqlalchemy import Connection

from tilldawn.board.cards import scores
from tilldawn.board.cards.scores import Scored
from tilldawn.board.records import Card
from tilldawn.board.review.merges import Merge, require_mergeable
from tilldawn.core.errors import Conflict, Invalid, NotFound
from tilldawn.core.fields import Model, Name, Shape
from tilldawn.core.principal import Principal
from tilldawn.git import diff, merge
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal

Take = Literal["best", "latest"]


class MergeRequest(Model):
    """Which commit of a card to merge, and into which branch."""

    take: Take | None = None
    """By default the best commit of a scored card, and otherwise the latest."""
    into: Name | None = None
    """A local branch, in place of the card's base."""
    commit: Annotated[str, Shape(r"^[0-9a-f]{7,64}$", "give 7 or more digits of its hash")] | None = None
    """The commit that was reviewed. The merge is refused if the card offers another by now."""
    accept: bool = False
    """Merge it although it has flags."""


class CardDiff(diff.Changes):
    """What merging a card would change, and which of its commits that is."""

    card: int
    base: str
    since: str
    """The commit that the changes are counted from."""
    commit: str
    taken: Take
    latest: str
    best: Scored | None


@dataclass(frozen=True)
class Candidate:
    """Picks the commit that `diff` shows and `merge` lands."""

    card: Card
    repository: Repository
    latest: str
    best: Scored | None
    taken: Take

    @classmethod
    async def of(
        cls, journal: Journal, git: Git, principal: Principal, card_id: int, take: Take | None
    ) -> Self:
        """Without `take`, a scored card offers its best commit."""

        def read(db: Connection) -> tuple[Card, Scored | None]:
            card = Card.find(db, principal, card_id)
            return card, scores.best(card, (each for each in scores.history(db, card) if each.commit))

        card, best = await journal.read(read)
        if not card.repo:
            where = f" Its files are in {card.worktree}." if card.worktree else ""
            raise Conflict("no_repository", f"Card {card.id} has no repository.{where}")
        if take == "best" and not best:
            raise Conflict("not_scored", f"Card {card.id} has no score, and so no best commit.")
        repository = await Repository.discover(git, Path(card.repo))
        if take is None and best and best.commit and card.pending_merge:
            # It was sent back since, and an older best would be sent back for the same reason.
            take = "best" if await repository.holds(best.commit, card.pending_merge) else "latest"
        taken = take or ("best" if best else "latest")
        return cls(card, repository, await _latest(repository, card), best, taken)

    @property
    def commit(self) -> str:
        return self.best.commit if self.taken == "best" and self.best and self.best.commit else self.latest

    async def diff(self, path: str | None) -> CardDiff:
        since = await self._since()
        changes = await diff.changes(self.repository, since, self.commit, path)
        if path and not changes.files:
            raise NotFound("unchanged_file", f"Card {self.card.id} does not change a file {path!r}.")
        return CardDiff(
            **dict(changes),
            card=self.card.id,
            base=self.card.base or since,
            since=since,
            commit=self.commit,
            taken=self.taken,
            latest=self.latest,
            best=self.best,
        )

    async def as_merge(self, into: str | None) -> Merge:
        card = self.card
        if self.taken == "best" and self.best and self.best.run is None:
            raise Conflict(
                "base_is_best",
                f"No run of card {card.id} scored better than the base ({self.best.value}). "
                "To merge its work all the same, use --latest.",
            )
        target = await merge.local_branch(self.repository, into or card.base or "")
        if into and target is None:
            raise Invalid("unknown_branch", f"There is no local branch {into!r} in {card.repo}.")
        if target is None:
            raise Conflict(
                "no_target",
                f"The base of card {card.id}, {card.base}, is not a local branch. Use --into BRANCH.",
            )
        return Merge(
            card=card.id,
            starts=card.starts,
            repository=str(self.repository.common_dir),
            target=target,
            commit=self.commit,
            taken=self.taken,
            due_at=None,
        )

    async def _since(self) -> str:
        """What a merge would add to the base. Once it is merged, what the card added to its start."""
        card, repository = self.card, self.repository
        assert card.base and card.base_commit
        target = await merge.local_branch(repository, card.base)
        names = (target and f"refs/heads/{target}", target != card.base and card.base)
        tips = [tip for name in names if name and (tip := await repository.resolve(name))]
        for others in filter(None, (tips, [card.pending_merge] if card.pending_merge else [])):
            if (point := await merge.fork_point(repository, self.commit, *others)) and point != self.commit:
                return point
        return card.base_commit


async def card_diff(
    journal: Journal, git: Git, principal: Principal, card_id: int, take: Take | None, path: str | None
) -> CardDiff:
    try:
        return await (await Candidate.of(journal, git, principal, card_id, take)).diff(path)
    except GitError as error:
        raise Conflict("git_failed", f"The changes of card {card_id} cannot be read: {error}") from None


async def prepare_merge(
    journal: Journal, git: Git, principal: Principal, card_id: int, request: MergeRequest
) -> Merge:
    """Resolves a request to the merge that `merges.enqueue` takes."""
    require_mergeable(principal, await journal.read(lambda db: Card.find(db, principal, card_id)))
    try:
        candidate = await Candidate.of(journal, git, principal, card_id, request.take)
        prepared = await candidate.as_merge(request.into)
    except GitError as error:
        raise Conflict("git_failed", f"Card {card_id} cannot be merged: {error}") from None
    if not prepared.commit.startswith(request.commit or ""):
        raise Conflict("changed_meanwhile", f"Card {card_id} now offers {prepared.commit}. Review it again.")
    return prepared


async def _latest(repository: Repository, card: Card) -> str:
    """Commits that a person has added to the branch count too."""
    if (head := await repository.resolve(card.head or card.base_commit or "")) is None:
        raise Conflict("commit_missing", f"The work of card {card.id} is not in {card.repo}.")
    tip = await repository.resolve(f"refs/heads/{card.branch}")
    return tip if tip and (tip == head or await repository.holds(tip, head)) else head
