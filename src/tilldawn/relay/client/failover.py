"""Which relay to dial next, and when. It has no clock and no I/O."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from tilldawn.config.fleet import FailoverSettings
from tilldawn.core.clock import backoff
from tilldawn.relay.address import Address

FIRST_WAIT, QUICK_WAIT, MAX_WAIT = 0.25, 1.0, 10.0
MIN_UPTIME = 2.0
"""A connection that ends sooner counts as a failed attempt."""


@dataclass(frozen=True)
class Attempt:
    """The relay to try next, the wait before it, and its timeout."""

    relay: Address
    wait: float
    timeout: float


class Failover:
    """Chooses among a runner's relays, with backoff and a cooldown for those that failed."""

    def __init__(self, relays: Sequence[Address], settings: FailoverSettings, now: float) -> None:
        self.relays, self._settings = list(relays), settings
        self._current = relays[0]
        self._failed_at: dict[Address, float] = {}
        self._quick_until = -math.inf
        self._spread = 0.0
        self._connected_at = -math.inf
        self._reset(now)

    def _reset(self, now: float) -> None:
        self._since, self._failures, self._waits = now, 0, 0
        self._switch_ends: float | None = None

    def lost(self, now: float) -> None:
        if now - self._connected_at < MIN_UPTIME:
            self.failed(now)
        else:
            self._reset(now)

    def abandon(self, now: float) -> None:
        """Switches away from a relay that works but has no server."""
        self._reset(now)
        self._switch(now)

    def restarting(self, now: float, spread: float) -> None:
        """The relay announced a restart, so for a while its failures do not count."""
        self._quick_until = now + self._settings.restart_window
        self._spread = min(spread, self._settings.restart_window)
        self._reset(self._quick_until)

    def connected(self, now: float) -> None:
        self._connected_at = now
        self._failed_at.pop(self._current, None)
        self._quick_until = -math.inf

    def failed(self, now: float) -> None:
        if now < self._quick_until:
            return
        settings = self._settings
        self._failures += 1
        should_switch = self._failures >= settings.attempts or now - self._since >= settings.after
        if should_switch or self._switch_ends is not None:
            self._switch(now)

    def _switch(self, now: float) -> None:
        settings = self._settings
        self._failed_at[self._current] = now
        if self._switch_ends is None or now >= self._switch_ends:
            self._switch_ends = now + settings.switch_timeout
        cooled_down = [r for r in self.relays if now - self._failed_at.get(r, -math.inf) >= settings.cooldown]
        if cooled_down:
            self._current, self._waits = cooled_down[0], 0
        else:
            # All are cooling down, so take the one that failed longest ago.
            self._current = min(self.relays, key=self._failed_at.__getitem__)

    def next(self, now: float) -> Attempt:
        if now < self._quick_until:
            wait = random.uniform(FIRST_WAIT, QUICK_WAIT) + random.uniform(0, self._spread)
            self._spread = 0.0  # only the first attempt needs the jitter
        else:
            self._waits += 1
            wait = backoff(self._waits, FIRST_WAIT, MAX_WAIT) * random.uniform(0.5, 1)
        timeout = self._settings.attempt_timeout
        left = (self._switch_ends or self._since + self._settings.after) - now - wait
        # Once all relays have failed there is no hurry to switch, so a slow one gets its full timeout.
        if self._current not in self._failed_at:
            timeout = min(timeout, max(left, QUICK_WAIT))
        return Attempt(self._current, wait, timeout)
