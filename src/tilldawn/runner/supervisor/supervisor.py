"""A supervisor's main loop: starts the command, watches it, and records how it ended."""

import json
import math
import os
import re
import select
import signal
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from tilldawn.runner.log import Log
from tilldawn.runner.supervisor import HOLD_TIMERS, READ_ALLOWANCE, RUN_TIMERS, STOP, process_tree, resources
from tilldawn.runner.supervisor.allowance import AllowanceMonitor
from tilldawn.runner.supervisor.output import LineWriter
from tilldawn.runner.supervisor.system import SYSTEM

GRACE = 5.0
"""Seconds from the stop signal to SIGKILL."""
LINGER = 30.0
"""How long a program may idle after it has printed its result."""
MAX_SAMPLE = 10.0


def supervise(spec_file: int, stdin: int, alive: int, orders: int) -> float:
    """Returns how long the command took."""
    spec = json.loads(os.pread(spec_file, os.fstat(spec_file).st_size, 0))
    SYSTEM.adopt_orphans()
    with ExitStack() as cleanup:
        ending = Supervisor(spec, orders, cleanup).run(stdin)
    # A full disk is no reason to forget how the command ended.
    while not _record(spec["files"], ending):
        time.sleep(1)
    with suppress(OSError):  # no runner is reading
        os.write(alive, b".")  # kqueue on macOS reports data on a FIFO, but not its end
    return float(ending["seconds"])


