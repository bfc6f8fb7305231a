"""Process trees: telling whether one works, and ending one whole."""

import os
import signal
import time
from contextlib import suppress

import psutil

from tilldawn.runner.supervisor import MARK
from tilldawn.runner.supervisor.system import SYSTEM

_TOOL_SERVER = "exec-server"
"""Codex's half in the sandbox, which keeps writing to the other half while both wait."""
BUSY_SHARE = 0.02
"""Of one core; idle programs and their timers stay below it."""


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
    """The identities of the processes from which the whole tree can be found again."""
    # Without a subreaper, any descendant may lose its parent and drop out of the tree.
    found = psutil.Process().children(recursive=not SYSTEM.adopts_orphans)
    return [SYSTEM.identity(process.pid) for process in found]


def kill_descendants(root: int, mark: str, known: list[str]) -> None:
    """Returns only when nothing that this process started is alive."""
    if not SYSTEM.adopts_orphans:
        signal_group(root, signal.SIGKILL)
        kill_strays(mark, known)
    wait_until = time.monotonic() + 0.01  # a sandbox's last process is about to end by itself
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if time.monotonic() < wait_until:
                time.sleep(0.0005)
            else:
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
                time.sleep(0.005)


def kill_strays(mark: str, known: list[str]) -> None:
    """Ends a tree that has no supervisor: marked processes, the `known` ones, and their children."""
    pids = {name.partition(" ")[0] for name in known}
    while True:
        strays: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_known = str(process.pid) in pids and SYSTEM.identity(process.pid) in known
                if process not in strays and (is_known or SYSTEM.variable(process, MARK) == mark):
                    strays |= {process, *process.children(recursive=True)}
        living = 0
        for process in strays:
            # One that may not be killed, such as a setuid program, is not waited for.
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    living += 1
        if not living:
            return
        time.sleep(0.02)


class ActivityMonitor:
    """Tells a quiet tree that works from one that hangs."""

    def __init__(self, count_root: bool) -> None:
        self._count_root = count_root
        self._cpu = 0.0
        self._written = 0

    def advanced(self, root: int, seconds: float) -> bool:
        cpu, written = 0.0, 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, ProcessLookupError):
                times = process.cpu_times()
                if self._count_root or process.pid != root:
                    cpu += times.user + times.system + times.children_user + times.children_system
                # An agent program writes as it retries; its tools run in groups of their own.
                is_program = os.getpgid(process.pid) == root or _TOOL_SERVER in process.cmdline()
                if self._count_root or not is_program:
                    written += SYSTEM.written_by(process)
        # Two ticks of the kernel's accounting can fall into any interval, however short.
        advanced = cpu - self._cpu > max(0.025, seconds * BUSY_SHARE) or written > self._written
        self._cpu, self._written = cpu, written
        return advanced
