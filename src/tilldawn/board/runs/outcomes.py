"""A run's outcome, and what follows from it for the card."""

import random

from tilldawn.board.breaker import breaker, failed_checks, unknown_errors
from tilldawn.board.records import Card, Run
from tilldawn.board.review import hand_in
from tilldawn.board.runs import planning
from tilldawn.board.scheduling import holds
from tilldawn.board.shifts import shifts
from tilldawn.board.states import CLOSED, State, move
from tilldawn.config import Settings
from tilldawn.core.clock import MINUTE, backoff
from tilldawn.journal import Tx
from tilldawn.protocol.messages import FAILURES, Ended, Outcome
from tilldawn.runner.steps.agent import AgentResult
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.review import ReviewResult
from tilldawn.runner.steps.setup import SetupResult

MAX_IDLE_REVIVALS = 3
MAX_REVIVALS = 10
MAX_LOSSES = 3
MAX_REVIVE_GAP = 30 * MINUTE

_NOTHING_DONE = "The agent stopped without changing anything or calling `finish`."
_NO_CHANGE = (
    "The agent called `finish` but changed nothing. If the task needs no change, call `finish` with "
    "`no_change: true`. If you could not do it, call `ask` and say why."
)
_LACKED_GRANTS = (
    "The setup failed on the agent's code, where it does not get --setup-env or --setup-readable. If you "
    "trust that code, grant them with --env or --readable, and answer this card."
)
_STOPPED_FOR = {
    "server": "stopped with the server",
    "budget": "stopped at the budget",
    "allowance": "used up its share of the budget",
    "upgrade": "stopped for an upgrade",
}
_CLEAN_ENDINGS = (Outcome.FINISHED, Outcome.UNFINISHED)
YIELD_DELAY = 2.0


def conclude(tx: Tx, card: Card, run: Run, report: Ended, settings: Settings) -> None:
    failed_checks.remember(card, run, report)
    outcome, run.error = _classify(tx, card, run, report)
    is_deferred = outcome is Outcome.ERROR and unknown_errors.is_suspect(card, report)
    if is_deferred and unknown_errors.is_shared(tx, run, report):
        outcome = Outcome.DENIED
    elif is_deferred and card.suspect_run and card.state not in CLOSED:
        is_deferred = False  # it has failed twice, and no other card has
        unknown_errors.count(tx, card)
    if is_deferred:
        unknown_errors.defer(card, run)
    run.outcome, run.stop = outcome, run.stop or report.stopped_by
    card.losses = card.losses + 1 if outcome is Outcome.LOST else 0
    card.transients = card.transients + 1 if outcome is Outcome.TRANSIENT else 0
    card.check_only &= run.passed is None
    ended = {"run": run.id, "outcome": outcome, "error": run.error, "failure": False}
    event = tx.emit("run.ended", card.project, card.id, **ended)
    _update_holds(tx, card, run, report, is_deferred)
    gave_up = card.revivals and card.feedback == _NO_CHANGE and run.error in (_NO_CHANGE, _NOTHING_DONE)
    cannot_resolve = _cannot_resolve(card, run, report)
    if outcome in _CLEAN_ENDINGS or (outcome is Outcome.FATAL and report.last(CheckResult).missing_program):
        card.follow_ups_answered, card.summary = (
            run.follow_ups_given,
            run.declared or report.last(AgentResult).summary or card.summary,
        )
        card.feedback = None if run.question else run.error

    if card.state in (*CLOSED, State.TRIPPED):
        return
    has_news = card.follow_ups_sent > card.follow_ups_answered
    if report.stopped_by in ("disk", "memory") and card.state != State.PAUSED:
        _ask_user(tx, card, run.error)
    elif report.last(SetupResult).lacked_grants and card.state != State.PAUSED and run.stop is None:
        _ask_user(tx, card, f"{_LACKED_GRANTS}\n{report.last(SetupResult).failure}")
    elif outcome is Outcome.UNFINISHED and run.stop != "shift" and failed_checks.is_stuck(tx, card, run):
        event["failure"], card.revivals = True, card.revivals + 1
        _fail(tx, card, run, failed_checks.description(card, report))
    elif outcome is Outcome.FINISHED and report.last(ReviewResult).used_allowance and not _has_objection(run):
        card.check_only, run.stop = (
            True,
            "allowance",
        )  # the next run only checks and reviews, with a larger share
        _requeue(tx, card, "its reviewer used up its share of the budget")
    elif gave_up and not has_news:
        _ask_user(tx, card, f"The agent gave up without changing anything: {card.summary}")
    elif cannot_resolve and outcome is Outcome.UNFINISHED and card.state != State.PAUSED and not has_news:
        _ask_user(tx, card, f"{run.error}\nIts command does not resolve them. Edit them in {card.worktree}.")
    elif outcome in _CLEAN_ENDINGS or run.stop == "shift":
        _after_work(tx, card, run, settings)
    elif outcome is Outcome.ERROR and is_deferred:
        _requeue(tx, card, f"retrying after: {run.error}", breaker.retry_delay(1))
    elif outcome in FAILURES or card.losses >= MAX_LOSSES:
        card.losses, event["failure"] = 0, True
        _fail(tx, card, run, report.error or f"{run.agent}: {report.ending or outcome}")
    elif outcome is Outcome.TRANSIENT:
        delay = min(15 * MINUTE, backoff(card.transients, 30, 15 * MINUTE) * random.uniform(1, 1.1))
        _requeue(tx, card, f"retrying after: {run.error}", delay)
    elif outcome is Outcome.STOPPED:
        # Never spin on a run that stops itself before it has done anything.
        stopped_itself = run.stop == "allowance" or (run.stop is None and card.options.keep_going)
        delay = MINUTE if stopped_itself and not (run.working or run.tokens) else 0
        _requeue(tx, card, _STOPPED_FOR.get(run.stop or "", "stopped"), delay)
    else:
        _requeue(tx, card, run.error)


