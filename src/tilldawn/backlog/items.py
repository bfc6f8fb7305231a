"""What the readers of a backlog find in it."""

from dataclasses import dataclass, field

from tilldawn.core.errors import TooLarge

MAX_ITEMS = 20_000
"""Open and closed ones together."""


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


@dataclass
class Backlog:
    """The items of a text, and how they were found."""

    read_as: str
    items: list[BacklogItem] = field(default_factory=list)

    def add(self, item: BacklogItem) -> None:
        """Leaves out an empty item."""
        if len(self.items) == MAX_ITEMS:
            raise TooLarge("too_many_items", f"A backlog can have at most {MAX_ITEMS:,} items. Split it.")
        if item.prompt:
            self.items.append(item)


def tidy(text: str) -> str:
    """With LF line ends, no spaces at the end of a line, and no blank lines at either end."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip().split("\n")
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(line.rstrip() for line in lines[first:])
