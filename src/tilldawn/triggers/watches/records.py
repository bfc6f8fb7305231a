"""What is remembered about a watch and its polls."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from sqlalchemy import Connection

from tilldawn.core.errors import NotFound
from tilldawn.core.principal import Principal
from tilldawn.db import Record
from tilldawn.db.tables.watches import watches
from tilldawn.triggers.watches.parsing.content import ResponseBody, Selector

FAILING = "watch_failing"
"""The kind of alert."""


class WatchState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    ENDED = "ended"


class PollStatus(StrEnum):
    BASELINE = "baseline"
    UNCHANGED = "unchanged"
    CHANGED = "changed"
    COOLDOWN = "changed_cooldown"
    CAPPED = "changed_capped"
    UNMATCHED = "changed_unmatched"
    FAILED = "failed"


class FetchTarget(Protocol):
    @property
    def url(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def fetch_timeout(self) -> float: ...


@dataclass(frozen=True)
class Validators:
    url: str
    """Where the redirects led; the others mean nothing anywhere else."""
    etag: str | None
    last_modified: str | None

    def conditions(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value}


@dataclass(frozen=True)
class Answer:
    body: ResponseBody
    validators: Validators


@dataclass(kw_only=True)
class Watch(Record):
    table = watches

    id: int = 0
    project: str
    name: str
    state: str = WatchState.ACTIVE
    limited: bool
    """A limited token made or edited it, so its cards get no more than such a token may ask for."""
    created_at: float = 0
    created_by: str = ""
    token_digest: str | None = None
    """Of the named token that made or last edited it, with which its rights end."""
    ended_at: float | None = None

    url: str
    host: str
    every: float
    fetch_timeout: float
    headers: dict[str, str] = field(repr=False)
    select: str | None
    links: bool
    ignore: list[str]
    require: str | None
    follow_up: bool
    card: dict[str, Any]
    """Only the options that were given, so that the project's defaults apply when a card is made."""

    due_at: float = 0
    claim: str | None = None
    """Of the poll under way. A poll whose claim is gone is not recorded."""
    claimed_until: float = 0
    polled_at: float | None = None
    status: str | None = None
    failures: int = 0
    """In a row."""

    digest: str | None = None
    """Of the last body that was accepted; None until there is a baseline."""
    validated_url: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    fetched_at: float = 0
    not_modified: int = 0
    """How many 304s were taken on trust since that body came."""

    reported_at: float | None = None
    """When a change last made a card or a follow-up."""
    reports_that_day: int = 0
    last_card: int | None = None

    @classmethod
    def find(cls, db: Connection, principal: Principal, watch_id: int) -> "Watch":
        watch = cls.get(db, watch_id)
        if watch is None or not principal.sees(watch.project):
            raise NotFound("unknown_watch", f"There is no watch {watch_id}. `tilldawn watch ls` lists them.")
        return watch

    @property
    def principal(self) -> Principal:
        return Principal(f"watch {self.name}", frozenset({self.project}) if self.limited else None)

    @property
    def selector(self) -> Selector:
        return Selector(self.select, self.links, tuple(self.ignore), self.require)

    def release(self) -> None:
        self.claim, self.claimed_until = None, 0
