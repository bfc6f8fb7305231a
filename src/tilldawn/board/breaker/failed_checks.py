"""What a failed check says about whether another revival can help."""

import re
from pathlib import PurePosixPath

from sqlalchemy import ColumnElement, select

from tilldawn.board.records import Card, Run
from tilldawn.board.states import CLOSED, State
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.db.tables.board import cards
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.check import CheckResult


def remember(card: Card, run: Run, report: Ended) -> None:
    """Notes how the check failed, and whether that is how it failed last time."""
    check = report.last(CheckResult)
    if check.passed is None or run.question or report.outcome is not Outcome.FINISHED:
        return
    cause = key_of(mask(description(card, report))) if check.fingerprint else None
    card.check_repeated = cause is not None and cause == card.check_cause
    card.check_cause = run.cause = cause


def description(card: Card, report: Ended) -> str:
    """The failure as the breaker tells one cause from another. Masking would hide a hash's digits."""
    key = key_of(f"{card.options.check}\n{report.last(CheckResult).fingerprint}")
    return (
        f"the check failed with output {key.translate(str.maketrans('0123456789abcdef', 'ghijklmnopqrstuv'))}"
    )


def is_stuck(tx: Tx, card: Card, run: Run) -> bool:
    """Whether the check has failed in the same way twice on this card, and twice more on others."""
    if not (card.check_repeated and run.passed is False and run.cause):
        return False
    others = select(cards.c.check_repeated).where(*_others(card), cards.c.check_cause == card.check_cause)
    return sum(1 + repeated for repeated in tx.db.scalars(others.limit(2))) >= 2


def should_yield(tx: Tx, card: Card) -> bool:
    """Whether to let a card with the same check go first, which shows whose fault the failure is."""
    same_check = cards.c.stored_options["check"].as_string() == card.options.check
    waiting = select(cards.c.id).where(*_others(card), cards.c.state == State.READY, same_check)
    return card.check_repeated and tx.db.scalar(waiting.limit(1)) is not None


def cannot_run(card: Card, report: Ended) -> bool:
    """Whether the check needs a program that is missing, and that the card is not meant to create."""
    if (program := report.last(CheckResult).missing_program) is None:
        return False
    is_in_folder = "/" in program and not program.startswith("/")
    is_in_task = _mentions(card.prompt, PurePosixPath(program).name)
    if is_in_folder and is_in_task:
        return False
    # The agent is told once if it might supply the program, or repair the script that calls it.
    might_be_fixed = is_in_folder or is_in_task or not _mentions(card.options.check or "", program)
    return card.check_repeated or not might_be_fixed


def _mentions(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None


def _others(card: Card) -> tuple[ColumnElement[bool], ...]:
    return cards.c.project == card.project, cards.c.id != card.id, cards.c.state.not_in(CLOSED)
