"""Moves a card to another base, or to where its repository is now."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tilldawn.board.records import Card
from tilldawn.board.review.lineage import Lineage, Update
from tilldawn.core.errors import Invalid
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.git.review import pins
from tilldawn.journal import Tx


@dataclass(frozen=True)
class Relocation:
    """The new values of a card's fields, and the commit that carries its work over to a new base."""

    fields: dict[str, str | None]
    update: Update | None

    def apply(self, tx: Tx, card: Card) -> None:
        """The caller saves the card."""
        if self.update:
            Lineage.of(tx.db, card).record(tx, self.update)
        vars(card).update(self.fields)


async def prepare(git: Git, lineage: Lineage, repo: str | None, base: str | None) -> Relocation:
    card = lineage.card
    if not card.repo:
        raise Invalid(
            "needs_repository", f"Card {card.id} has no repository, so it can get no other, nor a base."
        )
    repository = await Repository.discover(git, Path(repo or card.repo))
    fields: dict[str, str | None] = {"repo": str(repository.root)}
    if fields["repo"] != card.repo:
        await _bring_branch(repository, card)
        registered = repository.common_dir / "worktrees" / Path(card.git_dir or "").name
        fields["git_dir"] = str(registered) if card.git_dir and registered.is_dir() else card.git_dir
    tip = await repository.resolve(f"refs/heads/{card.branch}") or await repository.resolve(card.head or "")
    if not tip and card.has_work and not card.worktree:
        raise Invalid(
            "commit_missing", f"The work of card {card.id} is not in {repository.root}. Fetch it there."
        )
    fields["head"] = card.head and tip  # without it, the next run commits the files in its folder again
    start = await repository.resolve(str(card.base_commit))
    update = None
    if base or not start:
        found = await (repository.fetched_base if card.options.pr else repository.base)(base or card.base)
        fields |= {"base": found.name, "base_commit": (start := found.commit)}
        try:
            update = await lineage.rebase(repository, tip, start) if tip else None
        except GitError as error:
            raise Invalid("unknown_base", f"Card {card.id} cannot move to {found.name}: {error}") from None
    await pins.pin_base(repository, start)
    return Relocation(fields, update)


async def _bring_branch(repository: Repository, card: Card) -> None:
    """A new clone lacks the card's branch, which the old repository has if it is still there."""
    ref = f"refs/heads/{card.branch}"
    if card.head and not await repository.resolve(ref):
        with suppress(GitError):
            options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--")
            config = await repository.write_config()
            await repository.git.run(
                repository.root, "fetch", *options, str(card.repo), f"{ref}:{ref}", config=config
            )
