"""The board's columns for the page. The response does not grow with the number of cards."""

from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, String, case, cast, func, literal, or_, select

from tilldawn.board.cards.views import CardView, Totals, card_views
from tilldawn.board.records import Card
from tilldawn.board.states import State
from tilldawn.config import Settings
from tilldawn.core.fields import MAX_LIST, Model, Name, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards, jobs
from tilldawn.options.declaration import OPTIONS, Option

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
# A prompt can be a mebibyte long, and a tile does not show it.
_WITHOUT_PROMPT = select(
    *(column for column in cards.c if column.name != "prompt"), literal("").label("prompt")
)


class BoardQuery(Model):
    """The filters, and how many cards to give of each column."""

    search: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    runner: Name | None = None
    attention: Shown = FIRST_SHOWN
    review: Shown = FIRST_SHOWN
    running: Shown = FIRST_SHOWN
    waiting: Shown = FIRST_SHOWN
    closed: Shown = FIRST_SHOWN

    def conditions(self) -> list[ColumnElement[bool]]:
        chosen = ((cards.c.project, self.project), (cards.c.agent, self.agent), (cards.c.runner, self.runner))
        return [column == value for column, value in chosen if value] + [
            _mentions(word) for word in (self.search or "").split()
        ]


class Tile(Model):
    """The short form of a card that a board column shows."""

    id: int
    project: str
    title: str
    state: State
    why: str | None
    actions: list[str]
    moved_at: Time
    priority: int
    agent: str | None
    runner: str | None
    branch: str | None
    keep_going: bool
    totals: Totals
    best: float | None

    @classmethod
    def of(cls, card: CardView) -> "Tile":
        brief = {"why": card.why and card.why[:MAX_WHY], "best": card.best and card.best.value}
        return cls(**{name: getattr(card, name) for name in cls.model_fields} | brief)


class BoardColumn(Model):
    """The first cards of one column, and how many it has in all."""

    name: ColumnName
    total: int
    cards: list[Tile]


class Board(Model):
    """All columns, as the page shows them."""

    columns: list[BoardColumn]


class OptionField(Model):
    """A card option, as the page's forms need it."""

    name: str
    label: str
    help: str
    input: Literal["text", "number", "checkbox"]
    is_list: bool

    @classmethod
    def of(cls, name: str, option: Option) -> "OptionField":
        is_number = option.kind in ("priority", "card")
        return cls(
            name=name,
            label=option.label or name.replace("_", " ").capitalize(),
            help=option.help,
            input="checkbox" if option.kind == "flag" else "number" if is_number else "text",
            is_list=bool(option.max_items),
        )


class Choices(Model):
    """For the page's filters and forms: the values that cards have used, the latest first."""

    projects: list[str]
    agents: list[str]
    runners: list[str]
    repos: list[str]
    options: list[OptionField]


def board(db: Connection, principal: Principal, asked: BoardQuery, now: float, settings: Settings) -> Board:
    where = [principal.filter(cards.c.project), *asked.conditions()]
    totals = dict(db.execute(select(cards.c.state, func.count()).where(*where).group_by(cards.c.state)).all())
    columns = []
    for name, (states, order) in _COLUMNS.items():
        query = _WITHOUT_PROMPT.where(cards.c.state.in_(states), *where).order_by(*order)
        total = sum(totals.get(state, 0) for state in states)
        found = Card.fetch(db, query.limit(getattr(asked, name))) if total else []
        tiles = [Tile.of(view) for view in card_views(db, now, settings, found)]
        columns.append(BoardColumn(name=name, total=total, cards=tiles))
    return Board(columns=columns)


def choices(db: Connection, principal: Principal) -> Choices:
    def used(name: str) -> list[str]:
        column = cards.c[name]
        query = select(column).where(column.is_not(None), principal.filter(cards.c.project)).group_by(column)
        return list(db.scalars(query.order_by(func.max(cards.c.id).desc()).limit(MAX_CHOICES)))

    return Choices(
        projects=used("project"),
        agents=used("agent"),
        runners=used("runner"),
        repos=used("repo"),
        options=[OptionField.of(*each) for each in OPTIONS.items()],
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


def _mentions(word: str) -> ColumnElement[bool]:
    numbered = cast(cards.c.id, String) == word.removeprefix("#")
    if word.startswith("#") and word[1:].isdecimal():
        return numbered
    texts = (cards.c.title, cards.c.prompt, cards.c.state, cards.c.why)
    return or_(numbered, *(text.icontains(word, autoescape=True) for text in texts))
