"""Builds the jobs: a card's run, a merge check, and a check of a single commit."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from tilldawn.board.cards import scores
from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card, Run
from tilldawn.board.review import findings, merge_checks
from tilldawn.board.review.lineage import Lineage
from tilldawn.board.runs import project_hosts, reviewers
from tilldawn.board.runs.prompts import prompts
from tilldawn.board.scheduling import fallback
from tilldawn.board.shifts.budgets import Reservation
from tilldawn.board.shifts.shifts import current_shift
from tilldawn.config import Settings
from tilldawn.core.fingerprints import key_of
from tilldawn.core.principal import digest, run_token
from tilldawn.db.tables.board import attachments
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import (
    CommitHook,
    CommitLimits,
    Inputs,
    Job,
    JobKind,
    SandboxSpec,
    Source,
    StepSpec,
    WorkspaceSpec,
)
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.runner.log import log_name
from tilldawn.runner.steps import commit_hook
from tilldawn.runner.steps.agent import RunAgent
from tilldawn.runner.steps.check import Check
from tilldawn.runner.steps.commit import Baseline, Commit
from tilldawn.runner.steps.commit_hook import RunCommitHook
from tilldawn.runner.steps.examine import Examine
from tilldawn.runner.steps.merge_parents import MergeParents
from tilldawn.runner.steps.scan_secrets import ScanSecrets
from tilldawn.runner.steps.score import Score
from tilldawn.runner.steps.setup import Setup, SetupAgain

_FILES = select(attachments.c.name, attachments.c.text).where(attachments.c.card == bindparam("card"))


def job_for(tx: Tx, card: Card, run: Run, settings: Settings) -> Job:
    """Gives a run's agent a new token, so it is for a job that no runner holds yet."""
    if run.kind == JobKind.MERGE_CHECK:
        return _merge_check_job(tx.db, card, run, settings)
    card, is_fallback = fallback.as_run_by(card, run.agent), run.agent != card.agent
    options, parents, where = card.options, parents_of(tx.db, card), card.subfolder_of
    needs_base_score = options.score and not scores.first(tx.db, card)
    scan = card.repo and card.confined and ScanSecrets()
    known = findings.reusable(tx.db, card)
    steps = [
        MergeParents(),
        options.setup and Setup(command=options.setup, dir=where("setup")),
        Baseline(),
        options.score and needs_base_score and Score(command=options.score, dir=where("score"), of_base=True),
        card.needs_agent and _agent_step(tx, card, run, parents, settings, is_fallback),
        options.setup and card.repo and SetupAgain(command=options.setup, dir=where("setup")),
        Commit(title=card.title),
        scan,
        Check(command=options.check, dir=where("check")),
        options.score and Score(command=options.score, dir=where("score")),
        scan,  # the check may have committed fixes
        card.repo and Examine(command=options.check, dir=where("check"), known=known),
        options.reviewer and not reviewers.why_none(tx, card, run) and reviewers.step(tx, card, run),
    ]
    if card.is_planner:  # its options are meant for the plan's cards, and its own changes are not used
        steps = [step for step in steps if type(step) in (MergeParents, Setup, Baseline, RunAgent, Commit)]
    return _job(
        tx.db, card, JobKind.RUN, run.id, _own_workspace(tx.db, card, parents, settings), steps, settings
    )


def _merge_check_job(db: Connection, card: Card, run: Run, settings: Settings) -> Job:
    """In the project's merge worktree. `card` stands for its whole batch."""
    batch, folder = merge_checks.batch_of(db, run), f"merge-{key_of(ascii([card.project, card.repo]))[:8]}"
    bases = [str(merge.onto) for merge in batch[:1]]
    branch = card.branch_prefix + folder
    source = Source(
        repo=str(card.repo), base_commit=str(run.head), branch=branch, inputs=Inputs(commits=bases)
    )
    workspace = WorkspaceSpec(folder=folder, source=source, is_disposable=True, is_warm=True)
    messages = {merge.card: str(merge.final_message) for merge in batch if merge.hook}
    hook = next((CommitHook.model_validate(merge.hook) for merge in batch if merge.hook), None)
    setup, check = _setup_and_check(card)
    steps = [setup, hook and RunCommitHook(hook=hook, base=bases[0], messages=messages), check]
    job = _job(db, card, JobKind.MERGE_CHECK, run.id, workspace, steps, settings)
    sandboxed = [*job.sandbox.commands, *([commit_hook.COMMAND] if hook else [])]
    return job.model_copy(update={"sandbox": job.sandbox.model_copy(update={"commands": sandboxed})})


