"""Cards and runs as they are shown."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, select

from tilldawn.board.cards import scores
from tilldawn.board.cards.dependencies import Parent, parent_states
from tilldawn.board.cards.scores import Scored
from tilldawn.board.records import Card, Run
from tilldawn.board.review import pull_requests
from tilldawn.board.review.chains import Chains
from tilldawn.board.review.evidence import Evidence
from tilldawn.board.review.merges import MergeFailure, Resolution
from tilldawn.board.review.records import Review
from tilldawn.board.scheduling.placement import Obstacle, Placement
from tilldawn.board.states import DELIVERED, State, actions
from tilldawn.config import Settings
from tilldawn.core.clock import local_time
from tilldawn.core.fields import Model, Time
from tilldawn.db.tables.board import jobs
from tilldawn.db.tables.review import shared_checks
from tilldawn.forge.interface import CiState
from tilldawn.options.models import RunOptions
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome


class RunView(Model):
    """A run or a merge check, as the API returns it."""

    id: int
    card: int
    agent: str
    """The card's own, or the fallback that took over."""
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
    """A card's lifetime counters."""

    starts: int
    failures: int
    trips: int
    resets: int


class CardView(RunOptions):
    """A card, as the API returns it."""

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
    sandboxed_commands: list[str]
    """Those from tilldawn.toml or a plan, such as "check". They are sandboxed even if it is not confined."""
    plan: int | None
    """The plan that it belongs to. A plan has the id of its planner's card."""
    created_at: Time
    created_by: str
    author: str | None
    origin: str | None
    """The trigger that created it, such as `watch:3` or `schedule:1`."""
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
    pr_ci: CiState | None
    """Null while no check is reported for the pull request's newest commit."""
    pr_rounds: int
    """The automatic follow-ups from its pull request, since the last one from a person."""
    blocked_hosts: list[str]
    """Those that its sandbox refused. `hosts` grants one."""
    evidence: Evidence | None
    """Lists give it only for cards in review."""
    commit_message: str | None
    """As its agent proposed it."""
    merge_failure: MergeFailure | None
    resolution: Resolution | None
    totals: Totals
    scores: list[Scored]
    best: Scored | None
    runs: list[RunView] | None = None
    """Oldest first. Lists leave them out."""
    merge_checks: list[RunView] | None = None
    """Their logs are read like those of runs."""
    warnings: list[str] = []
    """Only in the answer to adding it."""


def card_views(db: Connection, now: float, settings: Settings, cards: Sequence[Card]) -> list[CardView]:
    placement = Placement(db, now, settings) if any(card.state == State.READY for card in cards) else None
    parents = parent_states(db, [card.id for card in cards if card.has_parents])
    histories = scores.histories(db, cards)
    requests = pull_requests.of_cards(db, [card for card in cards if card.head])
    reviews, chains = Review.of_all(db, cards), Chains(db)
    obstacles: dict[str, Obstacle] = {}
    views = []
    for card in cards:
        fields = {name: value for name, value in vars(card).items() if name in _COPIED} | card.stored_options
        if placement and card.state == State.READY:
            if card.placement not in obstacles:
                place = placement.place(card, placement.runners.values())
                obstacles[card.placement] = (
                    place if isinstance(place, Obstacle) else Obstacle("about to start")
                )
            obstacle = _waiting(card, parents[card.id], obstacles[card.placement], now)
            fields |= {"why": obstacle.why, "not_before": obstacle.until}
        fields |= {
            "actions": actions(card),
            "blocked_hosts": [host for host in card.blocked_hosts if host not in card.options.hosts],
            "evidence": chains.evidence_of(card, reviews[card.id])
            if card.state == State.REVIEW or len(cards) == 1
            else None,
            **{
                name: getattr(reviews[card.id], name)
                for name in ("commit_message", "merge_failure", "resolution")
            },
            "after": [parent.id for parent in parents[card.id]],
            "open_run": card.run,
            "confined": card.runs_sandboxed(settings),
            "sandboxed_commands": list(card.sandboxed_commands),
            "totals": Totals.model_validate(card, from_attributes=True),
            "scores": histories[card.id],
            "best": scores.best(card, histories[card.id]),
        }
        request = requests.get(card.id)
        fields |= {"pr_url": request and request.url, "pr_state": request and request.state}
        fields |= {"pr_ci": request and request.ci, "pr_rounds": request.rounds_of(card) if request else 0}
        views.append(CardView.model_validate(fields))
    return views


def full_views(db: Connection, now: float, settings: Settings, cards: Sequence[Card]) -> list[CardView]:
    """With their runs and merge checks."""
    found = defaultdict(list)
    if started := [card.id for card in cards if card.starts]:
        sharers = defaultdict(list)
        for card_id, run_id in db.execute(select(shared_checks).where(shared_checks.c.card.in_(started))):
            sharers[run_id].append(card_id)
        query = select(jobs).where(jobs.c.card.in_(started) | jobs.c.id.in_(sharers))
        for run in Run.fetch(db, query.order_by(jobs.c.id)):
            for card_id in (run.card, *sharers[run.id]):
                found[card_id, run.kind].append(RunView.of(run))
    return [
        view.model_copy(
            update={"runs": found[view.id, JobKind.RUN], "merge_checks": found[view.id, JobKind.MERGE_CHECK]}
        )
        for view in card_views(db, now, settings, cards)
    ]


_COPIED = CardView.model_fields.keys() - RunOptions.model_fields.keys()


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