def _record(files: str, ending: dict[str, Any]) -> bool:
    """Not synced, since the command's own files are not either: after a power cut it counts as lost."""
    try:
        file = os.open(f"{files}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            os.write(file, json.dumps(ending).encode())
        finally:
            os.close(file)
        os.replace(f"{files}.new", f"{files}.exit")
    except FileNotFoundError:
        pass  # the run's folder was removed, so nobody is left to tell
    except OSError:
        return False
    return True


class Supervisor:
    """Runs one command: logs its output and enforces its limits, on a clock that pauses during sleep."""

    def __init__(self, spec: dict[str, Any], orders: int, cleanup: ExitStack) -> None:
        """`cleanup` leaves the process ready for another command."""
        self._spec, self._orders, self._cleanup = spec, orders, cleanup
        self._log = cleanup.enter_context(closing(Log(spec["log"])))
        self._pattern = re.compile(spec["progress"].encode()) if spec["progress"] else None
        self._channels: dict[int, LineWriter] = {}
        self._began = self._progressed = self._sampled = time.monotonic()
        self._deadline = self._began + spec["timeout"]
        self._held_since: float | None = None
        self._concluded = self._has_background_tasks = self._has_declared = False
        self._awaits_model = False
        """No tool is running, so whatever its processes do is no work."""
        self._spending = AllowanceMonitor(spec) if self._pattern else None
        self._resource_guards = resources.guards(spec)
        self._work = process_tree.ActivityMonitor(count_root=self._pattern is None)
        self._reason: str | None = None
        self._kill_at = 0.0
        self._known: set[str] = set()

    def run(self, stdin: int) -> dict[str, Any]:
        spec = self._spec
        heading = LineWriter("note", spec["secrets"])
        self._write(heading.feed(spec["heading"].encode()) + heading.flush())
        start = {"at": time.time(), "awake": self._began, "offset": self._log.size, "mark": spec["mark"]}
        self._started = os.open(f"{spec['files']}.start", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._cleanup.callback(os.close, self._started)
        os.write(self._started, json.dumps(start).encode() + b"\n")
        try:
            process = self._spawn(stdin)
        except OSError as error:
            self._write(LineWriter("err", []).feed(f"{error}\n".encode(errors="replace")))
            code, at = 127 if isinstance(error, FileNotFoundError) else 126, time.time()
        else:
            self._record_processes([SYSTEM.identity(process.pid)])
            code, at = self._watch(process.pid), time.time()
            self._wait_for_group(process.pid)
            process_tree.kill_descendants(process.pid, spec["mark"], [*self._known])
            self._drain()
        seconds = time.monotonic() - self._began
        return {"code": code, "reason": self._reason, "at": at, "seconds": seconds, "offset": self._log.size}

    def _spawn(self, stdin: int) -> subprocess.Popen[bytes]:
        spec = self._spec
        out, err = os.pipe(), os.pipe()
        self._channels = {
            out[0]: LineWriter(spec["channel"], spec["secrets"]),
            err[0]: LineWriter("err", spec["secrets"]),
        }
        self._stdout = out[0]
        # Signals wake the `select` below through this pipe.
        self._signals, wake = os.pipe()
        for descriptor in (out[0], err[0], self._signals, wake):
            self._cleanup.callback(os.close, descriptor)
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._cleanup.callback(signal.set_wakeup_fd, -1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        try:
            return subprocess.Popen(
                spec["argv"], stdin=stdin, stdout=out[1], stderr=err[1], cwd=spec["cwd"], env=spec["env"],
                start_new_session=True,
            )  # fmt: skip
        finally:
            os.close(out[1])
            os.close(err[1])

    def _watch(self, root: int) -> int:
        """Until the command's first process ends; returns its exit status, negative for a signal."""
        sample = min(MAX_SAMPLE, self._spec["stall"] / 4)
        while (code := process_tree.reap(root)) is None:
            now = time.monotonic()
            if now - self._sampled >= sample:
                if self._work.advanced(root, now - self._sampled) and not self._awaits_model:
                    self._progressed = now
                self._sampled = now
                self._record_processes(process_tree.adopted())
            due = self._enforce_allowance(root, now), self._check_resources(root, now), self._sampled + sample
            wake_at = min(*due, self._enforce_limits(root, now))
            sources = [self._signals, self._orders, *self._channels]
            for source in select.select(sources, [], [], max(0, wake_at - now))[0]:
                if source == self._orders:
                    self._handle_control(root, os.read(source, 1))
                elif source != self._signals:
                    self._relay(source)
                elif signal.SIGTERM in os.read(source, 4096):
                    self._end(root, "lost")  # the machine is shutting down
        return code

    def _record_processes(self, identities: list[str]) -> None:
        """Lets the runner find these processes if this supervisor is killed."""
        with suppress(OSError):
            os.write(self._started, "".join(f"{name}\n" for name in set(identities) - self._known).encode())
        self._known = set(identities)

    def _wait_for_group(self, root: int) -> None:
        """Waits for the process group: a shell dies at the stop signal, while its children may clean up."""
        while time.monotonic() < self._kill_at and process_tree.has_members(root):
            for source in select.select(list(self._channels), [], [], 0.02)[0]:
                self._relay(source)
            process_tree.reap(root)

    def _enforce_allowance(self, root: int, now: float) -> float:
        """Returns when to look again."""
        if self._spending is None:
            return math.inf
        self._write(self._spending.poll())
        if self._spending.is_used_up and not self._concluded:
            self._end(root, "allowance")
        return now + (self._spending.poll_every or math.inf)

    def _check_resources(self, root: int, now: float) -> float:
        """Returns when to look again."""
        for guard in self._resource_guards:
            if guard.is_exhausting(now):
                self._reason, self._kill_at = guard.name, now  # a grace period would use up the rest
        return min((guard.due for guard in self._resource_guards), default=math.inf)

    def _enforce_limits(self, root: int, now: float) -> float:
        """Returns when to look again."""
        if self._spec["stop_at"] and time.time() >= self._spec["stop_at"]:
            self._end(root, "stopped")
        if self._reason is None and self._held_since is None:
            # After `finish` or `ask`, a background task is not waited for: it may be a dev server.
            is_over = self._concluded and (self._has_declared or not self._has_background_tasks)
            quiet_until = self._progressed + min(self._spec["stall"], LINGER if is_over else math.inf)
            if now < min(quiet_until, self._deadline):
                return min(quiet_until, self._deadline)
            self._end(
                root, "lingered" if self._concluded else "timeout" if now >= self._deadline else "stalled"
            )
        if self._reason and now >= self._kill_at:
            process_tree.signal_group(root, signal.SIGKILL)
        return self._kill_at if now < self._kill_at else now + 1

    def _handle_control(self, root: int, signal_byte: bytes) -> None:
        now = time.monotonic()
        if signal_byte == STOP:
            self._end(root, "stopped")
        elif signal_byte == READ_ALLOWANCE and self._spending:
            with suppress(OSError, ValueError), open(f"{self._spec['files']}.allowance", "rb") as file:
                self._spending.allowance = json.load(file)
        elif signal_byte == HOLD_TIMERS and self._held_since is None:
            self._held_since = now
        elif signal_byte == RUN_TIMERS and self._held_since is not None:
            self._deadline += now - self._held_since
            self._progressed, self._held_since = now, None

    def _end(self, root: int, reason: str) -> None:
        if self._reason is None:
            self._reason, self._kill_at = reason, time.monotonic() + GRACE
            process_tree.signal_group(root, self._spec["stop_signal"])

    def _relay(self, source: int) -> None:
        data = os.read(source, 1 << 16)
        lines = self._channels[source].feed(data) if data else self._channels.pop(source).flush()
        self._write(self._spending.feed(lines) if self._spending and source == self._stdout else lines)
        if self._pattern is None:
            self._progressed = time.monotonic()
        elif source == self._stdout:
            for match in self._pattern.finditer(lines):
                self._progressed, self._concluded = time.monotonic(), match.lastgroup == "final"
                self._has_declared |= match.lastgroup == "declared"
                if match.lastgroup in ("busy", "idle"):
                    self._has_background_tasks = match.lastgroup == "busy"
                elif match.lastgroup in ("model", "tool"):
                    self._awaits_model = match.lastgroup == "model"

    def _drain(self) -> None:
        # Not until end of file: a pipe may have been handed to a process outside the tree.
        until = time.monotonic() + 1
        while self._channels and time.monotonic() < until:
            for source in select.select(list(self._channels), [], [], 0.1)[0]:
                self._relay(source)
        for channel in self._channels.values():
            self._write(channel.flush())
        if self._spending:
            self._write(self._spending.poll())

    def _write(self, lines: bytes) -> None:
        # On a full disk the log gets a gap, and the work goes on.
        with suppress(OSError):
            self._log.append(lines)
