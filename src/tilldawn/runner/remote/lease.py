"""The runner's side of its lease, and the lease watchdog that enforces it.

Supervisors outlive a runner that is killed or frozen, so the lease watchdog is a process of its own. It loads
next to nothing, and ends when the runner and all of its supervisors have.
"""

import fcntl
import json
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tilldawn.core import subprocesses
from tilldawn.core.home import Home, write_json
from tilldawn.runner.supervisor import STOP
from tilldawn.runner.supervisor.control import signal_supervisors

POLL_EVERY = 0.5
EXPIRED_MARKER = "lapsed"
"""A file in a run's folder. A later renewal does not revive a run that has it."""
_COUNTS_SLEEP = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Timestamp(NamedTuple):
    """A time on two clocks: one cannot be set back, and the other survives a reboot."""

    since_boot: float
    wall_clock: float

    @classmethod
    def now(cls) -> "Timestamp":
        return cls(time.clock_gettime(_COUNTS_SLEEP), time.time())


class Lease:
    """How long this runner may work without hearing from a server. It is kept in a file."""

    def __init__(self, home: Home) -> None:
        self._home, self._file = home, home.state / "lease.json"

    def has_expired(self) -> bool:
        try:
            until = Timestamp(*json.loads(self._file.read_bytes()))
        except FileNotFoundError:
            return True
        return any(now >= end for now, end in zip(Timestamp.now(), until, strict=True))

    def extend(self, asked_at: Timestamp, seconds: float) -> None:
        """Counts from the time of the request, so the runner's lease ends before the server's."""
        self.enforce()
        write_json(self._file, [at + seconds for at in asked_at])

    def enforce(self) -> None:
        for run in self._home.runs.glob("*") if self.has_expired() else ():
            with suppress(OSError):
                (run / EXPIRED_MARKER).touch()
            signal_supervisors(run, STOP)

    @contextmanager
    def with_watchdog(self) -> Iterator[None]:
        argv = subprocesses.command(__name__, str(self._home.root))
        with (self._home.state / "supervisors.log").open("ab") as errors:
            watchdog = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=errors, stderr=errors, cwd="/", start_new_session=True
            )
        assert watchdog.stdin
        with watchdog.stdin:
            yield

    def watch(self) -> None:
        # Standard input closes when the runner exits.
        while not select.select([sys.stdin], [], [], POLL_EVERY)[0]:
            self.enforce()
        with (self._home.state / "watchdog.lock").open("a") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # one orphaned watchdog is enough
            while any(signal_supervisors(run, b"") for run in self._home.runs.glob("*")):
                self.enforce()
                time.sleep(POLL_EVERY)


if __name__ == "__main__":
    Lease(Home(Path(sys.argv[1]))).watch()
