"""What a run has found out about one commit, and the flags that follow from it."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints
from sqlalchemy import Connection

from tilldawn.board.records import Card, Run
from tilldawn.core.fields import Line, Model, storable
from tilldawn.core.fingerprints import key_of
from tilldawn.db import Record
from tilldawn.db.tables.review import evidence
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.examine import ExamineResult
from tilldawn.runner.steps.review import ReviewResult
from tilldawn.runner.steps.scan_secrets import SecretsResult

MAX_FILES = 50
FlagKind = Literal[
    "secret", "large_files", "uncommitted", "tests_changed", "reviewer", "workflows", "protected", "conflicts"
]
Remark = Annotated[str, StringConstraints(min_length=1, max_length=10_000), AfterValidator(storable)]


class Flag(Model):
    """Something in a card's work that a person has to accept before it is merged."""

    kind: FlagKind
    detail: str
    """Its first line says what it is about."""
    files: list[str]
    fingerprint: str
    """Changes with what was found, so that accepting one finding accepts no later one."""

    @classmethod
    def of(cls, kind: FlagKind, detail: str, files: list[str], key: str | None = None) -> Self:
        fingerprint = f"{kind}:{key or key_of(ascii(files))[:8]}"
        return cls(kind=kind, detail=detail, files=files[:MAX_FILES], fingerprint=fingerprint)

    @property
    def reason(self) -> str:
        return self.detail.partition("\n")[0] + f" See {', '.join(self.files[:5])}." * bool(self.files)


class LineComment(Model):
    """A reviewer's remark on a place in the work."""

    file: Line
    line: Annotated[int, Field(ge=0, le=1 << 31)] | None = None
    text: Remark


class Verdict(Model):
    """What a reviewer thinks of the work."""

    approve: bool
    summary: Remark
    comments: list[LineComment] = Field(default=[], max_length=50)

    def __str__(self) -> str:
        places = (f"{each.file}:{each.line}" if each.line else each.file for each in self.comments)
        return "\n".join(
            [self.summary, *(f"- {at}: {each.text}" for at, each in zip(places, self.comments, strict=True))]
        )


class AgentReview(Verdict):
    """A verdict, and who gave it."""

    agent: str


class Findings(Model):
    """What is known of one commit."""

    check_key: str = ""
    """Stands for the check that `passed` and `examined` are about."""
    passed: bool | None = None
    examined: ExamineResult | None = None
    review: AgentReview | None = None
    not_reviewed: str | None = None
    flags: list[Flag] = []
    is_by_hand: bool = False


@dataclass
class StoredFindings(Record):
    """A row of `Findings`."""

    table = evidence

    card: int
    commit: str
    findings: dict[str, Any]


def load(db: Connection, card: Card, commit: str | None) -> Findings | None:
    stored = StoredFindings.get(db, card.id, commit) if commit else None
    return Findings.model_validate(stored.findings) if stored else None


def of_runs(db: Connection, card: Card) -> Findings:
    """For a head without stored findings, of which only the check's result is known."""
    return Findings(check_key=check_key(card), passed=card.passes_check(db) if card.options.check else None)


def store(tx: Tx, card: Card, commit: str, findings: Findings) -> None:
    row = StoredFindings.get(tx.db, card.id, commit) or StoredFindings(card.id, commit, {})
    before, row.findings = (
        row.findings.get("flags", []),
        findings.model_dump(mode="json", exclude_defaults=True),
    )
    row.save(tx.db)
    if (flags := row.findings.get("flags", [])) != before:
        tx.emit("card.flagged", card.project, card.id, flags=flags)


def check_key(card: Card) -> str:
    options = card.options
    return key_of(ascii([options.check, card.subfolder_of("check"), options.tests, options.protect]))


def reusable(db: Connection, card: Card) -> ExamineResult | None:
    """The runs of the check that the card's latest commit has had already."""
    known = load(db, card, card.head)
    is_current = known and known.check_key == check_key(card) and known.examined and known.examined.has_rerun
    return known.examined if known and is_current else None


