"""The process calls that differ between operating systems, behind one interface."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import psutil

_PR_SET_CHILD_SUBREAPER = 36


class Portable:
    """What works on macOS and on any other POSIX system that psutil supports."""

    adopts_orphans = False

    def adopt_orphans(self) -> None:
        """Makes this process the parent of every orphan below it, where the system can."""

    def identity(self, pid: int) -> str:
        """Names one process for good, though its pid may be used again; empty if there is none."""
        with suppress(psutil.Error):
            return f"{pid} {psutil.Process(pid).create_time()}"
        return ""

    def variable(self, process: psutil.Process, name: str) -> str | None:
        """From another process's environment; None if that cannot be read."""
        # On macOS, sysctl(KERN_PROCARGS2) fails for a process that is exiting, with any of these.
        with suppress(psutil.Error, OSError, SystemError):
            return process.environ().get(name)
        return None

    def written_by(self, process: psutil.Process) -> int:
        """Bytes, where the system counts them for each process."""
        return 0

    def written(self) -> int | None:
        """The bytes that this process's descendants have written to disks; None if unknown."""
        return None

    def resident(self) -> int:
        """The bytes of memory that this process's descendants hold."""
        return _sum_over_descendants(lambda process: process.memory_info().rss)

    def free_memory(self) -> int:
        return int(psutil.virtual_memory().available)


class Linux(Portable):
    """Adds a child subreaper, I/O counters and cgroup limits, and reads /proc where that is cheaper."""

    adopts_orphans = True

    def __init__(self) -> None:
        self._prctl = ctypes.CDLL(None).prctl

    def adopt_orphans(self) -> None:
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def identity(self, pid: int) -> str:
        try:
            started = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[19]
        except (OSError, IndexError):
            return ""
        return f"{pid} {started.decode()} {_read('/proc/sys/kernel/random/boot_id').decode().strip()}"

    def written_by(self, process: psutil.Process) -> int:
        return int(process.io_counters().write_chars)

    def written(self) -> int:
        return _sum_over_descendants(self.written_by)

    def free_memory(self) -> int:
        free = _field(_read("/proc/meminfo"), b"MemAvailable:") * 1024
        for group, limit in self._memory_limits:
            stat = _read(f"{group}/memory.stat")
            reclaimable = _field(stat, b"\ninactive_file") + _field(stat, b"\nactive_file")  # the page cache
            free = min(free, limit - int(_read(f"{group}/memory.current")) + reclaimable)
        return free

    @cached_property
    def _memory_limits(self) -> list[tuple[str, int]]:
        """Of this process's cgroup and those above it, as in a container or a systemd unit."""
        limits = []
        with suppress(OSError):
            parts = _read("/proc/self/cgroup").decode().rpartition("0::")[2].strip().rstrip("/").split("/")
            for depth in range(len(parts)):
                with suppress(OSError, ValueError):  # no controller, or "max"
                    group = "/sys/fs/cgroup" + "/".join(parts[: depth + 1])
                    limits.append((group, int(_read(f"{group}/memory.max"))))
        return limits


def _sum_over_descendants(measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            total += measure(process)
    return total


def _field(text: bytes, name: bytes) -> int:
    return int(text.partition(name)[2].split(maxsplit=1)[0])


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 8192)
    finally:
        os.close(file)


SYSTEM = Linux() if sys.platform == "linux" else Portable()
