"""What routes share: the server's services, the caller, and pagination."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Protocol, TypeVar

from fastapi import Depends, Path, Query, Request
from prometheus_client import Metric
from pydantic import Discriminator, Field, Tag

from tilldawn.api.tokens import Authenticator
from tilldawn.background.loops import Loops
from tilldawn.board.cards.validation import CardValidator
from tilldawn.config import Settings
from tilldawn.config.reload import Reloader
from tilldawn.core.clock import Clock
from tilldawn.core.fields import MAX_ID, MAX_LIST, Model
from tilldawn.core.home import Home
from tilldawn.core.principal import Principal
from tilldawn.journal import Journal
from tilldawn.journal.feed import Feed

T = TypeVar("T")


@dataclass
class Core:
    """The services of one server that routes use."""

    home: Home
    settings: Settings
    clock: Clock
    journal: Journal
    feed: Feed
    loops: Loops
    validator: CardValidator
    access: Authenticator
    reloader: Reloader
    status: dict[str, Callable[[Principal], Awaitable[Any]]] = field(default_factory=dict)
    """Parts of `/api/status`, by name."""
    metrics: list[Callable[[Principal], Awaitable[Iterable[Metric]]]] = field(default_factory=list)
    """Parts of `/metrics`; build them with the families in `prometheus_client.core`."""


async def _principal(request: Request) -> Principal:
    principal: Principal = request.scope["principal"]
    return principal


Caller = Annotated[Principal, Depends(_principal)]
PathId = Annotated[int, Path(ge=1, le=MAX_ID)]
Limit = Annotated[int, Query(ge=1, le=MAX_LIST)]
After = Annotated[int, Query(ge=0, le=MAX_ID)]
DEFAULT_LIMIT = 100

OneOrList = Annotated[
    Annotated[T, Tag("(one)")] | Annotated[list[T], Field(max_length=MAX_LIST), Tag("(list)")],
    Discriminator(lambda body: "(list)" if isinstance(body, list) else "(one)"),
]


class Empty(Model):
    """A body with no fields, so that unknown fields are rejected."""


class Page(Model, Generic[T]):
    """One page of a list. Pass `next` as `after` for the following page."""

    items: list[T]
    next: int | None


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


N = TypeVar("N", bound=_HasId)


def page(found: Sequence[N], limit: int) -> "Page[N]":
    """Fetch `found` with `limit + 1`: the extra item shows that there is another page."""
    return Page.model_construct(
        items=list(found[:limit]), next=found[limit - 1].id if len(found) > limit else None
    )