def _cannot_resolve(card: Card, run: Run, report: Ended) -> bool:
    """A plain command has left the same conflicts twice. Each revival would only repeat what else it does."""
    is_plain = not (card.options.agent or card.options.keep_going)
    return bool(is_plain and report.last(CheckResult).unresolved and card.feedback == run.error)


def _has_objection(run: Run) -> bool:
    """An objection stands even if its reviewer was stopped afterwards. An approval does not."""
    return run.verdict is not None and not run.verdict["approve"]


def _update_holds(tx: Tx, card: Card, run: Run, report: Ended, is_deferred: bool) -> None:
    has_worked = run.working or (run.outcome in _CLEAN_ENDINGS and run.agent_started_at)
    if run.outcome in (Outcome.DENIED, Outcome.LIMIT):
        holds.hold(tx, run, report)
        return
    if has_worked or (run.outcome in FAILURES and run.agent_started_at and not is_deferred):
        holds.lift(tx, run)
    if has_worked and report.tool_calls is not None:
        unknown_errors.settle(tx, card, run)


def _fail(tx: Tx, card: Card, run: Run, cause: str) -> None:
    if not breaker.fail(tx, card, run, cause):
        _requeue(tx, card, f"retrying after: {run.error}", breaker.retry_delay(card.streak))


def _ask_user(tx: Tx, card: Card, question: str | None) -> None:
    move(tx, card, State.ASKING, question)
    breaker.withdraw(tx, card)


