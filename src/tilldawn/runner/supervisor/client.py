"""The runner's side of a supervisor: starts a command once, and finds it again after a restart."""

import asyncio
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tilldawn.core import subprocesses
from tilldawn.core.home import write_json
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Allowance
from tilldawn.runner.supervisor import MARK, READ_ALLOWANCE, RUN_TIMERS, STOP, process_tree

POLL_EVERY = 1.0
"""For a supervisor that was killed: on macOS, nothing wakes the reader of its FIFO."""


@dataclass(frozen=True)
class CommandSpec:
    """A command for a supervisor to run, with its limits."""

    heading: str
    argv: list[str]
    cwd: str
    env: dict[str, str]
    log: str
    timeout: float
    stall: float
    secrets: list[str] = field(default_factory=list)
    channel: str = "out"
    progress: str | None = None
    stop_signal: int = signal.SIGTERM
    stop_at: float | None = None
    """A time of day at which to stop it."""
    lock: int | None = None
    """An open file for the supervisor to hold for as long as it lives."""
    allowance: dict[str, float | None] = field(default_factory=dict)
    session_folder: str | None = None
    """Where an agent program records its usage, if not in its output."""
    min_disk_mb: int = 0
    min_memory_mb: int = 0


@dataclass(frozen=True)
class Start:
    """What a supervisor records before it starts its command."""

    at: float
    awake: float
    offset: int
    mark: str
    known: list[str]
    """The identities of the processes that the supervisor has seen."""


@dataclass(frozen=True)
class Exit:
    """What a supervisor records when its command's whole process tree has ended."""

    code: int | None
    reason: str | None
    """Why it was ended: `stopped`, `timeout`, `stalled`, `lost`, `allowance`, `disk`, `memory`, or
    `lingered` after printing its result."""
    at: float
    seconds: float
    offset: int | None

    @property
    def ok(self) -> bool:
        return self.code == 0 and self.reason is None

    @property
    def outcome(self) -> Outcome | None:
        """None if the command's own result decides."""
        if self.reason in (None, "lingered"):
            return None
        return Outcome.STOPPED if self.reason in ("allowance", "disk", "memory") else Outcome(self.reason)


class ForkServer:
    """The process that supervisors are forked from. It ends with the runner; they do not."""

    def __init__(self, errors: Path, env: dict[str, str]) -> None:
        self._errors, self._env = errors, env
        self._process: subprocess.Popen[bytes] | None = None

    def fork(self, descriptors: list[int]) -> None:
        self.open()
        socket.send_fds(self._socket, [b"k"], descriptors)

    def open(self) -> None:
        if self._process and self._process.poll() is None:
            return
        self.close()
        self._socket, theirs = socket.socketpair()
        with theirs, self._errors.open("ab") as errors:
            self._process = subprocess.Popen(
                subprocesses.command("tilldawn.runner.supervisor"),
                stdin=theirs.fileno(),
                stdout=errors,
                stderr=errors,
                env=self._env,
                cwd="/",
                start_new_session=True,
            )

    def close(self) -> None:
        if self._process:
            self._socket.close()
            self._process.wait()
            self._process = None


class SupervisedCommand:
    """The runner's handle on one command and its supervisor."""

    def __init__(self, fork_server: ForkServer, files: str) -> None:
        self._fork_server, self._files = fork_server, files
        self._start: Start | None = None
        self._alive: int | None = None

    @property
    def start(self) -> Start | None:
        if self._start is None:
            with suppress(FileNotFoundError, ValueError):
                fields, *known = _read(f"{self._files}.start").split("\n")
                self._start = Start(**json.loads(fields), known=known)
        return self._start

    def attach(self) -> bool:
        """Finds the supervisor of an earlier try. False if the command has yet to start."""
        try:
            alive = os.open(f"{self._files}.alive", os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return False
        if _is_held_open(alive):
            self._alive = alive
            self.tell(RUN_TIMERS)
            return True
        os.close(alive)
        return self.start is not None

    def launch(self, spec: CommandSpec, stdin: bytes) -> None:
        mark = secrets.token_hex(8)
        described = vars(spec) | {"files": self._files, "mark": mark, "env": spec.env | {MARK: mark}}
        for name in ("orders", "alive"):
            with suppress(FileExistsError):
                os.mkfifo(f"{self._files}.{name}", 0o600)
        self._alive = os.open(f"{self._files}.alive", os.O_RDONLY | os.O_NONBLOCK)
        with ExitStack() as stack:
            # The FIFOs are open from here on, also while in flight, so no restart can miss this supervisor.
            descriptors = [
                stack.enter_context(_unnamed_file(json.dumps(described).encode())),
                stack.enter_context(_unnamed_file(stdin)),
                stack.enter_context(_opened(f"{self._files}.alive", os.O_WRONLY)),
                stack.enter_context(_opened(f"{self._files}.orders", os.O_RDWR)),
            ]
            self._fork_server.fork(descriptors if spec.lock is None else [*descriptors, spec.lock])

    def tell(self, signal_byte: bytes) -> None:
        with suppress(OSError), _opened(f"{self._files}.orders", os.O_WRONLY | os.O_NONBLOCK) as orders:
            os.write(orders, signal_byte)

    def lower_allowance(self, allowance: Allowance) -> None:
        try:
            write_json(Path(f"{self._files}.allowance"), allowance.model_dump())
        except OSError:
            self.tell(STOP)
        else:
            self.tell(READ_ALLOWANCE)

    async def wait(self) -> Exit:
        """Returns when the whole tree is dead."""
        if self._alive is not None:
            loop, readable = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(self._alive, readable.set)
            try:
                while _is_held_open(self._alive):
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_EVERY):
                            await readable.wait()
                    readable.clear()
            finally:
                loop.remove_reader(self._alive)
                os.close(self._alive)
                self._alive = None
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave it empty
            return Exit(**json.loads(_read(f"{self._files}.exit")))
        self._start = None
        if start := self.start:
            await asyncio.to_thread(process_tree.kill_strays, start.mark, start.known)
        return Exit(None, "lost", time.time(), 0, None)


async def stop_all(fork_server: ForkServer, files: Path) -> None:
    """Ends every live command in a run's folder, whichever release started it."""
    for alive in files.glob("*.alive"):
        step = SupervisedCommand(fork_server, str(alive.with_suffix("")))
        if step.attach():
            step.tell(STOP)
            await step.wait()


def _is_held_open(fifo: int) -> bool:
    try:
        os.read(fifo, 1)
    except BlockingIOError:
        return True
    return False


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode()


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _unnamed_file(content: bytes) -> Iterator[int]:
    """Secrets and prompts reach a supervisor without a name on disk, and without a pipe that could fill."""
    with _new_file() as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def _new_file() -> IO[bytes]:
    if sys.platform == "linux":  # a file in memory costs a fraction of one on a journalling file system
        return open(os.memfd_create("tilldawn"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
