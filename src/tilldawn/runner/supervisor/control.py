"""Reaches supervisors through their FIFOs. That needs no server, no database and no room on the disk."""

import os
import time
from contextlib import suppress
from pathlib import Path

from tilldawn.runner.supervisor import STOP

STOP_TIMEOUT = 8.0


def signal_supervisors(run: Path, signal_byte: bytes) -> int:
    """Returns how many are alive: a FIFO without a reader cannot be opened."""
    alive = 0
    for path in run.glob("*.orders"):
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as orders:
            alive += 1
            orders.write(signal_byte)
    return alive


def stop_commands(runs: Path) -> None:
    """Stops the commands of every run. On a full disk a supervisor outlives its command, hence the limit."""
    deadline = time.monotonic() + STOP_TIMEOUT
    while sum(signal_supervisors(run, STOP) for run in runs.glob("*")) and time.monotonic() < deadline:
        time.sleep(0.1)
