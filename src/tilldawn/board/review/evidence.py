"""How far the commit that a card offers can be trusted, and what needs a person's consent."""

from collections.abc import Iterator, Sequence
from typing import Literal

from sqlalchemy import Connection

from tilldawn.board.cards import scores
from tilldawn.board.cards.scores import Scored
from tilldawn.board.records import Card
from tilldawn.board.review import findings
from tilldawn.board.review.findings import AgentReview, Findings, Flag
from tilldawn.board.review.records import Review
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model
from tilldawn.journal import Tx
from tilldawn.options.declaration import PROJECT_FILE

Triage = Literal["ready", "look", "unchecked"]
NOT_PUSHED = ("secret", "workflows")
_CHECKS: dict[bool | None, Literal["passed", "failed", "none"]] = {
    True: "passed",
    False: "failed",
    None: "none",
}


class Evidence(Model):
    """What the check, the scans and the reviewer say of one commit."""

    commit: str
    check: Literal["passed", "failed", "none"]
    """`none` also if this commit has not been checked."""
    proved: bool | None
    """Whether the work's tests fail on the base's code. Null if it changes no test, or if that is unknown."""
    review: AgentReview | None
    flags: list[Flag]
    accepted: bool
    """A person has accepted these flags."""
    check_files: list[str]
    """The changed files that define the check."""
    triage: Triage
    concerns: list[str]
    """Why it needs a look."""


def best_offered(db: Connection, card: Card, review: Review) -> Scored | None:
    """The best score since the card was last sent back or edited by hand. It may be the base's."""
    scored = [each for each in scores.history(db, card) if each.commit and each.value is not None]
    current = [each for each in scored if each.run is None or each.run > review.scored_after]
    return (
        scores.best(card, current) if any(each.run for each in current) or not review.scored_after else None
    )


def offered(db: Connection, card: Card, review: Review) -> tuple[str, Scored | None]:
    """The commit that the card offers, or that has landed, and the best score if that decides it."""
    if review.landed:
        return review.landed["commit"], None
    best = best_offered(db, card, review)
    return best.commit if best and best.run and best.commit else str(card.head), best


def of(
    db: Connection, card: Card, review: Review | None = None, commit: str | None = None
) -> Evidence | None:
    """By default, of the commit that the card offers, or that has landed."""
    if not (card.head and card.has_work):
        return None
    review = review or Review.of(db, card)
    commit, best = (commit, None) if commit else offered(db, card, review)
    found = findings.load(db, card, commit)
    if found is None:
        found = findings.of_runs(db, card) if commit == card.head else Findings()
    if found.check_key != findings.check_key(card):
        found = found.model_copy(update={"passed": None})
    # The card may have been given `pr` since its hand-in.
    flags = [
        *found.flags,
        *(f for f in findings.workflow_flags(card, found.examined) if f not in found.flags),
    ]
    if commit != card.head and (latest := findings.load(db, card, card.head)):
        flags += [flag for flag in latest.flags if flag.kind == "uncommitted"]
    concerns = [flag.reason for flag in flags]
    concerns += _concerns(card, review, commit, found)
    concerns += ["No run scored better than the base."] if best and not best.run else []
    return Evidence(
        commit=commit,
        check=_CHECKS[found.passed],
        proved=found.examined.proved if found.examined and found.passed else None,
        review=found.review,
        flags=flags,
        accepted=bool(flags) and not _unaccepted(flags, review),
        check_files=found.examined.check_files if found.examined else [],
        triage="look" if concerns else "ready" if found.passed else "unchecked",
        concerns=concerns,
    )


def _concerns(card: Card, review: Review, commit: str, found: Findings) -> Iterator[str]:
    examined = found.examined
    if found.passed is False:
        yield "Its check fails."
    elif found.is_by_hand:
        yield "Its branch was changed by hand, and this commit has not been checked."
    elif card.options.check and found.passed is None:
        yield "This commit has not had its present check."
    elif found.passed and (examined is None or (examined.check_files and not examined.has_rerun)):
        yield "It is not known whether it passes with the base's tests."
    if examined and PROJECT_FILE in examined.manifests:
        yield f"It changes {PROJECT_FILE}, which sets the checks of later cards."
    if card.options.reviewer and not found.review:
        yield f"Not reviewed: {(found.not_reviewed or 'no reviewer has seen this commit').rstrip('.')}."
    if card.follow_ups_sent > card.follow_ups_answered:
        yield "A follow-up went unanswered."
    if (failure := review.merge_failure) and failure["commit"] == commit and not review.landed:
        yield f"Its last merge failed: {failure['why']}"


def _unaccepted(flags: Sequence[Flag], review: Review) -> list[Flag]:
    return [flag for flag in flags if flag.fingerprint not in review.accepted]


def objection(db: Connection, card: Card, commit: str | None = None, kinds: Sequence[str] = ()) -> str | None:
    """Why the card may not be merged yet. With `kinds`, only those flags count."""
    review = Review.of(db, card)
    flags = _unaccepted(found.flags, review) if (found := of(db, card, review, commit)) else []
    return " ".join(flag.reason for flag in flags if flag.kind in kinds or not kinds) or None


def blocks_push(db: Connection, card: Card) -> str | None:
    """Other flags only keep its pull request a draft."""
    return objection(db, card, card.head, NOT_PUSHED)


def accept(tx: Tx, card: Card, commit: str | None = None, seen: list[str] | None = None) -> None:
    tx.principal.require_owner("accept a card's flags")
    review = Review.of(tx.db, card)
    if flags := _unaccepted(found.flags, review) if (found := of(tx.db, card, review, commit)) else []:
        if seen is not None and (unseen := [flag for flag in flags if flag.fingerprint not in seen]):
            raise Conflict("changed_meanwhile", f"Card {card.id} has another flag. {unseen[0].reason}")
        review.accepted = [*review.accepted, *(flag.fingerprint for flag in flags)]
        review.save(tx.db)
        tx.emit("card.accepted", card.project, card.id, flags=[flag.model_dump() for flag in flags])


def require_accepted(db: Connection, card: Card, commit: str) -> None:
    if why := objection(db, card, commit):
        raise Conflict("flagged", f"Card {card.id} is flagged. {why} To merge it all the same, use --accept.")