def check_job(db: Connection, card: Card, kind: JobKind, number: int, commit: str, settings: Settings) -> Job:
    """The card's setup and check on `commit`, in a worktree that is thrown away."""
    folder = f"check-{number}-{card.tag}"
    source = Source(repo=str(card.repo), base_commit=commit, branch=card.branch_prefix + folder)
    workspace = WorkspaceSpec(folder=folder, source=source, is_disposable=True)
    return _job(db, card, kind, number, workspace, _setup_and_check(card), settings)


def _setup_and_check(card: Card) -> tuple[Setup | None, Check]:
    setup = Setup(command=card.options.setup, dir=card.subfolder_of("setup")) if card.options.setup else None
    return setup, Check(command=card.options.check, dir=card.subfolder_of("check"))


def folder_job(db: Connection, card: Card, kind: JobKind, step: StepSpec | None, settings: Settings) -> Job:
    """At most one step in the card's own folder, outside any run."""
    return _job(db, card, kind, 0, _own_workspace(db, card, [], settings), [step], settings)


def _own_workspace(db: Connection, card: Card, parents: list[Card], settings: Settings) -> WorkspaceSpec:
    review = settings.review
    limits = CommitLimits(file_bytes=int(review.max_file_mb * 1e6), new_files=review.max_new_files)
    return WorkspaceSpec(
        folder=card.folder, source=source_of(db, card, parents), has_work=card.has_work, limits=limits
    )


def source_of(db: Connection, card: Card, parents: list[Card]) -> Source | None:
    if not (card.repo and card.base_commit and card.branch):
        return None
    lineage = Lineage.of(db, card, parents)
    return Source(
        repo=card.repo,
        base_commit=card.base_commit,
        branch=card.branch,
        fetch=card.base if card.options.pr and not card.head else None,
        head=card.head,
        merges=[card.pending_merge] if card.pending_merge else [],
        conflicts=lineage.review.conflicts if card.pending_merge else [],
        parents=lineage.parent_work(db),
        inputs=lineage.inputs(),
    )


def _job(
    db: Connection,
    card: Card,
    kind: JobKind,
    number: int,
    workspace: WorkspaceSpec,
    steps: Sequence[object],
    settings: Settings,
) -> Job:
    return Job(
        purpose=kind,
        run=number,
        card=card.id,
        project=card.project,
        log=log_name(card.folder, number),
        workspace=workspace,
        sandbox=SandboxSpec(
            is_wanted=card.confined,
            may_be_off=not card.runs_sandboxed(settings),
            hosts=project_hosts.of(db, card.project) if card.confined or card.sandboxed_commands else [],
            commands=list(card.sandboxed_commands.values()),
            only_granted_hosts=card.is_from_stranger,
        ),
        options=card.options,
        steps=[step for step in steps if isinstance(step, StepSpec)],
    )


def _agent_step(
    tx: Tx, card: Card, run: Run, parents: list[Card], settings: Settings, is_fallback: bool
) -> RunAgent:
    options, token, session, reservation = card.options, None, None, None
    if options.agent:
        token, session = run_token(run.id), fallback.own_session(tx.db, card)
        reservation, run.token_digest = Reservation.get(tx.db, run.id), digest(token)
        run.save(tx.db)
    texts: dict[str, Any] = prompts(tx, card, run, parents, settings) | fallback.hand_over(tx.db, card)
    return RunAgent(
        **texts,
        is_author=True,
        is_fallback=is_fallback and bool(options.agent),
        agent=options.agent,
        command=options.run,
        dir=card.subfolder_of("run"),
        model=options.model,
        skills=options.skills,
        session=session.session if session else None,
        counted=Usage(tokens=session.tokens, cost_usd=session.cost_usd) if session else Usage(),
        token=token,
        allowance=reservation.allowance if reservation else Allowance(),
        deadline=shift.deadline if options.keep_going and (shift := current_shift(tx.db)) else None,
        attachments=dict(tx.db.execute(_FILES, {"card": card.id}).all()) if card.has_attachments else {},
    )
