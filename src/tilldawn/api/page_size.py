"""Ends a page of a list early if its items are large."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, Text, cast, func

from tilldawn.api.common import N, Page, page
from tilldawn.core.principal import Principal
from tilldawn.triggers.trigger import Trigger

T = TypeVar("T", bound=Trigger)

MAX_PAGE_BYTES = 8 << 20


def size_of(db: Connection, *columns: ColumnElement[Any]) -> ColumnElement[int]:
    """About how many bytes these columns of a row hold. PostgreSQL knows that without reading them."""
    length = func.length if db.dialect.name == "sqlite" else func.octet_length
    first, *others = (func.coalesce(length(cast(column, Text)), 0) for column in columns)
    return sum(others, first)


def fitting(db: Connection, sizes: Select[Any], limit: int) -> int:
    """The `limit` to use, given a query for the size of each item in turn. It is at least 1."""
    total = 0
    with db.execute(sizes.limit(limit)) as rows:
        for count, (size,) in enumerate(rows):
            if count and (total + size) > MAX_PAGE_BYTES:
                return count
            total += size
    return limit


def page_of_triggers(
    db: Connection,
    kind: type[T],
    principal: Principal,
    after: int,
    limit: int,
    views: Callable[[list[T]], Sequence[N]],
    *where: ColumnElement[bool],
) -> "Page[N]":
    query = kind.visible(principal, after, *where)
    count = fitting(db, query.with_only_columns(size_of(db, kind.table.c.template)), limit)
    return page(views(kind.fetch(db, query.limit(count + 1))), count)
