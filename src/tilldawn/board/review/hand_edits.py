"""Keeps the evidence true when a person changes a card's branch or folder during its review."""

from dataclasses import dataclass

from tilldawn.board.records import Card
from tilldawn.board.review import evidence, findings
from tilldawn.board.review.findings import Findings, Flag
from tilldawn.board.review.records import Review
from tilldawn.board.states import State
from tilldawn.journal import Tx

_UNCOMMITTED = "The card's folder has changes that are not committed, and would not be merged."


@dataclass(frozen=True)
class HandEdits:
    """A card's branch and folder as they were found."""

    tip: str
    changed: list[str]
    """The files of its own change, if `tip` is new."""
    uncommitted: list[str] | None
    """None if there is nothing uncommitted. A runner on another machine does not name the files."""
    large_files_gone: bool = False
    """The files that were left uncommitted for their size or number have been deleted."""


def are_new(seen: Card, known: Findings | None, edits: HandEdits) -> bool:
    flagged = next((flag for flag in (known.flags if known else ()) if flag.kind == "uncommitted"), None)
    return edits.tip != seen.head or flagged != _flag(edits) or edits.large_files_gone


def record(tx: Tx, seen: Card, edits: HandEdits) -> None:
    card = Card.find(tx.db, tx.principal, seen.id)
    if (card.state, card.starts, card.head, card.repo) != (State.REVIEW, seen.starts, seen.head, seen.repo):
        return
    objection = evidence.objection(tx.db, card)
    known = findings.load(tx.db, card, card.head) or findings.of_runs(tx.db, card)
    if edits.tip != card.head:
        # A flag stands for as long as one of its files is still part of the change.
        standing = [flag for flag in known.flags if not flag.files or set(flag.files) & set(edits.changed)]
        known = findings.load(tx.db, card, edits.tip) or Findings(flags=standing, is_by_hand=True)
        card.head, review = edits.tip, Review.of(tx.db, card)
        review.outdate_scores(tx.db, card)
        review.save(tx.db)
        tx.emit("card.amended", card.project, card.id, commit=edits.tip)
    outdated = ("uncommitted", "large_files") if edits.large_files_gone else ("uncommitted",)
    flags = [*(flag for flag in known.flags if flag.kind not in outdated), *filter(None, [_flag(edits)])]
    findings.store(tx, card, edits.tip, known.model_copy(update={"flags": flags}))
    if card.why == objection:
        card.why = evidence.objection(tx.db, card)
    card.save(tx.db)


def _flag(edits: HandEdits) -> Flag | None:
    return None if edits.uncommitted is None else Flag.of("uncommitted", _UNCOMMITTED, edits.uncommitted)
