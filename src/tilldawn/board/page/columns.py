"""The board's columns for the page. The response does not grow with the number of cards."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, case, func, select

from tilldawn.board.cards.views import CardView, Totals, card_views
from tilldawn.board.page.card_context import may_change
from tilldawn.board.page.option_fields import OptionField, option_fields
from tilldawn.board.page.search import Search
from tilldawn.board.records import Card
from tilldawn.board.review.evidence import Evidence
from tilldawn.board.states import State
from tilldawn.config import Settings
from tilldawn.core.fields import MAX_LIST, Model, Name, Time
from tilldawn.core.principal import Principal
from tilldawn.core.text import quote
from tilldawn.db.tables.board import brief_cards, cards, jobs, runs
from tilldawn.forge.interface import CiState

ColumnName = Literal["attention", "review", "running", "waiting", "closed"]
Shown = Annotated[int, Field(ge=1, le=MAX_LIST)]
FIRST_SHOWN = 25
MAX_WHY = 300
MAX_CHOICES = 200

_WAITING = (State.READY, State.PAUSED, State.DRAFT)
_LATEST_FIRST = (cards.c.moved_at.desc(), cards.c.id.desc())
_QUEUE_ORDER = (
    case({state: n for n, state in enumerate(_WAITING)}, value=cards.c.state),
    -cards.c.priority,
    cards.c.id,
)
_COLUMNS: dict[ColumnName, tuple[tuple[State, ...], tuple[ColumnElement[Any], ...]]] = {
    "attention": ((State.ASKING, State.TRIPPED), (cards.c.state, *_LATEST_FIRST)),
    "review": ((State.REVIEW,), _LATEST_FIRST),
    "running": ((State.STARTING, State.RUNNING), (cards.c.id,)),
    "waiting": (_WAITING, _QUEUE_ORDER),
    "closed": ((State.DONE, State.CANCELLED), _LATEST_FIRST),
}
_HEADINGS = {"Needs you" if name == "attention" else name: states for name, (states, _) in _COLUMNS.items()}


class BoardQuery(Model):
    """The filters, and how many cards to give of each column."""

    search: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    runner: Name | None = None
    state: Annotated[list[State], Field(max_length=len(State))] = []
    attention: Shown = FIRST_SHOWN
    review: Shown = FIRST_SHOWN
    running: Shown = FIRST_SHOWN
    waiting: Shown = FIRST_SHOWN
    closed: Shown = FIRST_SHOWN

    def conditions(self, db: Connection, now: float, settings: Settings) -> list[ColumnElement[bool]]:
        chosen = ((cards.c.project, self.project), (cards.c.agent, self.agent), (cards.c.runner, self.runner))
        where = [column == value for column, value in chosen if value]
        if self.state:
            where.append(cards.c.state.in_(self.state))
        if self.search:
            where += map(Search(db, now, settings, _HEADINGS).mentions, self.search.split())
        return where


class Tile(Model):
    """The short form of a card that a board column shows."""

    id: int
    project: str
    title: str
    state: State
    why: str | None
    question: str | None
    """The beginning of `why`, if that is an agent's question, which is Markdown."""
    actions: list[str]
    """Without `edit` and `say` if the caller lacks the rights for them."""
    moved_at: Time
    priority: int
    agent: str | None
    runner: str | None
    branch: str | None
    keep_going: bool
    totals: Totals
    best: float | None
    """In review, the score of the commit that it offers."""
    summary: str | None
    evidence: Evidence | None
    pr_ci: CiState | None
    has_merge_failure: bool

    @classmethod
    def of(cls, card: CardView, is_changeable: bool, question: str | None) -> "Tile":
        offered = card.evidence.commit if card.evidence and card.state == State.REVIEW else None
        score = next(
            (each for each in reversed(card.scores) if offered and each.commit == offered), card.best
        )
        brief = {
            "actions": [each for each in card.actions if is_changeable or each not in ("edit", "say")],
            "why": card.why and _shortened(card.why, card.state),
            "question": question and question[:MAX_WHY] + "…" * (len(question) > MAX_WHY),
            "summary": card.summary and card.summary.strip().partition("\n")[0][:MAX_WHY],
            "best": score and score.value,
            "has_merge_failure": card.merge_failure is not None,
        }
        return cls(**{name: getattr(card, name) for name in cls.model_fields.keys() - brief.keys()} | brief)


