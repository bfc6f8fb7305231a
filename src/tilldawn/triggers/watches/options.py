"""The requests that add, edit and preview a watch."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.fields import ONE_LINE, Duration, Line, Model, Name, Shape, storable
from tilldawn.options.models import NewCard
from tilldawn.triggers.changes import CardChanges, PartialUpdate
from tilldawn.triggers.watches.parsing.content import Selector

_RESERVED_HEADERS = {
    *("host", "connection", "upgrade", "content-length", "transfer-encoding", "accept-encoding"),
    *("range", "expect", "if-none-match", "if-modified-since"),
}


def _check_interval(seconds: float) -> float:
    if seconds < MINUTE:
        raise ValueError("the interval must be at least 60s")
    return seconds


def _check_timeout(seconds: float) -> float:
    if not 1 <= seconds <= MINUTE:
        raise ValueError("the timeout must be between 1s and 60s")
    return seconds


def _check_header_name(name: str) -> str:
    if name.lower() in _RESERVED_HEADERS:
        raise ValueError("tilldawn sets this header itself")
    return name


Interval = Annotated[Duration, AfterValidator(_check_interval)]
Timeout = Annotated[Duration, AfterValidator(_check_timeout)]
Url = Annotated[Line, StringConstraints(strip_whitespace=True), ONE_LINE]
Expression = Annotated[str, StringConstraints(min_length=1, max_length=1000), AfterValidator(storable)]
HeaderName = Annotated[
    str,
    Shape(r"^[A-Za-z0-9_.-]{1,100}$", "use up to 100 ASCII letters, digits and _ . -"),
    AfterValidator(_check_header_name),
]
HeaderValue = Annotated[
    str, StringConstraints(max_length=8192), Shape(r"^[ -~]*$", "use only printable ASCII")
]


class Target(Model):
    """What is fetched, and which part of it is compared."""

    url: Url
    select: Expression | None = None
    """CSS, or JSONPath when it starts with `$`."""
    links: bool = False
    ignore: list[Expression] = Field(default=[], max_length=50)
    headers: dict[HeaderName, HeaderValue] = Field(default={}, max_length=20, repr=False)
    fetch_timeout: Timeout = 10

    @property
    def selector(self) -> Selector:
        return Selector(self.select, self.links, tuple(self.ignore))


class _Options(Target):
    every: Interval = HOUR
    require: Expression | None = None
    """A change makes a card only if its added text matches."""
    follow_up: bool = False
    """Later changes go to the watch's last card for as long as that is open."""


class NewWatch(_Options):
    """A request to watch a URL, with the template of the cards to create."""

    name: Name | None = None
    project: Name | None = None
    card: NewCard

    @property
    def selector(self) -> Selector:
        return Selector(self.select, self.links, tuple(self.ignore), self.require)

    @model_validator(mode="after")
    def _check_card(self) -> Self:
        if self.card.key:
            raise ValueError("a watch's card cannot have a key: every change would return the first card")
        if self.project and self.card.project not in (None, self.project):
            raise ValueError("a watch and its cards belong to the same project")
        return self


class WatchEdit(PartialUpdate, _Options):
    """A partial update of a watch. Only the given fields change, within `card` too; null resets one."""

    url: Url = ""
    name: Name = ""
    card: CardChanges | None = None
    new_baseline: bool = False
