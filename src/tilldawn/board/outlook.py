"""Where a ready card can start now, or else why it cannot."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tilldawn.board.holds import all_holds
from tilldawn.board.records import REMOTE, Card, Halt, Hold, KnownRunner
from tilldawn.board.shifts import current_shift
from tilldawn.clock import local_time
from tilldawn.config import Settings
from tilldawn.db.tables.board import halts, runners, runs

_OPEN_RUNS = select(runs.c.id, runs.c.agent, runs.c.runner, runs.c.started_at, runs.c.stop).where(
    runs.c.ended_at.is_(None)
)
_HALTS, _RUNNERS = select(halts), select(runners)


@dataclass(frozen=True)
class OpenRun:
    id: int
    agent: str
    runner: str
    started_at: float
    stop: str | None = None


@dataclass(frozen=True)
class Obstacle:
    why: str
    until: float | None = None
    no_runner: bool = False
    """Waiting will not help: no runner that is there could ever take the card."""
    is_halt: bool = False


class Outlook:
    def __init__(self, db: Connection, now: float, settings: Settings) -> None:
        self.now = now
        self.runners = {runner.name: runner for runner in KnownRunner.fetch(db, _RUNNERS)}
        self.holds = all_holds(db)
        self.halts = Halt.fetch(db, _HALTS)
        self.shift = current_shift(db)
        self.open_runs: list[OpenRun] = []
        self._limits = {name: agent.limit for name, agent in settings.agents.items() if agent.limit}
        self._on_runner: Counter[str] = Counter()
        self._of_agent: Counter[str] = Counter()
        for row in db.execute(_OPEN_RUNS).all():
            self.count(OpenRun(*row))

    def count(self, run: OpenRun) -> None:
        self.open_runs.append(run)
        self._on_runner[run.runner] += 1
        self._of_agent[run.agent] += 1

    def free_slots(self, runner: KnownRunner) -> int:
        return max(0, runner.slots - self._on_runner[runner.name])

    def place(self, card: Card, among: Iterable[KnownRunner]) -> KnownRunner | Obstacle:
        """The answer is the same for all cards with one `placement`."""
        if self.halts:
            return Obstacle(self.halts[0].reason, is_halt=True)
        if card.needs_shift and not (self.shift and self.shift.is_open(self.now)):
            return Obstacle("waiting for a shift; start one with `tilldawn shift start --until TIME`")
        holder = self._bound_to(card)
        able = [runner for runner in among if holder in (None, runner.name) and _can_take(runner, card)]
        if not able:
            drained = [each.name for each in self.runners.values() if each.draining and _suits(each, card)]
            aside = f" (drained: {', '.join(drained[:5])})" if drained else ""
            return Obstacle(_no_runner(card, holder) + aside, no_runner=True)
        held = {runner.name: self._held(card.agent, runner.name) for runner in able}
        if not (willing := [runner for runner in able if held[runner.name] is None]):
            return min(filter(None, held.values()), key=lambda obstacle: obstacle.until or 0)
        if (limit := self._limits.get(card.agent)) and self._of_agent[card.agent] >= limit:
            return Obstacle(f"waiting for a turn: {card.agent} is limited to {limit} at once")
        roomiest = max(willing, key=self.free_slots)
        return roomiest if self.free_slots(roomiest) else Obstacle("waiting for a free slot")

    def _bound_to(self, card: Card) -> str | None:
        """A card stays with its folder, unless that is on a remote runner that will not run it."""
        holder = self.runners.get(card.runner or "")
        if holder and holder.kind == REMOTE and card.can_move:
            return None if holder.has_lapsed or holder.draining or not _suits(holder, card) else holder.name
        return card.runner

    def _held(self, agent: str, runner: str) -> Obstacle | None:
        holding = [hold for hold in self.holds if hold.covers(agent, runner)]
        for hold in sorted(holding, key=lambda hold: -hold.until):
            if hold.until > self.now:
                return Obstacle(f"{agent} is held until {local_time(hold.until)}: {hold.reason}", hold.until)
            if self._is_being_tried(hold):
                return Obstacle(f"{agent} is held while one card tries it again: {hold.reason}")
        return None

    def _is_being_tried(self, hold: Hold) -> bool:
        return any(
            hold.covers(run.agent, run.runner) and run.started_at >= hold.renewed_at for run in self.open_runs
        )


def _can_take(runner: KnownRunner, card: Card) -> bool:
    is_there = runner.presence == "online" and not runner.has_lapsed
    return is_there and not runner.draining and _suits(runner, card)


def _suits(runner: KnownRunner, card: Card) -> bool:
    return (
        runner.slots > 0
        and (not card.recipe.get("agent") or card.agent in runner.agents)
        and set(card.labels) <= {runner.name, *runner.labels}
    )


def _no_runner(card: Card, holder: str | None) -> str:
    if holder:
        return f"waiting for the runner {holder}, which holds its folder"
    needs = ["a slot", *([f"the agent {card.agent}"] if card.recipe.get("agent") else [])]
    needs += [f"the label {label}" for label in card.labels]
    return f"no runner is online with {' and '.join(needs)}"
