"""Records what runners report. Reports on a closed run, or on another runner's, are ignored."""

from tilldawn.board.breaker import breaker, unknown_errors
from tilldawn.board.cards import scores
from tilldawn.board.cards.commands import open_jobs
from tilldawn.board.records import COMMAND, SANDBOXED_COMMAND, Card, Run, Session
from tilldawn.board.review import findings, lineage, merge_checks
from tilldawn.board.runners import presence
from tilldawn.board.runs import project_hosts, reviewers
from tilldawn.board.runs.jobs import job_for
from tilldawn.board.runs.outcomes import conclude
from tilldawn.board.scheduling import holds
from tilldawn.board.shifts import budgets, spending
from tilldawn.board.states import State, move
from tilldawn.config import Settings
from tilldawn.core.clock import MINUTE
from tilldawn.db.transaction import read_ahead
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import Job, JobKind
from tilldawn.protocol.messages import Ack, Ended, Hello, JobReport, Outcome, Progress
from tilldawn.runner.steps.agent import AgentResult
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.merge_parents import MergeParentsResult
from tilldawn.runner.steps.review import ReviewResult
from tilldawn.runner.steps.score import ScoreResult

COMMAND_RUNNING_AFTER = 2 * MINUTE
MAX_BLOCKED = 50


def reconcile(tx: Tx, name: str, hello: Hello, settings: Settings) -> list[Job | Ack]:
    """On reconnect, compares the runner's jobs with those that are open in the database."""
    presence.arrive(tx, name, hello.capacity)
    its_own = open_jobs(tx.db, name)
    replies: list[Job | Ack] = [Ack(run=run) for run in set(hello.runs) - {run.id for run in its_own}]
    for run in (run for run in its_own if run.id not in hello.runs):
        if run.seconds or run.stop:
            budgets.unreserve(tx, run)
            abandon(tx, run, "its runner no longer knew of it", settings)
        else:
            # The job never arrived, so nothing has started.
            replies.append(job_for(tx, Card.find(tx.db, tx.principal, run.card), run, settings))
    return replies


def progress(tx: Tx, runner: str, report: Progress, settings: Settings) -> None:
    run = Run.get(tx.db, report.run)
    if run is None or run.runner != runner or run.ended_at is not None:
        return
    run.seconds = max(run.seconds, report.seconds)
    if run.kind != JobKind.RUN:
        run.save(tx.db)
        return
    card = Card.find(tx.db, tx.principal, run.card)
    was_working, place = run.working, (card.runner, card.worktree)
    spent = _record_progress(tx, card, run, report)
    if card.worktree and place != (card.runner, card.worktree):
        tx.emit("card.prepared", card.project, card.id, worktree=card.worktree)
    if run.working and not was_working:
        holds.lift(tx, run)
        unknown_errors.settle(tx, card, run)
        if card.state == State.STARTING:
            move(tx, card, State.RUNNING)
    breaker.pass_long_probe(tx, card, run.seconds)
    run.save(tx.db)
    card.save(tx.db)
    if spent:
        budgets.enforce(tx, settings)


def end(tx: Tx, runner: str, report: Ended, settings: Settings) -> None:
    read_ahead(tx.db, holds.ALL_HOLDS)
    if (run := Run.get(tx.db, report.run)) is None or run.runner != runner:
        return
    if run.agent not in (COMMAND, SANDBOXED_COMMAND) or run.reviewer_digest:
        budgets.unreserve(tx, run)
    if run.ended_at is None:
        _close(tx, run, report, settings)
    elif (report.usage.tokens or 0) > (run.tokens or 0):
        # It was given up as lost, but the money is gone all the same.
        spending.record(tx, Card.find(tx.db, tx.principal, run.card), run, report.usage)
        run.save(tx.db)
        budgets.enforce(tx, settings)


