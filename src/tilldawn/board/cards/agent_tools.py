"""The tools that a run's agent can call, and its reviewer's `verdict`."""

from sqlalchemy import func, select

from tilldawn.board.cards import editing as card_writes
from tilldawn.board.cards.validation import ValidatedCard, title_of
from tilldawn.board.records import Card, Run
from tilldawn.board.review import merges
from tilldawn.board.review.findings import Verdict
from tilldawn.board.review.own_issues import closing_own_issues
from tilldawn.board.review.records import Review
from tilldawn.core.errors import Conflict, Forbidden
from tilldawn.core.principal import digest
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.journal import events
from tilldawn.journal import Tx
from tilldawn.options.declaration import OPTIONS

MAX_ADDED = 10
"""By one card, over all its runs."""
MAX_ADDED_DEPTH = 2
MAX_NOTES = 200
"""On one card, questions included."""


def finish(tx: Tx, summary: str, no_change: bool, commit_message: str | None = None) -> None:
    card, run = caller(tx)
    review = Review.of(tx.db, card)
    # A resolution lands unseen, so "Resolve conflicts" must not replace the message that was reviewed.
    is_resolving = review.commit_message and review.conflicts and merges.is_queued(tx.db, card)
    if commit_message and card.repo and not is_resolving:
        review.commit_message = closing_own_issues(tx.db, card, commit_message)
        review.save(tx.db)
    if run.declared is None:
        tx.emit("run.declared", card.project, card.id, run=run.id, summary=summary)
    run.declared, run.question, run.no_change = summary, None, no_change
    run.save(tx.db)


def ask(tx: Tx, question: str) -> Card:
    card, run = caller(tx)
    _record_note(tx, card, "run.asked", run=run.id, question=question)
    run.declared, run.question = None, question
    run.save(tx.db)
    return card


def note(tx: Tx, text: str) -> None:
    card, run = caller(tx)
    _record_note(tx, card, "run.noted", run=run.id, text=text)


def add_card(tx: Tx, prompt: str, title: str | None) -> Card:
    """The new card runs as its author's does, after it, and can do nothing that its author cannot."""
    author, run = caller(tx)
    if author.is_planner:
        raise Conflict("planning", "A person has to see the plan first. Give all cards to `propose_plan`.")
    if (tx.db.scalar(select(func.count()).where(cards.c.added_by_card == author.id)) or 0) >= MAX_ADDED:
        raise Conflict("too_many_cards", f"A card can add at most {MAX_ADDED} cards.")
    if _depth(tx, author) >= MAX_ADDED_DEPTH:
        raise Conflict(
            "too_deep", f"Cards that agents add can be at most {MAX_ADDED_DEPTH} generations deep."
        )
    # A call whose answer was lost is sent again.
    card = child_of(author, f"run {run.id} {digest(prompt)[:16]}", title or title_of(prompt), prompt)
    return card_writes.add(tx, ValidatedCard(card, after=[author.id], draft=False))


def child_of(author: Card, key: str, title: str, prompt: str) -> Card:
    return Card(
        project=author.project,
        key=key,
        title=title,
        prompt=prompt,
        stored_options={
            name: value for name, value in author.stored_options.items() if OPTIONS[name].is_inherited
        },
        origin=author.origin,
        author=author.author,
        confined=author.confined,
        priority=author.priority,
        added_by_card=author.id,
        released_from=author.released_from,
        repo=author.repo,
        branch=author.branch and author.branch_prefix,
        default_commands=author.default_commands,
        untrusted_commands=author.untrusted_commands,
        base=author.base,
        base_commit=author.base_commit,
    )


def give_verdict(tx: Tx, verdict: Verdict) -> None:
    card, run = caller(tx, is_reviewer=True)
    if run.verdict is None or run.verdict["approve"] != verdict.approve:
        tx.emit(
            "run.reviewed",
            card.project,
            card.id,
            run=run.id,
            approve=verdict.approve,
            summary=verdict.summary,
        )
    run.verdict = verdict.model_dump()
    run.save(tx.db)


def caller(tx: Tx, is_reviewer: bool = False) -> tuple[Card, Run]:
    run = Run.get(tx.db, tx.principal.run) if tx.principal.run else None
    if run is None or run.ended_at is not None:
        raise Forbidden("run_only", "Only the agent of an open run can do this.")
    if tx.principal.is_reviewer != is_reviewer:
        problem = (
            "Only a card's reviewer can give a verdict."
            if is_reviewer
            else "A reviewer can only call `verdict`."
        )
        raise Forbidden("wrong_role", problem)
    return Card.find(tx.db, tx.principal, run.card), run


def _record_note(tx: Tx, card: Card, kind: str, **data: object) -> None:
    written = select(func.count()).where(
        events.c.card == card.id, events.c.kind.in_(["run.asked", "run.noted"])
    )
    if (tx.db.scalar(written) or 0) >= MAX_NOTES:
        raise Conflict("too_many_notes", f"A card can have at most {MAX_NOTES} notes and questions.")
    tx.emit(kind, card.project, card.id, **data)


def _depth(tx: Tx, card: Card) -> int:
    author = Card.get(tx.db, card.added_by_card) if card.added_by_card else None
    return 1 + _depth(tx, author) if author else 0
