"""The stored record of a watch, and the values that a poll works with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from tilldawn.background.claims import Claimable
from tilldawn.db.tables.watches import watches
from tilldawn.triggers.rate_limit import CardRateLimit
from tilldawn.triggers.trigger import Trigger
from tilldawn.triggers.watches.parsing.content import ResponseBody, Selector


class PollStatus(StrEnum):
    """The outcome of one poll."""

    BASELINE = "baseline"
    UNCHANGED = "unchanged"
    CHANGED = "changed"
    COOLDOWN = "changed_cooldown"
    CAPPED = "changed_capped"
    UNMATCHED = "changed_unmatched"
    UNCONFIRMED = "changed_unconfirmed"
    FAILED = "failed"


NOT_ACCEPTED = (PollStatus.COOLDOWN, PollStatus.CAPPED, PollStatus.UNCONFIRMED, PollStatus.FAILED)
"""After these, the server has something else than the baseline."""


class FetchTarget(Protocol):
    """What the fetcher needs to know of a watch or a preview request."""

    @property
    def url(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def fetch_timeout(self) -> float: ...


@dataclass(frozen=True)
class Validators:
    """HTTP cache validators, for making the next request conditional."""

    url: str
    """The URL after redirects. The validators apply only to it."""
    etag: str | None
    last_modified: str | None

    def conditions(self) -> dict[str, str]:
        headers = {"If-None-Match": self.etag, "If-Modified-Since": self.last_modified}
        return {name: value for name, value in headers.items() if value}


@dataclass(frozen=True)
class FetchedPage:
    """A complete response with status 200."""

    body: ResponseBody
    validators: Validators


@dataclass(kw_only=True)
class Watch(Trigger, Claimable, CardRateLimit):
    """A trigger that polls a URL and fires when the content changes. Each poll holds a claim on the row."""

    table = watches
    kind, alert_kind, failures_to_alert = "watch", "watch_failing", 3
    revoked_message = "The token that made or last edited it is revoked. Edit it to take it over, or end it."

    project: str
    template: dict[str, Any]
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

    due_at: float = 0
    polled_at: float | None = None
    status: str | None = None

    digest: str | None = None
    """Of the last body that was accepted; None until there is a baseline."""
    validated_url: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    fetched_at: float = 0
    not_modified: int = 0
    """The number of 304 responses since that body was fetched."""

    @property
    def selector(self) -> Selector:
        return Selector(self.select, self.links, tuple(self.ignore), self.require)
