"""Watches and polls as the API shows them."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, select

from tilldawn.core.errors import NotFound
from tilldawn.core.fields import Model, Time
from tilldawn.db.tables.watches import polls, watches
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches.failure import Reason
from tilldawn.triggers.watches.parsing.content import ContentKind, Preview
from tilldawn.triggers.watches.records import PollStatus, Watch

PollOrder = Literal["oldest", "newest"]
MAX_PREVIEW_TEXT = 250_000
_POLLS = select(
    *(column for column in polls.c if column.name != "diff"), polls.c.diff.is_not(None).label("has_diff")
)


class PollView(Model):
    """One entry of a watch's history."""

    id: int
    watch: int
    at: Time
    status: PollStatus
    reason: Reason | None
    detail: str | None
    card: int | None
    has_diff: bool


class PollDiff(PollView):
    """A poll with the diff that it found."""

    diff: str | None
    """Lines that begin with `+`, `-` or a space, and `…` between hunks. Untrusted text."""


class WatchView(Model):
    """A watch with its last poll. The values of its secret headers are left out."""

    id: int
    project: str
    name: str
    state: TriggerState
    url: str
    every: float
    fetch_timeout: float
    select: str | None
    links: bool
    ignore: list[str]
    require: str | None
    follow_up: bool
    header_names: list[str]
    card: dict[str, Any]
    """The options of the cards that it makes."""
    limited: bool
    created_at: Time
    created_by: str
    due_at: Time | None
    failures: int
    cards_today: int
    """Follow-ups included."""
    last_card: int | None
    last_poll: PollView | None
    warnings: list[str]
    """About its cards. Only the answer to adding it has any."""


class PreviewView(Model):
    """Either what would be compared, or why a poll would fail."""

    kind: ContentKind | None = None
    text: str | None = None
    characters: int = 0
    """Of the whole text, of which `text` may be only the beginning."""
    moved: str | None = None
    """The diff between two fetches."""
    seconds_apart: float | None = None
    """The time between those fetches. What changes more slowly, such as a date, is not in `moved`."""
    reason: Reason | None = None
    detail: str | None = None


def preview_view(preview: Preview, apart: float) -> PreviewView:
    text, moved = preview.text[:MAX_PREVIEW_TEXT], preview.moved and preview.moved[:MAX_PREVIEW_TEXT]
    return PreviewView(
        kind=preview.kind, text=text, characters=len(preview.text), moved=moved, seconds_apart=round(apart, 1)
    )


def watch_views(db: Connection, now: float, found: Sequence[Watch]) -> list[WatchView]:
    latest = last_polls(db, [watch.id for watch in found])
    return [_view(watch, latest.get(watch.id), now) for watch in found]


def last_polls(db: Connection, ids: Sequence[int]) -> dict[int, PollView]:
    own = polls.alias()
    newest = select(func.max(own.c.id)).where(own.c.watch == watches.c.id).scalar_subquery()
    rows = db.execute(_POLLS.where(polls.c.id.in_(select(newest).where(watches.c.id.in_(ids)))))
    return {row["watch"]: PollView(**row) for row in rows.mappings()}


def poll_views(
    db: Connection, watch: Watch, order: PollOrder, after: int, limit: int, *where: ColumnElement[bool]
) -> list[PollView]:
    query = _POLLS.where(polls.c.watch == watch.id, *where).limit(limit)
    if after:
        query = query.where(polls.c.id > after if order == "oldest" else polls.c.id < after)
    query = query.order_by(polls.c.id if order == "oldest" else polls.c.id.desc())
    return [PollView(**row) for row in db.execute(query).mappings()]


def poll_diff(db: Connection, watch: Watch, poll_id: int) -> PollDiff:
    query = _POLLS.add_columns(polls.c.diff).where(polls.c.watch == watch.id, polls.c.id == poll_id)
    if (row := db.execute(query).mappings().first()) is None:
        raise NotFound("unknown_poll", f"Watch {watch.id} has no poll {poll_id}.")
    return PollDiff(**row)


def _view(watch: Watch, last_poll: PollView | None, now: float) -> WatchView:
    derived = {
        "card": watch.template,
        "header_names": sorted(watch.headers),
        "due_at": watch.due_at if watch.state == TriggerState.ACTIVE else None,
        "cards_today": watch.reports_today(now),
        "last_poll": last_poll,
    }
    return WatchView.model_validate(watch.fields_of(WatchView) | derived)
