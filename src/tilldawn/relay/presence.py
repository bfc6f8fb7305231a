"""Who is online in one network. It has no clock and no I/O."""

import heapq
import math
from collections import Counter

from tilldawn.config.fleet import PresenceSettings
from tilldawn.relay.frames import Entry


class Hosts:
    def __init__(self, settings: PresenceSettings) -> None:
        self._settings = settings
        self.online: dict[str, Entry] = {}
        self._connections = Counter[str]()
        self._leaves_at: dict[str, float] = {}
        self._departures: list[tuple[float, str]] = []
        self._changed: set[str] = set()
        self._flush_at = math.inf

    def connect(self, host: str, entry: Entry, now: float) -> None:
        self._connections[host] += 1
        self._leaves_at.pop(host, None)
        self.announce(host, entry, now)

    def announce(self, host: str, entry: Entry, now: float) -> None:
        if self.online.get(host) != entry:
            self.online[host] = entry
            self._note(host, now)

    def disconnect(self, host: str, since: float) -> None:
        self._connections[host] -= 1
        if not self._connections[host]:
            del self._connections[host]
            self._leaves_at[host] = since + self._settings.longest_absence
            heapq.heappush(self._departures, (self._leaves_at[host], host))

    def remove(self, host: str, now: float) -> None:
        """Offline at once."""
        self._leaves_at.pop(host, None)
        if self.online.pop(host, None) is not None:
            self._note(host, now)

    def advance(self, now: float) -> dict[str, Entry | None]:
        """The changes that are due to be pushed, merged."""
        while self._departures and self._departures[0][0] <= now:
            at, host = heapq.heappop(self._departures)
            if self._leaves_at.get(host) == at:
                self.remove(host, now)
        if now < self._flush_at:
            return {}
        changed, self._changed, self._flush_at = self._changed, set(), math.inf
        return {host: self.online.get(host) for host in changed}

    @property
    def due(self) -> float:
        """When `advance` may next have something to do."""
        return min(self._flush_at, self._departures[0][0] if self._departures else math.inf)

    def _note(self, host: str, now: float) -> None:
        self._changed.add(host)
        self._flush_at = min(self._flush_at, now + self._settings.batch)
