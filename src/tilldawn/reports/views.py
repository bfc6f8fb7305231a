"""The API's models for alerts and the report."""

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, select

from tilldawn.board.review.evidence import Evidence
from tilldawn.board.states import State
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.alerts import alerts
from tilldawn.journal.alerts import Alert

_STORED = ("id", "kind", "project", "message", "cards", "raised_at", "resolved_at")


class AlertView(Model):
    """An open or resolved alert."""

    id: int
    kind: str
    project: str | None
    message: str
    cards: list[int]
    raised_at: Time
    resolved_at: Time | None
    watch: int | None = None
    schedule: int | None = None
    webhook: int | None = None
    issue_trigger: int | None = None
    runner: str | None = None
    """At most one of these four is set: what the alert is about."""


def alert_views(
    db: Connection, principal: Principal, limit: int, *where: ColumnElement[bool]
) -> list[AlertView]:
    query = select(alerts).where(principal.filter(alerts.c.project), *where).order_by(alerts.c.id)
    return [
        AlertView(**{name: getattr(alert, name) for name in _STORED}, **alert.about)
        for alert in Alert.fetch(db, query.limit(limit))
    ]


class DiffStat(Model):
    """The size of a diff."""

    files: int
    additions: int
    deletions: int


class CardLine(Model):
    """One card as the report lists it."""

    card: int
    project: str
    title: str
    state: State
    why: str | None
    summary: str | None
    repo: str | None
    branch: str | None
    base_commit: str | None
    head: str | None
    pr_url: str | None
    pr_state: str | None
    worked_on_by: list[str] = []
    """The agents that have worked on it, in turn. Empty if only its own has."""
    diff: DiffStat | None = None
    """Of finished work: its own change, up to the commit that is offered or was merged. Null if unknown."""
    evidence: Evidence | None = None
    change: tuple[str, str] | None = Field(default=None, exclude=True)


class CardLines(Model):
    """The first cards of a list, and the length of the whole list."""

    total: int
    first: list[CardLine]


class Concern(Model):
    """A card that needs a look, and why."""

    card: int
    title: str
    why: str


class ReviewGroups(Model):
    """The cards in review, by how far their work can be trusted."""

    ready: list[int]
    look: list[Concern]
    unchecked: list[int]


class Gap(Model):
    """An interval in which no server was working."""

    since: Time
    until: Time
    why: str
    """`down`, `asleep` or `unresponsive`."""


class ResetsBy(Model):
    """The resets that one actor made."""

    actor: str
    resets: int
    forced: int
    cards: list[int]


class FailureCause(Model):
    """A project's failures that share an error fingerprint."""

    project: str
    error: str
    """The message of its latest failure."""
    failures: int
    seconds: float
    cards: list[int]


class Standing(Model):
    """One card's scores on a leaderboard."""

    card: int
    title: str
    base: float | None
    best: float | None
    commit: str | None
    """The commit with the best score."""
    latest: float | None
    scored: int
    unknown: int
    """How many of its scores failed."""


class Leaderboard(Model):
    """The ranking of a project's cards that share a score command."""

    project: str
    command: str
    lower_is_better: bool
    standings: list[Standing]
    """Best first."""


class Work(Model):
    """What the runs of a period add up to. Seconds are summed over runs."""

    starts: int
    failures: int
    outcomes: dict[str, int]
    productive_seconds: float
    wasted_seconds: float
    undecided_seconds: float
    """The time of runs that are still open."""
    tokens: int | None
    cost_usd: float | None
    """Null if no run's cost is known. A shift's includes what its cards spent from its budget afterwards."""
    estimated_usd: float
    """The part of the cost that comes from a price list."""
    runs_without_tokens: int
    runs_without_cost: int
    """Runs of agents that the sums leave out."""


class Report(Work):
    """What needs the user, what got done, and what it cost, for a shift or period."""

    shift: int | None
    deadline: Time | None
    since: Time
    until: Time
    is_final: bool
    """Its shift has ended."""
    alerts: list[AlertView]
    """Open now."""
    past_alerts: list[AlertView]
    """Open at some time in the period, and resolved by now."""
    needs_you: CardLines
    """Tripped or asking now."""
    done: CardLines
    """In review, or else worked on or closed in the period and done."""
    to_review: list[int]
    """All that are in review, however old."""
    triage: ReviewGroups
    not_done: CardLines
    """Ready, live or paused now."""
    cards: list[int]
    """The cards that had a run in the period."""
    starts_since: int
    """Runs that started after the period, and are in none of its figures but its spending."""
    held_seconds: float
    idle_seconds: float
    """Like `held_seconds` and `gap_seconds`, time on the wall clock."""
    gap_seconds: float
    gaps: list[Gap]
    trips: int
    resets: int
    resets_by: list[ResetsBy]
    causes: list[FailureCause]
    leaderboards: list[Leaderboard]
