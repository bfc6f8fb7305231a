"""Merge checks: the jobs that run a card's setup and check on its merged commit."""

from sqlalchemy import Connection, select

from tilldawn.board.records import COMMAND, Card, Run
from tilldawn.board.review import merges
from tilldawn.board.review.merges import Merge
from tilldawn.db.tables.review import merges as table
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.setup import SetupResult

_WAITING = (
    select(table)
    .where(table.c.candidate.is_not(None), table.c.tested.is_(None), ~merges.HAS_OPEN_CHECK)
    .order_by(table.c.id)
)


def waiting(db: Connection) -> list[Merge]:
    """The merges whose check needs a runner."""
    return Merge.fetch(db, _WAITING)


def start(tx: Tx, merge: Merge, card: Card, runner: str) -> Run:
    run = Run(card=card.id, project=card.project, agent=COMMAND, runner=runner, started_at=tx.now)
    run.kind, run.head = JobKind.MERGE_CHECK, merge.candidate
    run.save(tx.db)
    merge.job = run.id
    merge.save(tx.db)
    merges.set_status(tx, card, "merge.started", f"merging {merge}", run=run.id, runner=runner)
    return run


def conclude(tx: Tx, run: Run, report: Ended) -> None:
    """Records a check's result. An interrupted check is started again, up to `MAX_TRIES` times."""
    check, setup = report.last(CheckResult), report.last(SetupResult)
    ending = report.ending or f"the check ended as {report.outcome}"
    problem = check.failure or setup.failure or report.error or f"{ending[0].upper()}{ending[1:]}."
    has_passed = report.outcome is Outcome.FINISHED and check.passed is not False
    run.outcome = Outcome.UNFINISHED if check.failure else report.outcome
    run.error = None if has_passed else problem
    run.save(tx.db)
    tx.emit(
        "merge.checked",
        run.project,
        run.card,
        run=run.id,
        runner=run.runner,
        passed=has_passed,
        outcome=run.outcome,
    )
    for merge in Merge.fetch(tx.db, select(table).where(table.c.job == run.id)):
        is_interrupted = report.outcome in (Outcome.STOPPED, Outcome.LOST, Outcome.TRANSIENT)
        merge.failures += is_interrupted and run.stop is None
        if has_passed:
            merge.tested = run.head
        elif check.failure:
            summary, _, output = check.failure.partition("\n")
            merges.reject(tx, merge, str(merge.onto), summary, output)
        elif not is_interrupted or merge.failures > merges.MAX_TRIES:
            merges.fail(tx, merge, problem)
        merge.save(tx.db)
