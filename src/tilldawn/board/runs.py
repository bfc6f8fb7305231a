"""Takes in what runners report. A report on a run that is closed, or another runner's, changes nothing."""

from sqlalchemy import select

from tilldawn.board import breaker, budgets, holds, presence, scores, spending, unknown_errors
from tilldawn.board.briefing import order_for
from tilldawn.board.endings import conclude
from tilldawn.board.records import COMMAND, CONFINED_COMMAND, Card, Run
from tilldawn.board.states import State, move
from tilldawn.clock import MINUTE
from tilldawn.config import Settings
from tilldawn.db.tables.board import runs
from tilldawn.journal import Tx
from tilldawn.messages import Ended, Hello, Order, Outcome, Progress, Receipt, Report

COMMAND_PROVES_ITSELF = 2 * MINUTE


def greet(tx: Tx, name: str, hello: Hello, settings: Settings) -> list[Order | Receipt]:
    """Squares the runs that a runner holds with those that are open."""
    presence.arrive(tx, name, hello.capacity)
    its_own = open_runs(tx, name)
    replies: list[Order | Receipt] = [
        Receipt(run=run) for run in set(hello.runs) - {run.id for run in its_own}
    ]
    for run in its_own:
        if run.id in hello.runs:
            continue
        if run.seconds or run.stop:
            budgets.unreserve(tx, run)
            abandon(tx, run, "its runner no longer knew of it", settings)
        else:
            # The order never arrived, so nothing has started.
            replies.append(order_for(tx, Card.find(tx.db, tx.scope, run.card), run, settings))
    return replies


def progress(tx: Tx, runner: str, report: Progress, settings: Settings) -> None:
    if (run := _open_run(tx, runner, report)) is None:
        return
    card = Card.find(tx.db, tx.scope, run.card)
    was_working, place = run.working, (card.runner, card.worktree)
    spent = _take_in(tx, card, run, report)
    if card.worktree and place != (card.runner, card.worktree):
        tx.emit("card.prepared", card.project, card.id, worktree=card.worktree)
    if run.working and not was_working:
        holds.lift(tx, run)
        unknown_errors.settle(tx, card, run)
        if card.state == State.STARTING:
            move(tx, card, State.RUNNING)
    breaker.outlive(tx, card, run.seconds)
    run.save(tx.db)
    card.save(tx.db)
    if spent:
        budgets.enforce(tx, settings)


def end(tx: Tx, runner: str, report: Ended, settings: Settings) -> None:
    if (run := Run.get(tx.db, report.run)) is None or run.runner != runner:
        return
    if run.agent not in (COMMAND, CONFINED_COMMAND):
        budgets.unreserve(tx, run)
    if run.ended_at is None:
        _close(tx, run, report, settings)
    elif (report.usage.tokens or 0) > (run.tokens or 0):
        # It was given up as lost, but the money is gone all the same.
        spending.record(tx, Card.find(tx.db, tx.scope, run.card), run, report.usage)
        run.save(tx.db)
        budgets.enforce(tx, settings)


def _close(tx: Tx, run: Run, report: Ended, settings: Settings) -> None:
    card = Card.find(tx.db, tx.scope, run.card)
    spent = _take_in(tx, card, run, report)
    # A runner's clock may differ from ours.
    run.ended_at = min(max(report.at, run.started_at), max(tx.now, run.started_at))
    run.exit_code, run.changed, run.passed, run.head = (
        report.exit_code,
        report.changed,
        report.passed,
        report.head,
    )
    card.run, card.head = None, report.head or card.head
    card.has_work = report.has_work or (card.has_work and not report.changed)
    _keep_conversation(card, run, report)
    # The score command may have been taken off the card during the run.
    for score in report.scores if card.recipe.get("score") else ():
        scores.record(tx, card, run, score)
    conclude(tx, card, run, report, settings)
    run.save(tx.db)
    card.save(tx.db)
    if spent:
        budgets.enforce(tx, settings)


def abandon(tx: Tx, run: Run, why: str, settings: Settings) -> None:
    """Ends a run of which no ending will come. Commits that it has handed in stay the card's."""
    outcome, worked = Outcome.STOPPED if run.stop else Outcome.LOST, run.head is not None
    gone = Ended(
        run=run.id, at=tx.now, outcome=outcome, ending=why, head=run.head, changed=worked, has_work=worked
    )
    _close(tx, run, gone, settings)


def open_runs(tx: Tx, runner: str) -> list[Run]:
    return Run.fetch(tx.db, select(runs).where(runs.c.ended_at.is_(None), runs.c.runner == runner))


def _open_run(tx: Tx, runner: str, report: Report) -> Run | None:
    run = Run.get(tx.db, report.run)
    return run if run and run.ended_at is None and run.runner == runner else None


def _take_in(tx: Tx, card: Card, run: Run, report: Report) -> bool:
    """Returns whether more has been spent."""
    run.seconds = max(run.seconds, report.seconds)
    run.agent_started_at = run.agent_started_at or report.agent_started_at
    is_plain = report.tool_calls is None
    run.working |= report.agent_seconds >= COMMAND_PROVES_ITSELF if is_plain else bool(report.tool_calls)
    if report.worktree:
        card.runner, card.worktree, card.git_dir = run.runner, report.worktree, report.git_dir
        card.base_commit = report.fetched_base or card.base_commit
    return spending.record(tx, card, run, report.usage)


def _keep_conversation(card: Card, run: Run, report: Ended) -> None:
    """One that the model never answered is not worth continuing."""
    was_answered = run.working or report.outcome is Outcome.FINISHED or report.stopped_by == "allowance"
    if report.conversation and report.conversation != card.conversation and was_answered:
        card.conversation, card.conversation_tokens, card.conversation_cost = report.conversation, 0, 0
    if report.conversation and report.conversation == card.conversation:
        card.conversation_tokens += run.tokens or 0
        card.conversation_cost += run.cost_usd or 0
