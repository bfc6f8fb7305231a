"""What passes between the server and the processes that parse for it."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    PAGE = "page"
    JSON = "json"
    FEED = "feed"
    TEXT = "text"
    BYTES = "bytes"


@dataclass(frozen=True)
class Selector:
    """Which part of an answer is compared."""

    select: str | None = None
    links: bool = False
    ignore: tuple[str, ...] = ()
    require: str | None = None


@dataclass(frozen=True)
class ResponseBody:
    data: bytes
    content_type: str | None
    url: str


@dataclass(frozen=True)
class Change:
    diff: str
    excerpt: str
    added: int
    removed: int
    wanted: bool
    """Whether the added text matches what the watch requires."""

    @property
    def summary(self) -> str:
        return f"{self.added:,} {'line' if self.added == 1 else 'lines'} added, {self.removed:,} removed."


@dataclass(frozen=True)
class Reading:
    baseline: bytes | None
    """What the baseline becomes if this answer is accepted; None if it stays as it is."""
    change: Change | None


@dataclass(frozen=True)
class Preview:
    kind: Kind
    text: str
    moved: str | None