def abandon(tx: Tx, run: Run, why: str, settings: Settings) -> None:
    """Ends a job of which no report will come. Commits that it has handed in stay the card's."""
    outcome, worked = Outcome.STOPPED if run.stop else Outcome.LOST, run.head is not None
    commit = CommitResult(head=run.head, changed=worked, has_work=worked)
    _close(tx, run, Ended(run=run.id, at=tx.now, outcome=outcome, ending=why, results=[commit]), settings)


def _close(tx: Tx, run: Run, report: Ended, settings: Settings) -> None:
    # A runner's clock may differ from ours.
    run.ended_at = min(max(report.at, run.started_at), max(tx.now, run.started_at))
    run.seconds, run.passed = max(run.seconds, report.seconds), report.last(CheckResult).passed
    if report.blocked_hosts:
        _record_blocked(tx, run, report.blocked_hosts)
    if run.kind == JobKind.MERGE_CHECK:
        merge_checks.conclude(tx, run, report)
        return
    card, commit = Card.find(tx.db, tx.principal, run.card), report.last(CommitResult)
    spent = _record_progress(tx, card, run, report)
    run.exit_code, run.changed, run.head = report.last(AgentResult).exit_code, commit.changed, commit.head
    card.run, card.head = None, commit.head or card.head
    card.has_work = commit.has_work or (card.has_work and not commit.changed)
    _keep_session(tx, run, report)
    project_hosts.add(tx, card.project, report.used_hosts)
    if (merged := report.last(MergeParentsResult)).is_done:
        lineage.record_parents(tx, card, merged.parents)
        card.pending_merge = None if commit.head else card.pending_merge
    findings.record(tx, card, run, report, card.options.reviewer and reviewers.why_none(tx, card, run))
    reviewers.update_holds(tx, card, run, report)
    # The score command may have been taken off the card during the run.
    for score in report.all(ScoreResult)[:2] if card.options.score else ():
        scores.record(tx, card, run, score)
    conclude(tx, card, run, report, settings)
    run.save(tx.db)
    card.save(tx.db)
    if spent:
        budgets.enforce(tx, settings)


def _record_progress(tx: Tx, card: Card, run: Run, report: JobReport) -> bool:
    """Returns whether more has been spent."""
    run.agent_started_at = run.agent_started_at or report.agent_started_at
    run.follow_ups_given = max(run.follow_ups_given, min(report.follow_ups_heard, run.urgent_follow_ups))
    is_plain = report.tool_calls is None
    run.working |= report.agent_seconds >= COMMAND_RUNNING_AFTER if is_plain else bool(report.tool_calls)
    if report.worktree:
        card.runner, card.worktree, card.git_dir = run.runner, report.worktree, report.git_dir
        card.base_commit = report.fetched_base or card.base_commit
    return spending.record(tx, card, run, report.usage)


def _record_blocked(tx: Tx, run: Run, hosts: list[str]) -> None:
    card = Card.find(tx.db, tx.principal, run.card)
    card.blocked_hosts = list(dict.fromkeys([*hosts, *card.blocked_hosts]))[:MAX_BLOCKED]
    card.save(tx.db)
    tx.emit("run.blocked", run.project, run.card, run=run.id, hosts=hosts[:MAX_BLOCKED])


def _keep_session(tx: Tx, run: Run, report: Ended) -> None:
    """Stores the session for the next run, unless the model never answered in it."""
    if (used := report.last(AgentResult).session) is None:
        return
    session = Session.get(tx.db, run.card) or Session(card=run.card, session="")
    if session.session != used:
        if not (run.working or report.outcome is Outcome.FINISHED or report.stopped_by == "allowance"):
            return
        session.session, session.tokens, session.cost_usd, session.agent = used, 0, 0, run.agent
    of_reviewer = report.last(ReviewResult).agent.usage
    session.tokens += (run.tokens or 0) - (of_reviewer.tokens or 0)
    session.cost_usd += (run.cost_usd or 0) - (of_reviewer.cost_usd or 0)
    session.save(tx.db)
