"""Validates what remote runners report."""

from typing import TypeVar

from sqlalchemy import Connection

from tilldawn.board.records import Card, Run
from tilldawn.board.runners import leases
from tilldawn.board.scheduling.dispatcher import ReportValidator
from tilldawn.core.clock import MAX_DURATION
from tilldawn.core.errors import Forbidden
from tilldawn.core.fields import COMMIT, MAX_ID
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import StepResult
from tilldawn.protocol.messages import Capacity, Ended, Hello, JobReport
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.score import ScoreResult

R = TypeVar("R", bound=JobReport)
N = TypeVar("N", int, float)

MAX_NAMES = 100
MAX_RUNS = 10_000


def require_own_run(db: Connection, runner: str, run_id: int) -> tuple[Card, Run]:
    """Returns a job, open or ended, and its card, if the job was given to this runner."""
    run = Run.get(db, run_id) if 0 < run_id <= MAX_ID else None
    if run is None or run.runner != runner or (card := Card.get(db, run.card)) is None:
        raise Forbidden("not_its_run", f"Run {run_id} was not given to {runner}.")
    return card, run


class RemoteReportValidator(ReportValidator):
    """Limits a remote runner's reports to its own jobs and to plausible values."""

    def __init__(self, runner: str, server: str) -> None:
        self._runner, self._server = runner, server

    def greeting(self, tx: Tx, hello: Hello) -> Hello:
        leases.require(tx, self._runner, self._server)
        return Hello(capacity=self.capacity(hello.capacity), runs=hello.runs[:MAX_RUNS])

    def capacity(self, capacity: Capacity) -> Capacity:
        names = {name: _names(getattr(capacity, name)) for name in ("labels", "agents", "options")}
        return capacity.model_copy(update=names | {"slots": _clamp(capacity.slots, 0, 1000)})

    def report(self, tx: Tx, report: R) -> R:
        try:
            card, run = require_own_run(tx.db, self._runner, report.run)
        except Forbidden:
            return report.model_copy(update={"run": 0})  # no run has that number, so it changes nothing
        tokens, cost, began = report.usage.tokens, report.usage.cost_usd, report.agent_started_at
        is_its_folder = _is_path(report.worktree) and str(report.worktree).endswith(f"/{card.folder}")
        validated = {
            "seconds": _clamp(report.seconds, 0.0, MAX_DURATION),
            "agent_started_at": began and _clamp(began, run.started_at, tx.now),
            "usage": Usage(
                tokens=tokens and _clamp(tokens, 0, 10**12),
                cost_usd=cost and _clamp(cost, 0.0, 1e6),
                is_estimate=report.usage.is_estimate,
            ),
            "worktree": report.worktree if is_its_folder else None,
            "fetched_base": None,
            "git_dir": report.git_dir if card.repo and _is_path(report.git_dir) else None,
        }
        if isinstance(report, Ended):
            return report.model_copy(
                update=validated | {"results": [_result(each, run) for each in report.results]}
            )
        return report.model_copy(update=validated)


def _result(result: StepResult, run: Run) -> StepResult:
    """Accepts only a commit that has reached the server. The result types bound the other fields."""
    if isinstance(result, CommitResult):
        return result.model_copy(update={"head": run.head})
    if isinstance(result, ScoreResult):
        is_known = COMMIT.fullmatch(result.commit or "") and (result.of_base or result.commit == run.head)
        return result if is_known else result.model_copy(update={"commit": None})
    return result


def _clamp(value: N, least: N, most: N) -> N:
    return max(least, min(value, most))


def _names(names: list[str]) -> list[str]:
    return [name for name in names[:MAX_NAMES] if 0 < len(name) <= 200 and name.isprintable()]


def _is_path(text: str | None) -> bool:
    return text is not None and text.startswith("/") and len(text) <= 1000 and text.isprintable()
