"""Notices a process tree that is about to exhaust the machine's disk or memory."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tilldawn.runner.supervisor.system import SYSTEM

MB = 10**6
MAX_RATE = 2000 * MB
"""Bytes a second. The free space is checked often enough to catch a process that is this fast."""
MIN_INTERVAL, MAX_INTERVAL = 0.02, 2.0
LOOK_AHEAD = 0.25
"""Seconds. A resource is scarce if it would reach its floor this soon."""


class ResourceGuard:
    """Watches one resource. It blames its tree only if that took a good part of what went."""

    def __init__(
        self, name: str, floor: int, free: Callable[[], int], used: Callable[[], int | None]
    ) -> None:
        self.name, self._floor, self._free, self._used = name, floor, free, used
        self.due = 0.0
        self._last: tuple[float, int] | None = None
        self._ample = 0
        """What was free at the last look before the resource became scarce."""
        self._baseline: tuple[int, int | None] | None = None
        """What was free, and what the tree had used, when the resource became scarce."""

    def is_exhausting(self, now: float) -> bool:
        if now < self.due:
            return False
        self.due = now + MAX_INTERVAL
        with suppress(OSError):  # the folder is gone
            return self._check(now, self._free())
        return False

    def _check(self, now: float, free: int) -> bool:
        last, self._last = self._last, (now, free)
        rate = max(0, last[1] - free) / (now - last[0]) if last else 0
        self.due = now + min(MAX_INTERVAL, max(MIN_INTERVAL, (free - self._floor) / MAX_RATE))
        if free - rate * LOOK_AHEAD >= self._floor:
            self._baseline, self._ample = None, free
            return False
        if self._baseline is None:
            self._baseline, self.due = (free, self._used()), now + MIN_INTERVAL
            return False
        if (gone := self._baseline[0] - free) < MB and free >= MB:
            return False
        before, used = self._baseline[1], self._used()
        if used is None or before is None:
            return True  # the system does not say who wrote, so every tree is stopped
        took_all_at_once = free < MB and _is_large_share(used, self._ample - free)
        return took_all_at_once or (gone >= MB and _is_large_share(used - before, gone))


def _is_large_share(used: int, gone: int) -> bool:
    return used >= max(MB, gone / 4)


def guards(spec: dict[str, Any]) -> list[ResourceGuard]:
    disk = ResourceGuard(
        "disk", spec["min_disk_mb"] * MB, lambda: shutil.disk_usage(spec["cwd"]).free, SYSTEM.written
    )
    memory = ResourceGuard("memory", spec["min_memory_mb"] * MB, SYSTEM.free_memory, SYSTEM.resident)
    return [guard for guard in (disk, memory) if spec[f"min_{guard.name}_mb"]]
