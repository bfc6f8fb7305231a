"""A server's pulse: the times when it was not there, and whether its disk has room."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from tilldawn.board.scheduling.holds import set_halt
from tilldawn.config import Settings
from tilldawn.core.clock import MINUTE
from tilldawn.db import Record
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import pulses
from tilldawn.journal import Journal, Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts

PULSE_EVERY = 30.0
SILENT_AFTER = 3 * PULSE_EVERY
GONE_AFTER = 10 * MINUTE
MIN_GAP = 5.0
ROOM_TO_GO_ON = 1.2
"""Starts go on only with some room to spare, so that a disk at the limit does not alert over and over."""

_KINDS = ("stale_loop", "loop_crashed", "low_disk", "heartbeat_failing", "bad_settings")
"""Their subjects begin with a server's id, so that each server leaves those of the others alone."""


@dataclass
class Pulse(Record):
    table = pulses

    server: str
    at: float


def free_mb(folder: Path) -> int:
    return shutil.disk_usage(folder).free // 10**6


class UptimeMonitor:
    def __init__(self, journal: Journal, settings: Settings, folder: Path, server: str) -> None:
        self._journal, self._folder, self._server = journal, folder, server
        self._least_mb = settings.oversight.min_free_mb
        self._was_low: bool | None = None
        self._last: tuple[float, float] | None = None
        """The time of the last pulse, on the wall clock and on the one that stands still in sleep."""

    async def pulse(self) -> None:
        self._last = await self._journal.write(self._pulse)

    async def note_sleep(self) -> None:
        """A machine wakes up to a shift that is over, and its report is made before the next pulse."""
        assert self._last
        clock, (at, awake) = self._journal.clock, self._last
        if (clock.now() - at) - (clock.awake() - awake) >= MIN_GAP:
            await self.pulse()

    async def step(self) -> None:
        free = free_mb(self._folder)
        is_low = free < self._least_mb * (ROOM_TO_GO_ON if self._was_low else 1)

        def record(tx: Tx) -> tuple[float, float]:
            if is_low or self._was_low is not False:
                self._tell_of_disk(tx, free if is_low else None)
            return self._pulse(tx)

        self._last, self._was_low = await self._journal.write(record), is_low

    def _pulse(self, tx: Tx) -> tuple[float, float]:
        awake, known = self._journal.clock.awake(), Pulse.fetch(tx.db, select(pulses))
        others = [pulse for pulse in known if pulse.server != self._server]
        # There is a gap only if no server on this database was there.
        if known and all(tx.now - pulse.at > SILENT_AFTER for pulse in others):
            why, since = self._absence(tx, max(pulse.at for pulse in known), awake)
            if tx.now - since >= MIN_GAP:
                tx.emit("server.gap", since=since, until=tx.now, why=why)
        own = next((pulse for pulse in known if pulse not in others), Pulse(self._server, tx.now))
        own.at = tx.now
        own.save(tx.db)
        for gone in (pulse for pulse in others if tx.now - pulse.at > GONE_AFTER):
            set_halt(tx, f"disk {gone.server}", None)
            for kind in _KINDS:
                reconcile_alerts(tx, kind, [], gone.server)
            gone.delete(tx.db)
        return tx.now, awake

    def _absence(self, tx: Tx, last_pulse: float, awake: float) -> tuple[str, float]:
        """Why this server would have been away, and since when."""
        if self._last is None:
            # A server that was killed lived on after its last pulse. The newest events are this start's.
            earlier = select(events.c.at).where(events.c.at <= tx.now - MIN_GAP)
            return "down", max(last_pulse, tx.db.scalar(earlier.order_by(events.c.id.desc()).limit(1)) or 0)
        if (passed := awake - self._last[1]) > SILENT_AFTER:
            return "unresponsive", last_pulse
        return "asleep", last_pulse + passed

    def _tell_of_disk(self, tx: Tx, free: int | None) -> None:
        """`free` is None while there is enough."""
        set_halt(tx, f"disk {self._server}", None if free is None else "waiting: the disk is nearly full")
        wanted = []
        if free is not None:
            said = f"Only {free:,} MB are free in {self._folder}, so no cards start.\nThey go on at "
            said += f"{self._least_mb * ROOM_TO_GO_ON:,.0f} MB; `tilldawn clean` removes finished worktrees."
            wanted.append(Alert("low_disk", self._server, said))
        reconcile_alerts(tx, "low_disk", wanted, self._server)
