"""Lets go of what tilldawn keeps in a repository: the refs of closed cards, and unused merge worktrees."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, and_, select

from tilldawn.board.records import Card
from tilldawn.board.review import batches
from tilldawn.board.states import CLOSED
from tilldawn.core.errors import Invalid
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.review import reviews
from tilldawn.git.process import Git, GitError
from tilldawn.git.repository import Repository
from tilldawn.git.review import pins
from tilldawn.journal import Journal
from tilldawn.runner.machine import Machine
from tilldawn.runner.workspace import merge_folders

_GONE = (Invalid, GitError, OSError)


async def drop_redundant_refs(git: Git, card: Card, keep_saved: bool) -> bool:
    """Deletes the card's refs that hold only what its branch has. Returns whether its saved one went."""
    with suppress(*_GONE):
        repository = await Repository.discover(git, Path(str(card.repo)))
        held = (await pins.by_folder(repository, f"--merged=refs/heads/{card.branch}"))[card.folder]
        saved = [ref for ref in held if ref.startswith("refs/tilldawn/saved/")]
        await repository.delete_refs(ref for ref in held if not (keep_saved and ref in saved))
        return bool(saved) and not keep_saved
    return False


async def expire_refs(journal: Journal, git: Git) -> None:
    now = journal.clock.now()
    # A folder can also go with its runner, while its card is still open.
    is_due = and_(
        reviews.c.refs_expire_at <= now,
        cards.c.state.in_(sorted(CLOSED)),
        cards.c.worktree.is_(None),
        cards.c.moved_at <= now - journal.settings.review.keep_refs,
    )

    def read(db: Connection) -> tuple[list[Card], list[tuple[Any, ...]]]:
        expired = Card.fetch(db, select(cards).join(reviews, reviews.c.card == cards.c.id).where(is_due))
        bases = select(
            cards.c.repo, cards.c.base_commit, cards.c.state.in_(sorted(CLOSED)) & cards.c.worktree.is_(None)
        )
        return expired, [tuple(row) for row in db.execute(bases.where(cards.c.repo.is_not(None)).distinct())]

    expired, bases = await journal.read(read)
    needed, used = set[str](), defaultdict(set)
    for repo, commit, is_over in bases:
        needed |= set() if is_over else {commit}
        used[repo].add(commit)
    for repo, commits in used.items():
        with suppress(*_GONE):
            repository = await Repository.discover(git, Path(repo))
            # Only those of this board's cards: another board may use the repository too.
            await pins.unpin_bases(repository, commits - needed)
            if own := [card.folder for card in expired if card.repo == repo]:
                refs = await pins.by_folder(repository)
                await repository.delete_refs(ref for folder in own for ref in refs[folder])
    if expired:
        done = reviews.update().where(reviews.c.card.in_([card.id for card in expired]))
        await journal.write(lambda tx: tx.db.execute(done.values(refs_expire_at=None)))


async def remove_merge_worktrees(journal: Journal, machine: Machine, unused_for: float) -> None:
    """Those on this machine. A remote runner removes its own."""
    since = journal.clock.now() - unused_for
    await merge_folders.remove_unused(machine, since, lambda: journal.read(batches.has_work))
