"""The clean commit that stands for a card's work: its message, its author, and its form in a pull request."""

import textwrap

from tilldawn.board.cards.validation import title_of
from tilldawn.board.records import Card
from tilldawn.board.review.lineage import Lineage, Update
from tilldawn.board.review.own_issues import published_title
from tilldawn.core.principal import OWNER, SYSTEM
from tilldawn.git.repository import Repository
from tilldawn.git.review.change import Change
from tilldawn.git.review.commits import Committer
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps.scan_secrets import secrets_in

MAX_SUBJECT = 72
MAX_BODY = 1000


async def message_of(
    machine: Machine, repository: Repository, lineage: Lineage, given: str | None = None
) -> str:
    """The user's message, or else the agent's, or else one made of the card's title."""
    card, proposed = lineage.card, lineage.review.commit_message
    if given:
        return given.strip()
    if not proposed or secrets_in(proposed, await machine.never_published(repository)):
        proposed = published_title(card, _from_title(card))
    return f"{proposed.strip()}\n\nTilldawn-Card: {card.id}"


def _from_title(card: Card) -> str:
    if not card.title.endswith("…") or card.title != title_of(card.prompt, len(card.title)):
        return card.title
    # The title is the start of a long prompt. Its first sentence or clause makes a better subject.
    first = " ".join(card.prompt.strip().partition("\n\n")[0][:MAX_BODY].split())
    ends = [at for mark in (". ", ": ", "; ", ", ") if 15 <= (at := first.find(mark)) <= MAX_SUBJECT]
    subject = first[: ends[0]] if ends else textwrap.wrap(first, MAX_SUBJECT)[0]
    return f"{subject}\n\n{textwrap.fill(first, MAX_SUBJECT)}"


def author_of(card: Card) -> str | None:
    """Whoever added the card. None stands for the repository's own identity."""
    is_token = card.created_by not in (OWNER.actor, SYSTEM.actor) and not (card.origin or card.added_by_card)
    return card.author or (f"{card.created_by.replace('<', '')} <>" if is_token else None)


def _published_ref(card: Card) -> str:
    return f"refs/tilldawn/published/{card.folder}"


async def for_pull_request(
    machine: Machine, repository: Repository, lineage: Lineage, commit: str, theirs: str | None
) -> str:
    """One commit with the files of `commit`, on top of those made for earlier hand-ins.

    `theirs` is the tip of the remote's branch. Asking again for the same files gives the same commit.
    """
    card, tree = lineage.card, await repository.tree_of(commit)
    previous = await repository.resolve(_published_ref(card))
    is_taken_in = theirs and await repository.holds(commit, theirs)
    if theirs and is_taken_in and not (previous and await repository.holds(previous, theirs)):
        previous = theirs
    committer = await Committer.as_configured(repository)
    base = (await Change.beyond(repository, commit, [str(card.base_commit), str(card.base)])).since
    if previous is None:
        parents = [await _on_parents(committer, lineage, commit, base)]
    else:
        # A newer base makes it a merge commit, or the pull request would show the base's changes as its own.
        parents = [previous] if await repository.holds(previous, base) else [previous, base]
    if previous is None or parents != [previous] or await repository.tree_of(previous) != tree:
        previous = await committer.commit(
            tree, parents, await message_of(machine, repository, lineage), author_of(card)
        )
    await repository.set_refs({_published_ref(card): previous})
    return previous


async def _on_parents(committer: Committer, lineage: Lineage, commit: str, base: str) -> str:
    """The commit that a card's first one stands on: its base, with its parents' work if it has any."""
    repository, card = committer.repository, lineage.card
    tree = await repository.tree_of((await lineage.change(repository, commit)).since)
    if tree == await repository.tree_of(base):
        return base
    for parent in lineage.parents:
        published = await repository.resolve(_published_ref(parent))
        if published and await repository.tree_of(published) == tree:
            return published
    titles = "".join(f"\n- {published_title(parent)}" for parent in lineage.parents)
    return await committer.commit(tree, [base], f"Add the work that card {card.id} builds on\n{titles}")


async def take_in(repository: Repository, lineage: Lineage, commit: str, theirs: str) -> Update | None:
    """Adds to `commit` what somebody else has pushed to the card's pull request."""
    pushed = await Change.beyond(repository, theirs, [_published_ref(lineage.card), commit])
    return None if pushed.since == theirs else await lineage.take_in(pushed, commit)
