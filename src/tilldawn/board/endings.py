"""A run's outcome, and what follows from it for the card."""

import random

from tilldawn.board import breaker, holds, pull_requests, shifts
from tilldawn.board.records import Card, Run
from tilldawn.board.states import CLOSED, State, move
from tilldawn.clock import MINUTE, backoff
from tilldawn.config import Settings
from tilldawn.journal import Tx
from tilldawn.messages import FAILURES, Ended, Outcome

MOST_IDLE_REVIVALS = 3
MOST_REVIVALS = 10
MOST_LOSSES = 3
LONGEST_REVIVE_GAP = 30 * MINUTE

_NOTHING_DONE = "The agent stopped without changing anything or calling `finish`."
_STOPPED_FOR = {"server": "stopped with the server", "budget": "stopped at the budget", "person": "stopped"}
_WELL = (Outcome.FINISHED, Outcome.UNFINISHED)


def conclude(tx: Tx, card: Card, run: Run, report: Ended, settings: Settings) -> None:
    outcome, run.error = _judge(card, run, report)
    run.outcome = outcome
    card.losses = card.losses + 1 if outcome is Outcome.LOST else 0
    card.transients = card.transients + 1 if outcome is Outcome.TRANSIENT else 0
    ended = {"run": run.id, "outcome": outcome, "error": run.error, "failure": False}
    event = tx.emit("run.ended", card.project, card.id, **ended)

    if outcome in (Outcome.DENIED, Outcome.LIMIT):
        holds.hold(tx, run, report.resets_at)
    elif run.working or outcome in _WELL or (outcome in FAILURES and run.agent_started_at):
        holds.lift(tx, run)
    if outcome in _WELL:
        card.heard, card.summary = run.said, run.declared or report.summary or card.summary
        card.feedback = None if run.question else run.error
    if card.state in CLOSED:
        return

    if outcome in _WELL or run.stop == "shift":
        _after_work(tx, card, run, settings)
        if card.state == State.ASKING:
            breaker.withdraw(tx, card)
    elif outcome in FAILURES or card.losses >= MOST_LOSSES:
        card.losses, event["failure"] = 0, True
        if not breaker.fail(tx, card, run, report.error or f"{card.agent}: {report.ending or outcome}"):
            _again(tx, card, f"retrying after: {run.error}", breaker.retry_delay(card.streak))
    elif outcome is Outcome.TRANSIENT:
        delay = min(15 * MINUTE, backoff(card.transients, 30, 15 * MINUTE) * random.uniform(1, 1.1))
        _again(tx, card, f"retrying after: {run.error}", delay)
    elif outcome is Outcome.STOPPED:
        # With no stop of ours, the run stopped itself at the budget or the deadline; never spin on that.
        _again(tx, card, _STOPPED_FOR[run.stop or "budget"], 0 if run.stop or run.working else MINUTE)
    else:
        _again(tx, card, run.error)


def _judge(card: Card, run: Run, report: Ended) -> tuple[Outcome, str | None]:
    used_its_time = report.outcome is Outcome.TIMEOUT and card.keeps_going and report.changed
    if report.outcome is Outcome.STOPPED:
        return report.outcome, report.error
    if report.outcome is not Outcome.FINISHED and not used_its_time:
        return report.outcome, report.error or report.ending or report.outcome
    if run.question and not card.keeps_going:
        return Outcome.UNFINISHED, run.question
    if report.passed is False:
        return Outcome.UNFINISHED, report.error
    if report.tool_calls is not None and not (card.has_work or run.declared):
        return Outcome.UNFINISHED, _NOTHING_DONE
    return Outcome.FINISHED, None


def _after_work(tx: Tx, card: Card, run: Run, settings: Settings) -> None:
    if card.keeps_going:
        _keep_going(tx, card, run, settings)
    elif run.outcome == Outcome.FINISHED:
        breaker.succeed(tx, card)
        card.revivals = card.idle_revivals = 0
        if card.said > card.heard:
            _again(tx, card, "a follow-up came during the run")
        elif card.repo and card.has_work:
            move(tx, card, State.REVIEW)
            pull_requests.want(tx, card)
        else:
            move(tx, card, State.DONE, "no change" if card.repo or not card.has_work else None)
    elif card.said > card.heard:
        _again(tx, card, "a follow-up came during the run")
    elif run.question:
        move(tx, card, State.ASKING, run.question)
    else:
        _revive(tx, card, run)


def _revive(tx: Tx, card: Card, run: Run) -> None:
    if card.revivals:
        card.idle_revivals = 0 if run.changed else card.idle_revivals + 1
    if card.idle_revivals >= MOST_IDLE_REVIVALS:
        move(tx, card, State.ASKING, f"{card.idle_revivals} revivals in a row changed nothing. {run.error}")
    elif card.revivals >= MOST_REVIVALS:
        move(tx, card, State.ASKING, f"It is not finished after {card.revivals} revivals. {run.error}")
    else:
        card.revivals += 1
        _again(tx, card, f"revived: {run.error}")


def _keep_going(tx: Tx, card: Card, run: Run, settings: Settings) -> None:
    if run.changed and run.outcome in _WELL:
        breaker.succeed(tx, card)
    shift = shifts.current_shift(tx.db)
    if card.state != State.PAUSED and not (shift and shift.is_open(tx.now)):
        run.save(tx.db)
        shifts.hand_in(tx, card)
        return
    card.revivals += 1
    card.idle_revivals = 0 if run.changed else card.idle_revivals + 1
    card.feedback = "\n\n".join(filter(None, (card.feedback, "There is time left. Keep improving the work.")))
    gap = settings.shifts.revive_gap
    if card.idle_revivals:
        gap = backoff(card.idle_revivals + 1, max(gap, 1), max(gap, LONGEST_REVIVE_GAP))
    why = "revived; the last run changed nothing" if card.idle_revivals else "revived to keep going"
    _again(tx, card, why, run.started_at + gap - tx.now)


def _again(tx: Tx, card: Card, why: str | None, delay: float = 0) -> None:
    card.not_before = tx.now + delay if delay > 0 else None
    if card.state != State.PAUSED:
        move(tx, card, State.READY, why)
