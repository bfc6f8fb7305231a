"""The input to an alert rule."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import Connection

from tilldawn.board.scheduling.placement import Placement
from tilldawn.config import Settings
from tilldawn.journal.alerts import Alert

K = TypeVar("K", bound=Hashable)


class RuleContext:
    """One consistent view of the board, shared by all rules in an evaluation."""

    def __init__(self, db: Connection, now: float, settings: Settings, up_since: float) -> None:
        self.db, self.now, self.settings, self.up_since = db, now, settings, up_since
        self.next_at: float | None = None
        """The earliest time at which a rule's result could change without a new event."""

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.db, self.now, self.settings)

    @property
    def in_shift(self) -> bool:
        return bool(self.placement.shift and self.placement.shift.is_open(self.now))

    def is_past(self, at: float) -> bool:
        """If `at` is still to come, the rules are evaluated again then."""
        if at > self.now:
            self.next_at = min(at, self.next_at or at)
        return at <= self.now


Rule = Callable[[RuleContext], Iterator[Alert]]
"""Yields the alerts that should be open now."""


def grouped(rows: Iterable[Any], key: Callable[[Any], K]) -> Iterator[tuple[K, list[Any], list[int]]]:
    """Groups rows of cards by `key`. Yields each key with its rows and their card ids."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    for shared, group in groups.items():
        yield shared, group, sorted({row.id for row in group})
