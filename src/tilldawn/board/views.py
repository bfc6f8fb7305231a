"""Cards and runs as they are shown."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select

from tilldawn.board import scores
from tilldawn.board.dependencies import Parent, parent_states
from tilldawn.board.outlook import Obstacle, Outlook
from tilldawn.board.records import Card, Run
from tilldawn.board.scores import Scored
from tilldawn.board.states import DELIVERED, State, actions
from tilldawn.clock import local_time
from tilldawn.config import Settings
from tilldawn.db.tables.board import runs
from tilldawn.fields import Model, Time
from tilldawn.messages import Outcome
from tilldawn.options import Recipe


class RunView(Model):
    id: int
    card: int
    runner: str
    started_at: Time
    ended_at: Time | None
    seconds: float
    exit_code: int | None
    outcome: Outcome | None
    error: str | None
    changed: bool
    passed: bool | None
    head: str | None
    tokens: int | None
    cost_usd: float | None
    is_estimate: bool
    """The cost comes from a price list, not from the agent program."""

    @classmethod
    def of(cls, run: Run) -> "RunView":
        return cls.model_validate(run, from_attributes=True)


class Totals(Model):
    starts: int
    failures: int
    trips: int
    resets: int


class CardView(Recipe):
    id: int
    project: str
    key: str | None
    title: str
    prompt: str
    state: State
    why: str | None
    not_before: Time | None
    actions: list[str]
    """What its state allows."""
    priority: int
    after: list[int]
    confined: bool
    created_at: Time
    created_by: str
    moved_at: Time
    repo: str | None
    base: str | None
    base_commit: str | None
    branch: str | None
    head: str | None
    worktree: str | None
    runner: str | None
    open_run: int | None
    summary: str | None
    error: str | None
    pr_url: str | None
    pr_state: str | None
    totals: Totals
    scores: list[Scored]
    best: Scored | None
    runs: list[RunView] | None = None
    """Oldest first. Lists leave them out."""
    warnings: list[str] = []
    """Only in the answer to adding it."""


def card_views(db: Connection, now: float, settings: Settings, cards: Sequence[Card]) -> list[CardView]:
    outlook = Outlook(db, now, settings) if any(card.state == State.READY for card in cards) else None
    parents = parent_states(db, [card.id for card in cards if card.has_parents])
    histories = scores.histories(db, cards)
    obstacles: dict[str, Obstacle] = {}
    views = []
    for card in cards:
        fields = {name: value for name, value in vars(card).items() if name in _COPIED} | card.recipe
        if outlook and card.state == State.READY:
            if card.placement not in obstacles:
                place = outlook.place(card, outlook.runners.values())
                obstacles[card.placement] = (
                    place if isinstance(place, Obstacle) else Obstacle("about to start")
                )
            obstacle = _waiting(card, parents[card.id], obstacles[card.placement], now)
            fields |= {"why": obstacle.why, "not_before": obstacle.until}
        fields |= {
            "actions": actions(card),
            "after": [parent.id for parent in parents[card.id]],
            "open_run": card.run,
            "confined": card.runs_confined(settings),
            "totals": Totals.model_validate(card, from_attributes=True),
            "scores": histories[card.id],
            "best": scores.best(card, histories[card.id]),
        }
        views.append(CardView.model_validate(fields))
    return views


def full_views(db: Connection, now: float, settings: Settings, cards: Sequence[Card]) -> list[CardView]:
    """With their runs."""
    found = defaultdict(list)
    if started := [card.id for card in cards if card.starts]:
        for run in Run.fetch(db, select(runs).where(runs.c.card.in_(started)).order_by(runs.c.id)):
            found[run.card].append(RunView.of(run))
    return [view.model_copy(update={"runs": found[view.id]}) for view in card_views(db, now, settings, cards)]


_COPIED = CardView.model_fields.keys() - Recipe.model_fields.keys()


def _waiting(card: Card, parents: list[Parent], placement: Obstacle, now: float) -> Obstacle:
    unmet = [parent for parent in parents if parent.state not in DELIVERED]
    if unmet:
        stuck = [parent for parent in unmet if parent.state in (State.TRIPPED, State.CANCELLED)]
        parent = (stuck or unmet)[0]
        return Obstacle(f"waiting for card {parent.id}, which is {parent.state}")
    if card.run:
        return Obstacle("waiting for the processes of its last run to end")
    if card.not_before and card.not_before > max(now, placement.until or 0):
        if placement.is_halt:
            return Obstacle(placement.why, card.not_before)
        return Obstacle(
            f"not before {local_time(card.not_before)}; {card.why or 'retrying'}", card.not_before
        )
    return placement
