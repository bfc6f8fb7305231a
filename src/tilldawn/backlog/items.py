"""What the readers of a backlog find in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from tilldawn.core.errors import TooLarge

MAX_ITEMS = 20_000
"""Open, closed and empty ones together."""
T = TypeVar("T")


@dataclass(frozen=True)
class BacklogItem:
    """One entry of a backlog."""

    title: str
    body: str
    where: str
    """Such as "line 12"."""
    is_open: bool = True
    section: str = ""
    """The headings above it. They tell items with the same text apart."""

    @property
    def prompt(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()


class Backlog:
    """The items of a text, without empty ones, and how they were found."""

    def __init__(self, read_as: str, items: Iterable[BacklogItem]) -> None:
        self.read_as = read_as
        self.items = [item for item in within_limit(items) if item.prompt]
        self.left_out: list[int] = []
        """The first line of each piece of text that is in no item."""


def within_limit(entries: Iterable[T]) -> list[T]:
    if len(taken := list(islice(entries, MAX_ITEMS + 1))) > MAX_ITEMS:
        raise TooLarge("too_many_items", f"A backlog can have at most {MAX_ITEMS:,} items or rows. Split it.")
    return taken


def tidy(text: str) -> str:
    """With LF line ends, no spaces at the end of a line, and no blank lines at either end."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip().split("\n")
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(line.rstrip() for line in lines[first:])
