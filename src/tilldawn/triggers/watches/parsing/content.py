"""What passes between the server and the processes that parse for it."""

from dataclasses import dataclass
from enum import StrEnum

MAX_BODY = 10 << 20
GZIP_MAGIC = b"\x1f\x8b"


class ContentKind(StrEnum):
    """The detected type of a response, which decides how it is compared."""

    PAGE = "page"
    JSON = "json"
    FEED = "feed"
    TEXT = "text"
    PDF = "pdf"
    BYTES = "bytes"


@dataclass(frozen=True)
class Selector:
    """Which part of a response is compared."""

    select: str | None = None
    links: bool = False
    ignore: tuple[str, ...] = ()
    require: str | None = None
    plain_html: bool = False
    """Skips `<noscript>` and shadow roots, and selects in XML as in HTML, as a baseline of 0.1.0 did."""


@dataclass(frozen=True)
class StoredBaseline:
    """A stored document."""

    document: bytes
    selector: Selector | None = None
    """The one that it was read with, if that is no longer the watch's."""


@dataclass(frozen=True)
class ResponseBody:
    """The bytes of a response, with what is needed to decode them."""

    data: bytes
    content_type: str | None
    url: str


@dataclass(frozen=True)
class ContentChange:
    """The difference between the baseline and a new response."""

    diff: str
    excerpt: str
    added: int
    removed: int
    wanted: bool
    """Whether the added text matches what the watch requires."""
    is_collapse: bool = False
    """Most of the text is gone, as when a maintenance page stands in for it."""

    @property
    def summary(self) -> str:
        return f"{self.added:,} {'line' if self.added == 1 else 'lines'} added, {self.removed:,} removed."


@dataclass(frozen=True)
class Comparison:
    """The result of comparing a response with the baseline."""

    baseline: bytes | None
    """What the baseline becomes if this response is accepted; None if it stays as it is."""
    change: ContentChange | None


@dataclass(frozen=True)
class Preview:
    """The text that a watch would compare, and the diff between two fetches of it."""

    kind: ContentKind
    text: str
    moved: str | None
