"""When a workspace is read again, and when a repository is fetched. Rules only: they are given the time."""

import math
from dataclasses import dataclass, field

from tilldawn.core.clock import HOUR, MINUTE, backoff
from tilldawn.git.state.status import MAX_PATHS

QUIET = 0.1
MAX_WAIT = 0.7
VIEW_LASTS = 3 * MINUTE
FIRST_POLL, MAX_POLL = 1.0, 30.0
MAX_IDLE_POLL_RATE = 10
"""Polls a second, for all workspaces in which nothing has happened. Each poll reads a whole tree."""
FIRST_FETCH = 10.0
MAX_FETCH = 10 * MINUTE


@dataclass
class ChangeDebounce:
    """Collects changed paths until writing pauses."""

    paths: set[str] | None = field(default_factory=set)
    """None: anything may have."""
    first_at: float = math.inf
    last_at: float = math.inf

    def note(self, now: float, paths: set[str] | None) -> None:
        self.first_at, self.last_at = min(self.first_at, now), now
        if paths is None or self.paths is None or len(self.paths) > MAX_PATHS:
            self.paths = None
        else:
            self.paths |= paths

    @property
    def due(self) -> float:
        """When writing pauses, or after `MAX_WAIT` if it never does."""
        return min(self.last_at + QUIET, self.first_at + MAX_WAIT)


@dataclass
class Polling:
    """The backoff for polling a workspace that is in use and has no file watches."""

    due: float = 0
    _unchanged_polls: int = 0

    def found_change(self, now: float) -> None:
        self._unchanged_polls = 0
        self.found_no_change(now)

    def found_no_change(self, now: float, idle_peers: int = 0) -> None:
        """`idle_peers` are the workspaces with which this one shares `MAX_IDLE_POLL_RATE`."""
        self._unchanged_polls += 1
        self.due = now + max(
            backoff(self._unchanged_polls, FIRST_POLL, MAX_POLL), idle_peers / MAX_IDLE_POLL_RATE
        )


@dataclass
class FetchSchedule:
    """When a repository is fetched next, with backoff after failures."""

    due: float
    every: float
    first_timeout: float
    error: str | None = None
    _failures: int = 0
    _timeouts: int = 0

    @property
    def timeout(self) -> float:
        """A large fetch that is always cut off at the same point would never end."""
        return backoff(self._timeouts + 1, self.first_timeout, max(self.first_timeout, MAX_FETCH))

    def succeeded(self, now: float) -> None:
        self.due, self.error, self._failures, self._timeouts = now + self.every, None, 0, 0

    def failed(self, now: float, error: str) -> None:
        self.error, self._failures = error, self._failures + 1
        self.due = now + backoff(self._failures + 1, self.every, max(self.every, HOUR))

    def timed_out(self, now: float, error: str) -> None:
        self._timeouts += 1
        self.failed(now, error)