class BoardColumn(Model):
    """The first cards of one column, and how many it has in all."""

    name: ColumnName
    total: int
    cards: list[Tile]


class Board(Model):
    """All columns, as the page shows them."""

    columns: list[BoardColumn]


class Choices(Model):
    """For the page's filters and forms: the values that cards have used, the latest first."""

    projects: list[str]
    agents: list[str]
    runners: list[str]
    repos: list[str]
    """Without the demo's."""
    has_demo: bool
    options: list[OptionField]


def board(db: Connection, principal: Principal, asked: BoardQuery, now: float, settings: Settings) -> Board:
    where = [principal.filter(cards.c.project), *asked.conditions(db, now, settings)]
    totals = dict(db.execute(select(cards.c.state, func.count()).where(*where).group_by(cards.c.state)).all())
    columns = []
    for name, (states, order) in _COLUMNS.items():
        query = brief_cards.where(cards.c.state.in_(states), *where).order_by(*order)
        total = sum(totals.get(state, 0) for state in states)
        found = Card.fetch(db, query.limit(getattr(asked, name))) if total else []
        views = zip(card_views(db, now, settings, found), found, strict=True)
        questions = _questions(db, found)
        tiles = [
            Tile.of(view, may_change(principal, card, settings), questions.get(card.id))
            for view, card in views
        ]
        columns.append(BoardColumn(name=name, total=total, cards=tiles))
    return Board(columns=columns)


def choices(db: Connection, principal: Principal, home: Path, settings: Settings) -> Choices:
    def used(name: str) -> list[str]:
        column = cards.c[name]
        query = select(column).where(column.is_not(None), principal.filter(cards.c.project)).group_by(column)
        return list(db.scalars(query.order_by(func.max(cards.c.id).desc()).limit(MAX_CHOICES)))

    repos = used("repo")
    own = [repo for repo in repos if Path(repo).parent != home]
    return Choices(
        projects=used("project"),
        agents=used("agent"),
        runners=used("runner"),
        repos=own,
        has_demo=own != repos,
        options=option_fields(principal, settings),
    )


def load(db: Connection, principal: Principal) -> dict[str, list[int]]:
    """The cards of each runner's open jobs."""
    query = select(jobs.c.runner, jobs.c.card).where(
        jobs.c.ended_at.is_(None), principal.filter(jobs.c.project)
    )
    by_runner: dict[str, list[int]] = {}
    for runner, card in db.execute(query.order_by(jobs.c.id)):
        by_runner.setdefault(runner, []).append(card)
    return by_runner


def _questions(db: Connection, found: list[Card]) -> dict[int, str]:
    """A card also asks for reasons of tilldawn's own, which can quote a command's output."""
    asking = [card.id for card in found if card.state == State.ASKING]
    query = select(runs.c.card, runs.c.question).where(
        runs.c.card.in_(asking), cards.c.id == runs.c.card, cards.c.why == runs.c.question
    )
    return dict(db.execute(query).all()) if asking else {}


def _shortened(why: str, state: State) -> str:
    """A traceback names its error in the last line. Before output, only a trip has no sentence of ours."""
    lines = why.strip().splitlines()
    if len(lines) < 2 or state == State.TRIPPED:
        return quote("".join(lines[-1:]), MAX_WHY)
    return f"{quote(lines[0], MAX_WHY // 3)}\n{quote(lines[-1], MAX_WHY * 2 // 3)}"
