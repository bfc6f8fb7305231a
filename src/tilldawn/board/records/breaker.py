"""The circuit breaker's records."""

from dataclasses import dataclass, field

from tilldawn.db import Record
from tilldawn.db.tables import board as tables


@dataclass(kw_only=True)
class ProbeLimits:
    """The backoff between circuit breaker probes, kept for each card and for each cause."""

    failed_probes: int = 0
    next_probe_at: float = 0
    skips: list[float] = field(default_factory=list)
    """When the wait for a probe was skipped, in the last day."""


@dataclass(kw_only=True)
class Cause(ProbeLimits, Record):
    """A kind of failure that the cards of one project share, identified by its fingerprint."""

    table = tables.causes

    project: str
    key: str
    text: str
    longest_failure: float = 0
    probe: int | None = None
    """The card that is retrying while the others with this cause wait."""
