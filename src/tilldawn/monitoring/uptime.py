"""Records a server's downtime, and watches its free disk space."""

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
from tilldawn.runner.disk import DiskSpace

PULSE_EVERY = 30.0
SILENT_AFTER = 3 * PULSE_EVERY
GONE_AFTER = 10 * MINUTE
MIN_GAP = 5.0

_SERVER_ALERT_KINDS = ("stale_loop", "loop_crashed", "low_disk", "heartbeat_failing", "bad_settings")
"""Their subjects begin with a server's id, so that each server resolves only its own."""


@dataclass
class Pulse(Record):
    """When a server was last known to be up."""

    table = pulses

    server: str
    at: float


class UptimeMonitor:
    """Writes this server's pulse, records gaps between pulses, and halts starts while the disk is low."""

    def __init__(self, journal: Journal, settings: Settings, folder: Path, server: str) -> None:
        self._journal, self._server = journal, server
        self._disk = DiskSpace(folder, settings.oversight.min_free_mb)
        self._was_low: bool | None = None
        self._last: tuple[float, float] | None = None
        """The time of the last pulse, on the wall clock and on the monotonic clock, which stops in sleep."""

    async def pulse(self) -> None:
        self._last = await self._journal.write(self._pulse)

    async def record_sleep(self) -> None:
        """Records a sleep at once: on waking, a shift's report can be made before the next pulse."""
        assert self._last
        clock, (at, awake) = self._journal.clock, self._last
        if (clock.now() - at) - (clock.awake() - awake) >= MIN_GAP:
            await self.pulse()

    async def step(self) -> None:
        self._disk.check()
        is_low = self._disk.shortage is not None

        def record(tx: Tx) -> tuple[float, float]:
            if is_low or self._was_low is not False:
                self._report_disk(tx, self._disk.shortage)
            return self._pulse(tx)

        self._last, self._was_low = await self._journal.write(record), is_low

    def _pulse(self, tx: Tx) -> tuple[float, float]:
        awake, known = self._journal.clock.awake(), Pulse.fetch(tx.db, select(pulses))
        others = [pulse for pulse in known if pulse.server != self._server]
        # There is a gap only if no server on this database was up.
        if known and all(tx.now - pulse.at > SILENT_AFTER for pulse in others):
            why, since = self._downtime(tx, max(pulse.at for pulse in known), awake)
            if tx.now - since >= MIN_GAP:
                tx.emit("server.gap", since=since, until=tx.now, why=why)
        own = next((pulse for pulse in known if pulse not in others), Pulse(self._server, tx.now))
        own.at = tx.now
        own.save(tx.db)
        for gone in (pulse for pulse in others if tx.now - pulse.at > GONE_AFTER):
            set_halt(tx, f"disk {gone.server}", None)
            for kind in _SERVER_ALERT_KINDS:
                reconcile_alerts(tx, kind, [], gone.server)
            gone.delete(tx.db)
        return tx.now, awake

    def _downtime(self, tx: Tx, last_pulse: float, awake: float) -> tuple[str, float]:
        """The likely reason for a gap in this server's pulses, and when it began."""
        if self._last is None:
            # A killed server may have written events after its last pulse. Skip those of this start.
            earlier = select(events.c.at).where(events.c.at <= tx.now - MIN_GAP)
            return "down", max(last_pulse, tx.db.scalar(earlier.order_by(events.c.id.desc()).limit(1)) or 0)
        if (passed := awake - self._last[1]) > SILENT_AFTER:
            return "unresponsive", last_pulse
        return "asleep", last_pulse + passed

    def _report_disk(self, tx: Tx, shortage: str | None) -> None:
        set_halt(tx, f"disk {self._server}", shortage and "waiting: the disk is nearly full")
        wanted = [Alert("low_disk", self._server, shortage)] if shortage else []
        reconcile_alerts(tx, "low_disk", wanted, self._server)
