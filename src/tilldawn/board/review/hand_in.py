"""The end of a card's work: it goes back to its agent once for what was found, or comes to review."""

from sqlalchemy import Connection

from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, findings, merges, pull_requests
from tilldawn.board.review.findings import Flag
from tilldawn.board.review.records import Review
from tilldawn.board.states import State, move
from tilldawn.journal import Tx

MAX_AUTO_MERGES = 3
_TIMES = {"large_files": 1, "tests_changed": 1, "reviewer": 2}
"""How often an agent is sent back for each kind of flag."""
_ADVICE = {
    "large_files": "Delete them, or have git ignore them. If the task needs them, say so in your summary.",
    "tests_changed": "Keep the changes to those files that the task needs, and say why in your summary. "
    "Restore the others, and make the code pass. If you cannot, call `ask`.",
    "reviewer": "Fix what is right in this. Where it is wrong, say why in your summary.",
}


def untold(card: Card, review: Review) -> list[str]:
    """The kinds of flags for which the card would still go back. A plain command cannot be told anything."""
    if not card.options.agent or card.options.keep_going:
        return []
    return [kind for kind, times in _TIMES.items() if review.told.count(kind) < times]


def send_back_for_flags(tx: Tx, card: Card) -> str | None:
    """Gives the card its feedback and returns why it goes back, or None if it does not."""
    review, found = Review.of(tx.db, card), findings.load(tx.db, card, card.head)
    kinds = untold(card, review)
    flags = [flag for flag in (found.flags if found else ()) if flag.kind in kinds]
    if not (flags := [flag for flag in flags if flag.fingerprint not in review.accepted]):
        return None
    review.told = [*review.told, *(flag.kind for flag in flags)]
    review.save(tx.db)
    card.feedback = "\n\n".join(map(_feedback, flags))
    return f"sent back: {flags[0].reason}"


def _feedback(flag: Flag) -> str:
    detail = flag.detail.partition("\nThe agent says: ")[0]
    files = f"The files: {', '.join(flag.files)}" if flag.files and flag.kind != "reviewer" else ""
    return "\n".join(filter(None, (detail, files, _ADVICE[flag.kind])))


def to_review(tx: Tx, card: Card, why: str | None = None) -> None:
    """The caller saves the card."""
    move(tx, card, State.REVIEW, why or evidence.objection(tx.db, card))
    pull_requests.queue_push(tx, card)
    review, found = Review.of(tx.db, card), findings.load(tx.db, card, card.head)
    if review.told:  # if a flag that is gone comes back in a later round, the agent is told again
        review.told = [kind for kind in review.told if found and kind in {flag.kind for flag in found.flags}]
        review.save(tx.db)
    if merges.is_queued(tx.db, card):
        merges.set_status(tx, card, "merge.resumed", "queued to merge, and back from its agent")
    else:
        offer_auto_merge(tx, card)


def offer_auto_merge(tx: Tx, card: Card) -> None:
    if not card.options.auto_merge or card.state != State.REVIEW:
        return
    review = Review.of(tx.db, card)
    found = evidence.of(tx.db, card, review)
    if found is None or found.triage != "ready":
        return
    if why := _why_only_by_hand(tx.db, card, review, found.commit):
        card.why = f"not merged automatically: {why}"
        return
    review.auto_merges, review.auto_merge_due = review.auto_merges + 1, found.commit
    review.save(tx.db)
    tx.emit("merge.due", card.project, card.id, commit=found.commit)


def _why_only_by_hand(db: Connection, card: Card, review: Review, commit: str) -> str | None:
    found = findings.load(db, card, commit)
    if found is None or (examined := found.examined) is None:
        return "its files have not been examined"
    reasons = {
        "it is merged through its pull request": card.options.pr,
        "text from outside started it, or a card that it builds on": _descends_from_stranger(db, card),
        f"it removes tests from {', '.join(examined.removed_tests[:5])}": examined.removed_tests,
        f"it changes {', '.join([*examined.manifests, *examined.workflows][:5])}": examined.manifests
        or examined.workflows,
        f"its merge has failed {MAX_AUTO_MERGES} times": review.auto_merges >= MAX_AUTO_MERGES,
    }
    return next((why for why, applies in reasons.items() if applies), None)


def _descends_from_stranger(db: Connection, card: Card) -> bool:
    """Also through a parent that it no longer waits for, if it has taken in that parent's work."""
    seen, waiting = {card.id}, [card]
    while waiting:
        if (each := waiting.pop()).is_from_stranger:
            return True
        ids = {parent.id for parent in parents_of(db, each)} | {one[0] for one in Review.of(db, each).inputs}
        waiting += filter(None, (Card.get(db, parent) for parent in ids - seen))
        seen |= ids
    return False