def record(tx: Tx, card: Card, run: Run, report: Ended, not_reviewed: str | None) -> None:
    commit, examined = report.last(CommitResult), report.last(ExamineResult)
    if not (commit.head and card.has_work):
        return
    passed = report.last(CheckResult).passed
    if passed is None and report.outcome is not Outcome.FINISHED and load(tx.db, card, commit.head):
        return  # an interrupted run that changed nothing
    examined = examined if examined.commit == commit.head else ExamineResult()
    review, why = _review(card, run, report.last(ReviewResult), commit.head)
    summary = run.declared or card.summary
    flags = [*_secret_flags(card, report), *_flags(card, commit, examined, review, summary)]
    flags += _check_flags(report.last(CheckResult))
    if card.options.protect and passed is None and report.outcome is not Outcome.FINISHED:
        detail = "Its run ended before its last commit was examined for changes to protected paths."
        flags.append(Flag.of("protected", detail, [], commit.head[:12]))
    if card.options.pr and card.confined and not examined.commit and report.outcome is not Outcome.FINISHED:
        detail = "Its run ended before its last commit was examined for changes to CI workflows."
        flags.append(Flag.of("workflows", detail, [], commit.head[:12]))
    findings = Findings(
        check_key=check_key(card),
        passed=passed,
        examined=examined if examined.commit else None,
        review=review,
        not_reviewed=why and (not_reviewed or why),
        flags=flags,
    )
    store(tx, card, commit.head, findings)


def _review(card: Card, run: Run, result: ReviewResult, head: str) -> tuple[AgentReview | None, str | None]:
    """The verdict, or why there is none. Only a reviewer that has ended well can approve."""
    if (agent := card.options.reviewer) is None:
        return None, None
    if result.commit != head:
        return None, f"{agent} has not seen this commit"
    is_finished = result.outcome is Outcome.FINISHED
    if run.verdict and (is_finished or not run.verdict["approve"]):
        return AgentReview(agent=agent, **run.verdict), None
    return None, f"{agent} gave no verdict" if is_finished else result.error or f"{agent} failed"


def _secret_flags(card: Card, report: Ended) -> list[Flag]:
    scan, head = report.last(SecretsResult), str(report.last(CommitResult).head)
    if scan.commit == head:
        detail = f"The work adds text that looks secret: {', '.join(scan.kinds_found)}."
        return [Flag.of("secret", detail, scan.files, scan.fingerprint)] if scan.files else []
    if card.confined and report.outcome is not Outcome.FINISHED:
        return [
            Flag.of("secret", "Its run ended before its last commit was scanned for secrets.", [], head[:12])
        ]
    return []


def _check_flags(check: CheckResult) -> list[Flag]:
    """A card that keeps going can come to review with these failures, which no merge check would find."""
    if check.unresolved:
        return [Flag.of("conflicts", "The work holds conflict markers.", check.unresolved)]
    return (
        [Flag.of("protected", "The work changes protected paths.", check.protected)]
        if check.protected
        else []
    )


def workflow_flags(card: Card, examined: ExamineResult | None) -> list[Flag]:
    if not (card.options.pr and examined and examined.workflows):
        return []
    detail = "The work changes CI workflows, which would run with the repository's secrets."
    return [Flag.of("workflows", detail, examined.workflows, examined.workflows_key)]


def _flags(
    card: Card, commit: CommitResult, examined: ExamineResult, review: AgentReview | None, summary: str | None
) -> list[Flag]:
    flags = []
    if commit.left_out:
        detail = "Files that are too large or too many were left uncommitted, in the card's folder."
        flags.append(Flag.of("large_files", detail, commit.left_out))
    if examined.failure:
        detail = "The check passes only through the work's own changes to it.\n"
        detail += f"With the base's versions of those files: {examined.failure}"
        detail += f"\nThe agent says: {summary}" if summary and card.options.agent else ""
        flags.append(Flag.of("tests_changed", detail, examined.check_files))
    flags += workflow_flags(card, examined)
    if review and not review.approve:
        files = sorted({comment.file for comment in review.comments})
        flags.append(
            Flag.of("reviewer", f"The reviewer, {review.agent}, objects.\n{review}", files, "objection")
        )
    return flags
