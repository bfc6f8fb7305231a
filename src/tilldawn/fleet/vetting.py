"""A remote runner is believed only about its own runs, and only within bounds."""

import re
from typing import Any, TypeVar

from sqlalchemy import Connection

from tilldawn.board import leases
from tilldawn.board.records import Card, Run
from tilldawn.clock import LONGEST_DURATION
from tilldawn.dispatch.dispatcher import Trust
from tilldawn.errors import Forbidden
from tilldawn.fields import COMMIT, LARGEST_ID
from tilldawn.journal import Tx
from tilldawn.messages import Capacity, Ended, Hello, Report, Score, Usage

R = TypeVar("R", bound=Report)
N = TypeVar("N", int, float)

LONGEST_TEXT = 20_000
MOST_NAMES = 100
MOST_RUNS = 10_000
_CONVERSATION = re.compile(r"\w[\w.-]{,200}", re.ASCII)


def own_run(db: Connection, runner: str, run_id: int) -> tuple[Card, Run]:
    """Open or closed."""
    run = Run.get(db, run_id) if 0 < run_id <= LARGEST_ID else None
    if run is None or run.runner != runner or (card := Card.get(db, run.card)) is None:
        raise Forbidden("not_its_run", f"Run {run_id} was not given to {runner}.")
    return card, run


class Vetting(Trust):
    def __init__(self, runner: str, server: str) -> None:
        self._runner, self._server = runner, server

    def greeting(self, tx: Tx, hello: Hello) -> Hello:
        leases.require(tx, self._runner, self._server)
        return Hello(capacity=self.capacity(hello.capacity), runs=hello.runs[:MOST_RUNS])

    def capacity(self, capacity: Capacity) -> Capacity:
        names = {name: _names(getattr(capacity, name)) for name in ("labels", "agents", "options")}
        return capacity.model_copy(update=names | {"slots": _within(capacity.slots, 0, 1000)})

    def report(self, tx: Tx, report: R) -> R:
        try:
            card, run = own_run(tx.db, self._runner, report.run)
        except Forbidden:
            return report.model_copy(update={"run": 0})  # no run has that number, so it changes nothing
        tokens, cost, began = report.usage.tokens, report.usage.cost_usd, report.agent_started_at
        is_its_folder = _is_path(report.worktree) and str(report.worktree).endswith(f"/{card.folder}")
        vetted = {
            "seconds": _within(report.seconds, 0.0, LONGEST_DURATION),
            "agent_started_at": began and _within(began, run.started_at, tx.now),
            "usage": Usage(
                tokens=tokens and _within(tokens, 0, 10**12),
                cost_usd=cost and _within(cost, 0.0, 1e6),
                is_estimate=report.usage.is_estimate,
            ),
            "worktree": report.worktree if is_its_folder else None,
            "fetched_base": None,
            "git_dir": report.git_dir if card.repo and _is_path(report.git_dir) else None,
        }
        return report.model_copy(
            update=vetted | (_ending(report, run, tx.now) if isinstance(report, Ended) else {})
        )


def _ending(report: Ended, run: Run, now: float) -> dict[str, Any]:
    return {
        "head": run.head,  # what has arrived, not what is said to exist
        "exit_code": report.exit_code and _within(report.exit_code, -255, 255),
        "resets_at": report.resets_at and _within(report.resets_at, 0.0, now + LONGEST_DURATION),
        "conversation": _matching(_CONVERSATION, report.conversation),
        "error": report.error and _text(report.error),
        "ending": _text(report.ending),
        "held_model": report.held_model and _text(report.held_model)[:200],
        "missing_program": report.missing_program and _text(report.missing_program)[:200],
        "summary": report.summary and _text(report.summary),
        "scores": [
            Score(
                commit=_matching(COMMIT, score.commit) if score.of_base or score.commit == run.head else None,
                value=score.value,
                error=score.error and _text(score.error),
                of_base=score.of_base,
            )
            for score in report.scores[:2]
        ],
    }


def _within(value: N, least: N, most: N) -> N:
    return max(least, min(value, most))


def _text(text: str) -> str:
    return text[:LONGEST_TEXT].replace("\0", "\ufffd")


def _names(names: list[str]) -> list[str]:
    return [name for name in names[:MOST_NAMES] if 0 < len(name) <= 200 and name.isprintable()]


def _is_path(text: str | None) -> bool:
    return text is not None and text.startswith("/") and len(text) <= 1000 and text.isprintable()


def _matching(pattern: re.Pattern[str], text: str | None) -> str | None:
    return text if text and pattern.fullmatch(text) else None
