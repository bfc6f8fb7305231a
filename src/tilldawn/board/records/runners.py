"""Runners, and what keeps cards from starting on them."""

from dataclasses import dataclass, field

from tilldawn.board.records.cards import Card
from tilldawn.db import Record
from tilldawn.db.tables import board as tables
from tilldawn.protocol.jobs import VERSION

BUILT_IN, REMOTE = "built-in", "remote"


@dataclass(kw_only=True)
class KnownRunner(Record):
    """What the board knows of a runner: its capacity, presence and lease."""

    table = tables.runners

    name: str
    slots: int = 0
    labels: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    presence: str = "unknown"
    draining: bool = False
    kind: str | None = None
    """`BUILT_IN` or `REMOTE`, once it has worked for a server."""
    server: str | None = None
    """The only server that may send it jobs."""
    lease_until: float | None = None
    """By the database's clock. None once it has run out."""
    version: int = VERSION
    """Of its protocol."""
    options: list[str] | None = None
    """The card options that it can carry out."""

    @property
    def needs_upgrade(self) -> bool:
        return self.version != VERSION

    def needs_upgrade_for(self, card: Card) -> bool:
        return self.needs_upgrade or not card.stored_options.keys() <= set(
            self.options or card.stored_options
        )

    @property
    def has_lapsed(self) -> bool:
        return self.kind == REMOTE and self.lease_until is None


@dataclass(kw_only=True)
class Hold(Record):
    """Keeps cards from an agent on one runner after a usage limit or an account problem."""

    table = tables.holds

    agent: str
    runner: str
    model: str = ""
    """The model or family that it concerns; empty for all."""
    aliases: list[str | None] = field(default_factory=list)
    """What cards that ran into it called their model. None is the agent's default."""
    is_unexplained: bool = False
    """It rests only on two cards having had the same unknown error."""
    kind: str
    reason: str = ""
    since: float
    renewed_at: float = 0
    """Only a run that started after this can renew or lift the hold."""
    until: float = 0
    strikes: int = 0

    def covers(self, agent: str, runner: str, model: str | None) -> bool:
        is_its_model = self.model in (model or "").lower() or model in self.aliases
        return self.agent == agent and self.runner == runner and is_its_model

    @property
    def subject(self) -> str:
        return f"{self.agent} with {self.model}" if self.model else self.agent


@dataclass(kw_only=True)
class Halt(Record):
    """A reason why no card starts anywhere."""

    table = tables.halts

    name: str
    reason: str
