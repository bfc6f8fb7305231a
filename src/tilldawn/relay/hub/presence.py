"""Who is online in one network. It has no clock and no I/O."""

import heapq
import math
from collections import Counter

from tilldawn.config.fleet import PresenceSettings
from tilldawn.relay.frames import LARGE_FRAME, HostEntry

MAX_TABLE_SIZE = LARGE_FRAME - (4 << 20)
"""Bytes of entries in one network. The rest of a frame is for the names of those that have left."""
MAX_ORDINARY_ENTRY = 1 << 10
"""Larger entries are accepted only while the table is half empty, so they cannot fill it."""


class PresenceTable:
    """The online runners of one network, with delayed departures and batched changes."""

    def __init__(self, settings: PresenceSettings) -> None:
        self._settings = settings
        self.online: dict[str, HostEntry] = {}
        self._size = 0
        self._connections = Counter[str]()
        self._leaves_at: dict[str, float] = {}
        self._departures: list[tuple[float, str]] = []
        self._changed: set[str] = set()
        self._flush_at = math.inf

    def has_room(self, host: str, entry: HostEntry) -> bool:
        size, before = _size(host, entry), _size(host, self.online.get(host))
        room = MAX_TABLE_SIZE if size <= MAX_ORDINARY_ENTRY else MAX_TABLE_SIZE // 2
        return size <= before or self._size - before + size <= room

    def connect(self, host: str, entry: HostEntry, now: float) -> None:
        self._connections[host] += 1
        self._leaves_at.pop(host, None)
        self.announce(host, entry, now)

    def announce(self, host: str, entry: HostEntry, now: float) -> None:
        if self.online.get(host) != entry:
            self._size += _size(host, entry) - _size(host, self.online.get(host))
            self.online[host] = entry
            self._mark_changed(host, now)

    def disconnect(self, host: str, since: float) -> None:
        self._connections[host] -= 1
        if not self._connections[host]:
            del self._connections[host]
            self._leaves_at[host] = since + self._settings.longest_absence
            heapq.heappush(self._departures, (self._leaves_at[host], host))

    def remove(self, host: str, now: float) -> None:
        """Marks a host offline without the usual delay."""
        self._leaves_at.pop(host, None)
        if entry := self.online.pop(host, None):
            self._size -= _size(host, entry)
            self._mark_changed(host, now)

    def advance(self, now: float) -> dict[str, HostEntry | None]:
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

    def _mark_changed(self, host: str, now: float) -> None:
        self._changed.add(host)
        self._flush_at = min(self._flush_at, now + self._settings.batch)


def _size(host: str, entry: HostEntry | None) -> int:
    return len(f'"{host}":{entry.model_dump_json()},'.encode()) if entry else 0
