"""The commit that a card offers for review, and its own change."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from sqlalchemy import Connection

from tilldawn.board.cards import scores
from tilldawn.board.cards.scores import Scored
from tilldawn.board.records import Card
from tilldawn.board.review import evidence
from tilldawn.board.review.lineage import Lineage
from tilldawn.core.errors import Conflict, Invalid, NotFound
from tilldawn.core.principal import Principal
from tilldawn.git import diff, merge
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.git.review.change import Change
from tilldawn.git.review.commits import Committer
from tilldawn.journal import Journal

Take = Literal["best", "latest"]
Part = Literal["all", "since_review", "resolution"]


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

    lineage: Lineage
    repository: Repository
    latest: str
    best: Scored | None
    chosen: Scored | None
    """Set if the commit is taken for its score."""

    @classmethod
    async def of(
        cls, journal: Journal, git: Git, principal: Principal, card_id: int, take: Take | None
    ) -> Self:
        """Without `take`, a scored card offers its best commit since it was last sent back."""

        def read(db: Connection) -> tuple[Lineage, Scored | None, Scored | None]:
            lineage = Lineage.of(db, card := Card.find(db, principal, card_id))
            best = scores.best(card, (each for each in scores.history(db, card) if each.commit))
            return lineage, best, evidence.best_offered(db, card, lineage.review)

        lineage, best, offered = await journal.read(read)
        card = lineage.card
        if not card.repo:
            where = f" Its files are in {card.worktree}." if card.worktree else ""
            raise Conflict("no_repository", f"Card {card.id} has no repository.{where}")
        if take == "best" and not best:
            raise Conflict("not_scored", f"Card {card.id} has no score, and so no best commit.")
        repository = await Repository.discover(git, Path(card.repo))
        latest = await _latest(repository, card)
        if landed := lineage.review.landed:
            offered = best if best and best.commit == landed["commit"] else None
        elif offered and offered != best and offered.commit == latest:
            offered = None
        return cls(lineage, repository, latest, best, {"best": best, "latest": None, None: offered}[take])

    @property
    def card(self) -> Card:
        return self.lineage.card

    @property
    def commit(self) -> str:
        return self.chosen.commit if self.chosen and self.chosen.commit else self.latest

    @property
    def taken(self) -> Take:
        return "best" if self.chosen else "latest"

    async def change(self) -> Change:
        return await self.lineage.change(self.repository, self.commit)

    async def target(self, into: str | None = None) -> str:
        card = self.card
        if target := await merge.local_branch(self.repository, into or card.base or ""):
            return target
        if into:
            raise Invalid("unknown_branch", f"There is no local branch {into!r} in {card.repo}.")
        raise Conflict(
            "no_target", f"The base of card {card.id}, {card.base}, is not a local branch. Use --into BRANCH."
        )

    async def diff(self, path: str | None, part: Part) -> CardDiff:
        change = await {
            "all": self._whole,
            "since_review": self._since_review,
            "resolution": self._resolution,
        }[part]()
        changes = await diff.changes(self.repository, change.since, change.commit, path)
        if path and not changes.files:
            raise NotFound("unchanged_file", f"Card {self.card.id} does not change a file {path!r}.")
        facts = {"since": change.since, "commit": change.commit, "latest": self.latest, "best": self.best}
        return CardDiff(
            **dict(changes), **facts, card=self.card.id, base=self.card.base or change.since, taken=self.taken
        )

    async def _whole(self) -> Change:
        if (change := await self.change()).since != change.commit:
            return change
        # A person has merged it, so what it added to its start is shown.
        inputs = self.lineage.inputs().model_copy(update={"branches": []})
        return await Change.own(self.repository, self.commit, inputs)

    async def _since_review(self) -> Change:
        """What the base or a parent has brought meanwhile is left out."""
        repository, reviewed = self.repository, self.lineage.review.reviewed
        if not (reviewed and await repository.resolve(reviewed)):
            return await self._whole()
        old, new = await self.lineage.change(repository, reviewed), await self.change()
        if old.since == new.since:
            return Change(repository, reviewed, self.commit)
        tree = (await old.apply(new.since)).tree
        moved = await (await Committer.unsigned(repository)).commit(tree, [reviewed], "As it was reviewed")
        return Change(repository, moved, self.commit)

    async def _resolution(self) -> Change:
        if (resolution := self.lineage.review.resolution) is None:
            raise NotFound("no_resolution", f"Card {self.card.id} has had no conflict to resolve.")
        return Change(self.repository, resolution["since"], resolution["commit"])


async def _latest(repository: Repository, card: Card) -> str:
    """The branch's tip, whatever a person has done to it; without the branch, the last commit on record."""
    for name in (f"refs/heads/{card.branch}", card.head or card.base_commit or ""):
        if commit := await repository.resolve(name):
            return commit
    hint = f"If the repository has moved, run `tilldawn edit {card.id} --repo PATH`."
    raise Conflict("commit_missing", f"The work of card {card.id} is not in {card.repo}. {hint}")
