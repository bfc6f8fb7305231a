"""A card's reviewer: what it is asked, and what its ending says about its agent."""

from dataclasses import replace

from tilldawn.board.records import Card, Run
from tilldawn.board.review import hand_in
from tilldawn.board.review.records import Review
from tilldawn.board.runs.prompts import follow_up_texts
from tilldawn.board.scheduling import holds
from tilldawn.board.shifts.budgets import Reservation
from tilldawn.core.principal import digest, run_token
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.protocol.usage import Allowance
from tilldawn.runner.steps.review import ReviewResult, RunReviewer

_ROLE = """You review another agent's work before a person merges it. The work is in this folder.
Judge whether it does the task, and whether a maintainer would accept it.
Look hardest at tests that were weakened, removed or special-cased, and at changes that nobody asked for.
Object only to what you would not merge. You may run anything, but whatever you change is undone.
Call the tool `verdict` once, with a comment on each line that needs one, and then stop."""


def why_none(tx: Tx, card: Card, run: Run) -> str | None:
    """Why this run has no reviewer, although the card names one."""
    if card.options.keep_going:
        return "a card that keeps going has no last run for a reviewer to look at"
    for hold in holds.all_holds(tx.db):
        if hold.covers(str(card.options.reviewer), run.runner, None) and hold.until > run.started_at:
            return f"{hold.subject} is held: {hold.reason}"
    return None


def step(tx: Tx, card: Card, run: Run) -> RunReviewer:
    token, reservation = run_token(run.id), Reservation.get(tx.db, run.id)
    run.reviewer_digest = digest(token)
    run.save(tx.db)
    check = [f"Its check is: {card.options.check}"] if card.options.check else []
    return RunReviewer(
        agent=card.options.reviewer,
        dir=card.subfolder_of("run"),
        prompt="\n\n".join([_ROLE, f"The task was:\n{card.prompt}", *follow_up_texts(tx, card, run), *check]),
        token=token,
        allowance=reservation.allowance if reservation else Allowance(),
        untold=hand_in.untold(card, Review.of(tx.db, card)),
    )


def update_holds(tx: Tx, card: Card, run: Run, report: Ended) -> None:
    """A reviewer's account is the one that its agent also works with."""
    result = report.last(ReviewResult)
    if not (card.options.reviewer and result.outcome):
        return
    as_run = replace(run, agent=card.options.reviewer, model=None, outcome=result.outcome, error=result.error)
    if result.outcome in (Outcome.DENIED, Outcome.LIMIT):
        holds.hold(tx, as_run, report.model_copy(update={"results": [result.agent]}))
    elif result.outcome is Outcome.FINISHED:
        holds.lift(tx, as_run)
