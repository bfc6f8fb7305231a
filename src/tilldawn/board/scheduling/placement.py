"""Where a ready card can start now, or else why it cannot."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from sqlalchemy import Connection, select

from tilldawn.board.records import REMOTE, Card, Halt, Hold, KnownRunner, Run
from tilldawn.board.scheduling import fallback
from tilldawn.board.scheduling.holds import ALL_HOLDS, all_holds
from tilldawn.board.shifts import budgets
from tilldawn.board.shifts.spending import LATEST_SHIFT, latest_shift
from tilldawn.config import Settings
from tilldawn.core.clock import MINUTE, local_time
from tilldawn.db.prepared import prepared, rows
from tilldawn.db.tables.board import halts, jobs, runners
from tilldawn.db.tables.fleet import members
from tilldawn.db.transaction import read_ahead
from tilldawn.protocol.messages import Outcome

SUSPECTS_WAIT = MINUTE
"""How much longer a hold lasts for the cards that may have caused it, so that another card probes it."""

# A budget's halt is only shown. Whether it applies is decided for each card.
_HALTS = select(halts).where(halts.c.name != budgets.HALT)
# A runner's pool never changes while it has a row, so this can be remembered like a query of one table.
_RUNNERS = select(runners, members.c.pool).outerjoin(members, members.c.name == runners.c.name)


@dataclass(kw_only=True)
class _RunnerWithPool(KnownRunner):
    pool: str | None


@dataclass(frozen=True)
class OpenRun:
    """The fields of an open job that placement needs."""

    id: int
    card: int
    project: str
    agent: str
    model: str | None
    runner: str
    started_at: float
    stop: str | None = None
    follow_ups_given: int = 0
    urgent_follow_ups: int = 0

    @classmethod
    def of(cls, run: Run) -> "OpenRun":
        return cls(run.id, run.card, run.project, run.agent, run.model, run.runner, run.started_at)


_OPEN_RUNS = prepared(
    select(*(jobs.c[field.name] for field in fields(OpenRun))).where(jobs.c.ended_at.is_(None))
)
PLACEMENT_QUERIES = (_RUNNERS, ALL_HOLDS, _HALTS, LATEST_SHIFT, _OPEN_RUNS)


@dataclass(frozen=True)
class Obstacle:
    """Why a card cannot start, and until when."""

    why: str
    until: float | None = None
    no_runner: bool = False
    """Waiting will not help: no runner that is there could ever take the card."""
    is_halt: bool = False
    is_hold: bool = False


class Placement:
    """A snapshot of runners, holds and budgets, from which it chooses a runner for each card."""

    def __init__(self, db: Connection, now: float, settings: Settings) -> None:
        read_ahead(db, *PLACEMENT_QUERIES)
        self.now, self._settings = now, settings
        self.runners: dict[str, KnownRunner] = {
            runner.name: runner for runner in _RunnerWithPool.fetch_remembered(db, _RUNNERS)
        }
        self.holds = all_holds(db)
        self.halts = Halt.fetch_remembered(db, _HALTS)
        shift = latest_shift(db)
        self.shift = shift if shift and shift.ended_at is None else None
        self.budgets = budgets.budgets(db, now, settings, shift)
        self.open_runs: list[OpenRun] = []
        self._limits = {name: agent.limit for name, agent in settings.agents.items() if agent.limit}
        self._on_runner: Counter[str] = Counter()
        self._of_agent: Counter[str] = Counter()
        for row in rows(db, _OPEN_RUNS):
            self.count(OpenRun(**row))

    def count(self, run: OpenRun) -> None:
        self.open_runs.append(run)
        self._on_runner[run.runner] += 1
        self._of_agent[run.agent] += 1

    def free_slots(self, runner: KnownRunner) -> int:
        return max(0, runner.slots - self._on_runner[runner.name])

    def place(self, card: Card, among: Iterable[KnownRunner]) -> KnownRunner | Obstacle:
        """The answer is the same for all cards with one `placement`."""
        return self.choose(card, among)[1]

    def choose(self, card: Card, among: Iterable[KnownRunner]) -> tuple[str, KnownRunner | Obstacle]:
        """The agent too: the card's own, or while that is held, the first fallback that can start."""
        among = list(among)
        own = self._place(card, among)
        if not (isinstance(own, Obstacle) and own.is_hold):
            return card.agent, own
        for other in fallback.candidates(card, self._settings):
            if not isinstance(place := self._place(other, among), Obstacle):
                return other.agent, place
            # Without a time, it waits only for a slot or a turn.
            until = None if place.until is None and not place.no_runner else own.until
            until = min(until, place.until) if until and place.until else until
            own = replace(own, why=f"{own.why}; its fallback {other.agent}: {place.why}", until=until)
        return card.agent, own

    def _place(self, card: Card, among: list[KnownRunner]) -> KnownRunner | Obstacle:
        if self.halts:
            return Obstacle(self.halts[0].reason, is_halt=True)
        if why := budgets.why_waiting(self.budgets, card):
            return Obstacle(why, is_halt=True)
        if card.needs_shift and not (self.shift and self.shift.is_open(self.now)):
            return Obstacle("waiting for a shift; start one with `tilldawn shift start --until TIME`")
        holder = self._bound_to(card)
        able = [runner for runner in among if holder in (None, runner.name) and _can_take(runner, card)]
        if not able:
            return self._no_runner(card, holder)
        held = {runner.name: self._held(card, runner.name) for runner in able}
        if not (willing := [runner for runner in able if held[runner.name] is None]):
            return min(filter(None, held.values()), key=lambda obstacle: obstacle.until or 0)
        if (limit := self._limits.get(card.agent)) and self._of_agent[card.agent] >= limit:
            return Obstacle(f"waiting for a turn: {card.agent} is limited to {limit} at once")
        return self._least_busy(willing)

    def place_check(self, card: Card, among: Iterable[KnownRunner]) -> KnownRunner | Obstacle:
        """For a merge check. It runs no agent, so no budget, shift or hold applies."""
        if self.halts:
            return Obstacle(self.halts[0].reason, is_halt=True)
        card = replace(card, stored_options={k: v for k, v in card.stored_options.items() if k != "agent"})
        if not (able := [runner for runner in among if _can_take(runner, card)]):
            return self._no_runner(card, None)
        # The runner that did the work is known to have the tools for it.
        return self._least_busy(
            [each for each in able if each.name == card.runner and self.free_slots(each)] or able
        )

    def _no_runner(self, card: Card, holder: str | None) -> Obstacle:
        present = [each for each in self.runners.values() if each.presence != "offline"]
        asides = {
            "drained": [each.name for each in self.runners.values() if each.draining and _suits(each, card)],
            "in need of an upgrade": [each.name for each in present if each.needs_upgrade_for(card)],
            "without a repository, only with --on": [e.name for e in present if _would_lose_files(e, card)],
        }
        aside = "".join(f" ({label}: {', '.join(names[:5])})" for label, names in asides.items() if names)
        return Obstacle(_missing(card, holder) + aside, no_runner=True)

    def _least_busy(self, runners: list[KnownRunner]) -> KnownRunner | Obstacle:
        best = max(runners, key=self.free_slots)
        return best if self.free_slots(best) else Obstacle("waiting for a free slot")

    def _bound_to(self, card: Card) -> str | None:
        """A card stays with its folder, unless that runner will not run it and no work would stay behind."""
        holder = self.runners.get(card.runner or "")
        if holder and not card.has_work and self._held(card, holder.name):
            return None
        if holder and holder.kind == REMOTE and card.can_move:
            stays = _suits(holder, card) and not holder.needs_upgrade_for(card)
            return holder.name if stays and not (holder.has_lapsed or holder.draining) else None
        return card.runner

    def _held(self, card: Card, runner: str) -> Obstacle | None:
        holding = [hold for hold in self.holds if hold.covers(card.agent, runner, card.options.model)]
        # A run that only checks makes no request. Other holds can be about the machine.
        holding = [hold for hold in holding if card.needs_agent or hold.kind != Outcome.LIMIT]
        for hold in sorted(holding, key=lambda hold: -hold.until):
            until = hold.until
            if hold.is_unexplained and card.suspect_run:
                until += SUSPECTS_WAIT
            elif hold.is_unexplained and hold.strikes == 1:
                until = 0  # two bad cards must not delay the good ones
            if until > self.now:
                why = f"{hold.subject} is held until {local_time(until)}: {hold.reason}"
                return Obstacle(why, until, is_hold=True)
            if any(run.started_at >= hold.renewed_at for run in self.runs_under(hold)):
                why = f"{hold.subject} is held while one card tries it again: {hold.reason}"
                return Obstacle(why, is_hold=True)
        return None

    def runs_under(self, hold: Hold) -> list[OpenRun]:
        return [run for run in self.open_runs if hold.covers(run.agent, run.runner, run.model)]

    @property
    def hold_ends(self) -> list[float]:
        return [hold.until + wait for hold in self.holds for wait in {0, SUSPECTS_WAIT * hold.is_unexplained}]


def _can_take(runner: KnownRunner, card: Card) -> bool:
    is_there = runner.presence == "online" and not runner.has_lapsed
    return is_there and not runner.draining and _suits(runner, card) and not runner.needs_upgrade_for(card)


def _suits(runner: KnownRunner, card: Card) -> bool:
    return (
        runner.slots > 0
        and (not card.options.agent or card.agent in runner.agents)
        and set(card.options.on) <= {runner.name, *runner.labels}
        and not _would_lose_files(runner, card)
    )


def _would_lose_files(runner: KnownRunner, card: Card) -> bool:
    """Files outside a repository go with a pool's machine, so a card has to ask for that."""
    return not (card.repo or card.options.on) and isinstance(runner, _RunnerWithPool) and bool(runner.pool)


def _missing(card: Card, holder: str | None) -> str:
    if holder:
        return f"waiting for the runner {holder}, which holds its folder"
    needs = ["a slot", *([f"the agent {card.agent}"] if card.options.agent else [])]
    needs += [f"the label {label}" for label in card.options.on]
    return f"no runner is online with {' and '.join(needs)}"