def _classify(tx: Tx, card: Card, run: Run, report: Ended) -> tuple[Outcome, str | None]:
    used_its_time = report.outcome is Outcome.TIMEOUT and card.options.keep_going and run.changed
    if report.stopped_by in ("disk", "memory"):
        problem = (
            f"The run was stopped because it was about to exhaust the {report.stopped_by} of {run.runner}."
        )
        return (
            Outcome.STOPPED,
            f"{problem} Its work is kept in {card.worktree}. Make room, or say what to avoid.",
        )
    if report.outcome is Outcome.STOPPED:
        return report.outcome, report.error or report.last(CheckResult).failure
    if report.outcome is not Outcome.FINISHED and not used_its_time:
        return report.outcome, report.error or report.ending or report.outcome
    if run.question and not card.options.keep_going:
        return Outcome.UNFINISHED, run.question
    if card.is_planner:
        lacks_plan = planning.lacks_plan(tx.db, card, run)
        return (Outcome.UNFINISHED, planning.NO_PLAN) if lacks_plan else (Outcome.FINISHED, None)
    if failed_checks.cannot_run(card, report):
        hint = (
            f"Correct it with `tilldawn edit {card.id} --check COMMAND`; a reset then reruns only the check."
        )
        return (
            Outcome.FATAL,
            f"The check cannot run: {report.last(CheckResult).missing_program} was not found. {hint}",
        )
    if run.passed is False:
        return Outcome.UNFINISHED, report.error or report.last(CheckResult).failure
    if report.tool_calls is not None and not (card.has_work or run.declared):
        return Outcome.UNFINISHED, _NOTHING_DONE
    if (
        report.tool_calls is not None
        and card.repo
        and not (card.has_work or run.no_change or card.options.keep_going)
    ):
        return Outcome.UNFINISHED, _NO_CHANGE
    return Outcome.FINISHED, None


def _after_work(tx: Tx, card: Card, run: Run, settings: Settings) -> None:
    if card.options.keep_going:
        _keep_going(tx, card, run, settings)
    elif run.outcome == Outcome.FINISHED:
        breaker.succeed(tx, card)
        card.revivals = card.idle_revivals = 0
        if card.follow_ups_sent > card.follow_ups_answered:
            _requeue(tx, card, "a follow-up came during the run")
        elif card.is_planner:
            planning.present(tx, card)
        elif card.repo and card.has_work and (why := hand_in.send_back_for_flags(tx, card)):
            _requeue(tx, card, why)
        elif card.repo and card.has_work:
            hand_in.to_review(tx, card)
        else:
            move(tx, card, State.DONE, "no change" if card.repo or not card.has_work else None)
    elif card.follow_ups_sent > card.follow_ups_answered:
        _requeue(tx, card, "a follow-up came during the run")
    elif run.question:
        _ask_user(tx, card, run.question)
    else:
        _revive(tx, card, run)


def _revive(tx: Tx, card: Card, run: Run) -> None:
    if card.revivals:
        card.idle_revivals = 0 if run.changed else card.idle_revivals + 1
    if card.idle_revivals >= MAX_IDLE_REVIVALS:
        _ask_user(tx, card, f"{card.idle_revivals} revivals in a row changed nothing. {run.error}")
    elif card.revivals >= MAX_REVIVALS:
        _ask_user(tx, card, f"It is not finished after {card.revivals} revivals. {run.error}")
    else:
        card.revivals += 1
        _requeue(
            tx, card, f"revived: {run.error}", YIELD_DELAY if failed_checks.should_yield(tx, card) else 0
        )


def _keep_going(tx: Tx, card: Card, run: Run, settings: Settings) -> None:
    if run.changed and run.outcome in _CLEAN_ENDINGS:
        breaker.succeed(tx, card)
    shift = shifts.current_shift(tx.db)
    if card.state != State.PAUSED and not (shift and shift.is_open(tx.now)):
        run.save(tx.db)
        shifts.finish_keep_going(tx, card)
        return
    card.revivals += 1
    card.idle_revivals = 0 if run.changed else card.idle_revivals + 1
    card.feedback = "\n\n".join(filter(None, (card.feedback, "There is time left. Keep improving the work.")))
    gap = settings.shifts.revive_gap
    if card.idle_revivals:
        gap = backoff(card.idle_revivals + 1, max(gap, 1), max(gap, MAX_REVIVE_GAP))
    why = "revived; the last run changed nothing" if card.idle_revivals else "revived to keep going"
    _requeue(tx, card, why, run.started_at + gap - tx.now)


def _requeue(tx: Tx, card: Card, why: str | None, delay: float = 0) -> None:
    card.not_before = tx.now + delay if delay > 0 else None
    if card.state != State.PAUSED:
        move(tx, card, State.READY, why)
