"""Merge checks: the jobs that run the setup, the message hook and the check for a batch of cards."""

from sqlalchemy import Connection, exists, select

from tilldawn.board.records import COMMAND, Card, Run
from tilldawn.board.review import batches, merges
from tilldawn.board.review.lineage import Update
from tilldawn.board.review.merges import Merge
from tilldawn.db.prepared import prepared
from tilldawn.db.tables.board import jobs
from tilldawn.db.tables.review import merges as table
from tilldawn.db.tables.review import shared_checks
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit_hook import HookResult
from tilldawn.runner.steps.setup import SetupResult

BLAMED_AFTER = 2
"""A failure is run once more, in case the check is flaky."""

# Also by card, since the check of a withdrawn merge may still be stopping.
_HAS_OPEN_CHECK = exists().where(
    (jobs.c.id == table.c.job) | (jobs.c.card == table.c.card),
    jobs.c.kind == JobKind.MERGE_CHECK,
    jobs.c.ended_at.is_(None),
)
WAITING = prepared(
    select(table)
    .where(table.c.candidate.is_not(None), table.c.tested.is_(None), ~_HAS_OPEN_CHECK)
    .order_by(table.c.id)
)


def waiting(db: Connection) -> list[list[Merge]]:
    """The batches whose check needs a runner."""
    firsts = {(each.repository, each.target): each for each in reversed(Merge.fetch(db, WAITING))}
    found = [(first, first.batch(db)) for first in reversed(firsts.values())]
    return [batch for first, batch in found if batch[0].id == first.id]


def batch_of(db: Connection, run: Run) -> list[Merge]:
    return Merge.fetch(db, select(table).where(table.c.job == run.id).order_by(table.c.id))


def start(tx: Tx, batch: list[Merge], cards: list[Card], runner: str) -> Run:
    """The job belongs to the batch's first card, and the others list it too."""
    run = Run(card=cards[0].id, project=cards[0].project, agent=COMMAND, runner=runner, started_at=tx.now)
    run.kind, run.head = JobKind.MERGE_CHECK, batch[-1].candidate
    run.save(tx.db)
    if cards[1:]:
        tx.db.execute(shared_checks.insert(), [{"card": card.id, "run": run.id} for card in cards[1:]])
    for merge, card in zip(batch, cards, strict=True):
        merge.job = run.id
        merge.save(tx.db)
        merges.set_status(tx, card, "merge.started", f"merging {merge}", run=run.id, runner=runner)
    return run


def conclude(tx: Tx, run: Run, report: Ended) -> None:
    check, setup, hook = report.last(CheckResult), report.last(SetupResult), report.last(HookResult)
    ending = report.ending or f"the check ended as {report.outcome}"
    rejection = hook.rejected is not None and f"The commit-msg hook rejects its message.\n{hook.output}"
    problem = (
        rejection or check.failure or setup.failure or report.error or f"{ending[0].upper()}{ending[1:]}."
    )
    has_passed = report.outcome is Outcome.FINISHED and check.passed is not False and not rejection
    run.outcome = Outcome.UNFINISHED if check.failure or rejection else report.outcome
    run.error = None if has_passed else problem
    run.save(tx.db)
    facts = {"run": run.id, "runner": run.runner, "passed": has_passed, "outcome": run.outcome}
    tx.emit("merge.checked", run.project, run.card, **facts)
    if not (batch := batch_of(tx.db, run)):
        return
    why, _, output = problem.partition("\n")
    if has_passed:
        for merge in batch:
            merge.tested, merge.final_message = (
                merge.candidate,
                hook.messages.get(merge.card, merge.final_message),
            )
            merge.save(tx.db)
    elif rejection:
        merges.dissolve(tx, batch)
        _reject_message(
            tx, next((each for each in batch if each.card == hook.rejected), batch[0]), why, output
        )
    elif report.outcome in (Outcome.STOPPED, Outcome.LOST, Outcome.TRANSIENT):
        batch[0].failures += run.stop is None
        batch[0].save(tx.db)
        for merge in batch if batch[0].failures > batches.MAX_TRIES else ():
            merges.fail(tx, merge, why, output)
    else:
        batch[0].failed_checks += len(batch) == 1
        batches.bisect(tx, batch)
        if batch[0].failed_checks >= BLAMED_AFTER and check.failure:
            # The queue sends it back, once it has carried the work over to the newest base.
            merges.record_failure(
                tx, Card.find(tx.db, tx.principal, batch[0].card), batch[0].commit, why, output
            )
        elif batch[0].failed_checks >= BLAMED_AFTER:
            merges.fail(tx, batch[0], why, output)


def _reject_message(tx: Tx, merge: Merge, why: str, output: str) -> None:
    card = Card.find(tx.db, tx.principal, merge.card)
    if card.options.agent and not merge.message and merge.commit == card.head and merge.is_current_for(card):
        merges.reject(tx, merge, Update(merge.commit, []), why, output, keeps_place=True)
    else:
        merges.fail(
            tx, merge, f"{why} Give another with --message, or skip the hook with --no-verify.", output
        )
