"""Process trees: telling whether one works, and ending one whole.

psutil is imported where it is used, because most commands end by themselves and leave nothing behind.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

from tilldawn.runner.keeper import MARK

LINUX = sys.platform == "linux"
BUSY_SHARE = 0.02
"""Of one core; idle programs and their timers stay below it."""

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if LINUX else None


def adopt_orphans() -> None:
    """Makes this process the parent of every orphan below it, even of one that called `setsid`."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def identity(pid: int) -> str:
    """Names one process for good, though its pid may be used again; empty if there is none."""
    if LINUX:
        try:
            started = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[19]
        except (OSError, IndexError):
            return ""
        return f"{pid} {started.decode()} {_read('/proc/sys/kernel/random/boot_id').decode().strip()}"
    import psutil

    with suppress(psutil.Error):
        return f"{pid} {psutil.Process(pid).create_time()}"
    return ""


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 4096)
    finally:
        os.close(file)


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def reap(root: int) -> int | None:
    """Collects the children that have ended; returns the exit status of `root` if it is among them."""
    code = None
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1]) if child[0] == root else code
    return code


def has_members(group: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, 0)
        return True
    return False


def adopted() -> list[str]:
    """The identities of this process's own children: the command, and the orphans of its tree."""
    import psutil

    return [identity(process.pid) for process in psutil.Process().children()]


def kill_descendants(root: int, mark: str) -> None:
    """Returns only when nothing that this process started is alive."""
    if not LINUX:
        signal_group(root, signal.SIGKILL)
        kill_strays(mark, [])
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                import psutil

                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
                time.sleep(0.005)


def kill_strays(mark: str, known: list[str]) -> None:
    """Ends a tree that has no keeper: what carries its mark, the `known` processes, and their children."""
    import psutil

    pids = {name.partition(" ")[0] for name in known}
    while True:
        strays: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_known = str(process.pid) in pids and identity(process.pid) in known
                if process not in strays and (is_known or process.environ().get(MARK) == mark):
                    strays |= {process, *process.children(recursive=True)}
        living = 0
        for process in strays:
            with suppress(psutil.NoSuchProcess):
                living += process.status() != psutil.STATUS_ZOMBIE
                with suppress(psutil.AccessDenied):
                    process.kill()
        if not living:
            return
        time.sleep(0.02)


class Work:
    """Tells a quiet tree that works from one that hangs."""

    def __init__(self, count_root: bool) -> None:
        self._count_root = count_root
        self._cpu = 0.0
        self._written = 0

    def advanced(self, root: int, seconds: float) -> bool:
        import psutil

        cpu, written = 0.0, 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, ProcessLookupError):
                times = process.cpu_times()
                if self._count_root or process.pid != root:
                    cpu += times.user + times.system + times.children_user + times.children_system
                # An agent program writes as it retries; its tools run in groups of their own.
                if LINUX and (self._count_root or os.getpgid(process.pid) != root):
                    written += process.io_counters().write_chars
        # Two ticks of the kernel's accounting can fall into any interval, however short.
        advanced = cpu - self._cpu > max(0.025, seconds * BUSY_SHARE) or written > self._written
        self._cpu, self._written = cpu, written
        return advanced
