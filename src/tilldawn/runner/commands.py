"""Runs one job's commands, each under a supervisor and in the job's sandbox.

Each command and each remembered value is kept under a name in the job's own folder. After a restart the
job runs again from the top, and finds what was done already instead of repeating it.
"""

import asyncio
import fcntl
import fnmatch
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from tilldawn.agents.adapter import OutputParser
from tilldawn.core.clock import format_duration
from tilldawn.git import removal
from tilldawn.protocol.jobs import Job, JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.runner import environment, secret_forms
from tilldawn.runner.job_sandbox import JobSandbox, NetworkAccess
from tilldawn.runner.log import Log
from tilldawn.runner.machine import Machine
from tilldawn.runner.supervisor import STOP
from tilldawn.runner.supervisor.client import CommandSpec, Exit, SupervisedCommand, stop_all
from tilldawn.runner.workspace.choice import folder_for

T = TypeVar("T")


class JobEnded(Exception):
    """Ends a job in the middle of a step."""

    def __init__(self, outcome: Outcome, error: str | None = None, how: str = "") -> None:
        self.outcome, self.error, self.how = outcome, error, how


@dataclass(frozen=True)
class CommandResult:
    """A command that has ended, with the end of its output."""

    exit: Exit
    lines: list[tuple[str, str]]
    how: str
    """Such as "exited with status 1"."""

    @property
    def output(self) -> str:
        return "\n".join(text for _, text in self.lines)

    def read(self, parser: OutputParser) -> OutputParser:
        for line in self.lines:
            parser.feed(*line)
        return parser

    def unless_interrupted(self, name: str) -> Self:
        """Ends the job if the command was stopped or lost, since its status then says nothing."""
        if self.exit.outcome is Outcome.STOPPED or self.exit.outcome is Outcome.LOST:
            raise JobEnded(self.exit.outcome, how=f"the {name} {self.how}")
        return self


class JobCommands:
    """A job's folder, environment, sandbox and log, and the commands that run there."""

    def __init__(self, machine: Machine, job: Job, files: Path) -> None:
        self.machine, self.job, self.files = machine, job, files
        self.folder = folder_for(machine.home, job, machine.git)
        self.is_sandboxed = job.sandbox.is_wanted and machine.agent(job.options.agent or "").sandbox
        self.log_folder = machine.home.logs / job.log
        self.log = Log(self.log_folder)
        self.ended_at: float | None = None
        self.exhausted: Literal["disk", "memory"] | None = None
        """What a command was about to use up when it was stopped."""
        self._seconds = 0.0
        self._live: dict[str, SupervisedCommand] = {}
        self._memo: dict[str, Any] = {}
        self._is_new = set(os.listdir(files)) <= {"job"}
        """No command has been launched, so there are no files to look for."""
        with suppress(FileNotFoundError):
            for line in () if self._is_new else (files / "memo").read_bytes().splitlines():
                with suppress(ValueError):  # a crash cut it short, so what it notes is done again
                    self._memo |= json.loads(line)
        self.is_stopping = bool(self.recall("stop"))
        """While this is set, no command starts."""

    @property
    def seconds(self) -> float:
        starts = [process.start.awake for process in self._live.values() if process.start]
        return self._seconds + (time.monotonic() - min(starts) if starts else 0)

    def has_begun(self, name: str) -> bool:
        """Takes a command's name, or a pattern with `*`."""
        return not self._is_new and bool(fnmatch.filter(os.listdir(self.files), f"{name}.start"))

    def recall(self, name: str) -> Any:
        return self._memo.get(name)

    def note(self, name: str, value: T) -> T:
        self._memo[name] = value
        # Not synced: it has to outlive this process, and no command outlives the machine.
        with open(f"{self.files}/memo", "ab", buffering=0) as memo:
            memo.write(b"\n" + json.dumps({name: value}).encode())
        return value

    async def once(self, name: str, action: Callable[[], Awaitable[T]]) -> T:
        """The value must be one that JSON can hold."""
        if name not in self._memo:
            self.note(name, await action())
        value: T = self._memo[name]
        return value

    @cached_property
    def _scratch(self) -> Path:
        # Not under the home folder: sandboxes put sockets here, and a socket's path must be short.
        path = Path(self.recall("temp") or self.note("temp", tempfile.mkdtemp(prefix="tilldawn-")))
        path.mkdir(mode=0o700, exist_ok=True)
        (path / "tmp").mkdir(exist_ok=True)
        return path.resolve()

    @property
    def temp(self) -> Path:
        return self._scratch / "tmp"

    @cached_property
    def sandbox(self) -> JobSandbox:
        return JobSandbox(self.machine, self.job, self.folder, self.files, self._scratch)

    @cached_property
    def _secrets(self) -> list[str]:
        tokens = [getattr(step, "token", None) or "" for step in self.job.steps]
        granted = [self.machine.env.get(name, "") for name in self.job.options.setup_env]
        return [*self.machine.secrets, *environment.spellings([*tokens, *granted, *self.folder.secrets()])]

    @cached_property
    def _masked(self) -> list[str]:
        return secret_forms.to_mask(self._secrets)

    def committable_secrets(self) -> list[str]:
        """The log's secrets, without the values in private files that are only settings."""
        settings = {value for value in self.folder.secrets() if not environment.looks_random(value)}
        named = {secret for file in self.folder.private_files() for secret in environment.named_secrets(file)}
        logins = environment.login_tokens(self.machine.login_files())
        return sorted({*self._secrets, *logins} - set(environment.spellings(settings - named)))

    @property
    def uses_sandbox(self) -> bool:
        return self.is_sandboxed or bool(self.job.sandbox.commands)

    def sandboxes(self, command: str) -> bool:
        return self.is_sandboxed or command in self.job.sandbox.commands

    async def require_sandbox(self) -> None:
        """Ends the job unless its sandbox can be built."""
        if not self.uses_sandbox:
            return
        if problem := await self.machine.why_no_sandbox():
            if self.is_sandboxed:
                raise JobEnded(Outcome.DENIED, problem)
            # A hold would also stop this agent's cards that need no sandbox.
            why = "A command from tilldawn.toml or from a plan runs only in the sandbox"
            raise JobEnded(Outcome.FATAL, f"{why}; one that you give on the card does not need it. {problem}")
        options = self.job.options
        for granted in map(
            Path, (*options.writable, *options.devices, *options.readable, *options.setup_readable)
        ):
            if not granted.exists():
                raise JobEnded(Outcome.FATAL, f"The granted path {granted} does not exist on this runner.")

    def working_folder(self, subfolder: str | None) -> Path:
        path = self.folder.path / (subfolder or "")
        if not (path.is_dir() and path.resolve().is_relative_to(self.folder.path)):
            raise JobEnded(Outcome.FATAL, f"The card's branch has no folder {subfolder}. Edit its --dir.")
        return path

    def variables(self, cwd: Path) -> dict[str, str]:
        """What tilldawn tells every command."""
        job = self.job
        run = job.run if job.purpose is JobKind.RUN else 0  # so a check can tell that it is at a merge
        return {"TILLDAWN_CARD": str(job.card), "TILLDAWN_RUN": str(run), "PWD": str(cwd)}

    def command(self, heading: str, argv: list[str], cwd: Path) -> CommandSpec:
        options, floors = self.job.options, self.machine.settings.oversight
        return CommandSpec(
            *(heading, argv, str(cwd), self.machine.env | self.variables(cwd), str(self.log_folder)),
            *(options.timeout, options.stall, self._masked),
            min_disk_mb=floors.min_free_mb // 2,
            min_memory_mb=floors.min_free_memory_mb,
        )

    async def shell(
        self,
        name: str,
        command: str,
        subfolder: str | None = None,
        access: NetworkAccess = NetworkAccess.OFFLINE,
        **changes: Any,
    ) -> CommandResult:
        argv, cwd = ["sh", "-c", command], self.working_folder(subfolder)
        if self.sandboxes(command) and not self.has_begun(name):
            plan = self.sandbox.plan(name, access, self.variables(cwd))
            await self.sandbox.prepare(name, plan, servers={})
            argv = plan.run(argv)
        spec = replace(self.command(f"{name.partition('-')[0]}: {command}", argv, cwd), **changes)
        return await self.finish(name, self.begin(name, spec), spec)

    async def locked_shell(
        self, name: str, command: str, subfolder: str | None, **changes: Any
    ) -> CommandResult:
        """Under the card's lock, if it has one. The wait counts toward no time limit."""
        async with self._lock(name) as lock:
            return (await self.shell(name, command, subfolder, lock=lock, **changes)).unless_interrupted(name)

    @asynccontextmanager
    async def _lock(self, name: str) -> AsyncIterator[int | None]:
        """The lock is a file that the supervisor keeps open, so it holds through a restart of the runner."""
        if (lock := self.job.options.lock) is None or self.has_begun(name):
            yield None
            return
        path = self.machine.home.state / f"lock-{hashlib.sha256(lock.encode()).hexdigest()[:16]}"
        queue = self.machine.lock_queues[lock]
        queue.append(self)
        try:
            with path.open("a") as file:
                while not (self.is_stopping or (queue[0] is self and _try_lock(file.fileno()))):
                    await asyncio.sleep(0.05)
                yield file.fileno()
        finally:
            queue.remove(self)

    def begin(self, name: str, spec: CommandSpec, stdin: bytes = b"") -> SupervisedCommand:
        process = SupervisedCommand(self.machine.fork_server, f"{self.files}/{name}")
        self.folder.is_fresh = self._is_new = False
        if not process.attach():
            if self.is_stopping:
                raise JobEnded(Outcome.STOPPED)
            process.launch(spec, stdin)
        elif self.is_stopping:
            process.tell(STOP)
        self._live[name] = process
        return process

    async def finish(self, name: str, process: SupervisedCommand, spec: CommandSpec) -> CommandResult:
        ended = await process.wait()
        del self._live[name]
        self._seconds += 0 if self._live else ended.seconds
        self.ended_at = max(ended.at, self.ended_at or 0)
        if ended.reason in ("disk", "memory"):
            self.exhausted = "disk" if ended.reason == "disk" else "memory"
        if ended.reason == "disk":
            await self.folder.leave_out_large_files()
        log = Log(spec.log)
        end = log.size if ended.offset is None else ended.offset
        return CommandResult(
            ended, log.tail(process.start.offset, end) if process.start else [], _how(ended, spec)
        )

    def stop_commands(self) -> None:
        self.is_stopping = True
        for process in self._live.values():
            process.tell(STOP)

    async def kill_all(self) -> None:
        """Ends every live command of this job, also those that only an earlier start knew of."""
        await stop_all(self.machine.fork_server, self.files)
        self._live.clear()

    def say(self, text: str) -> None:
        """Adds a line to the log, between two commands."""
        log = Log(self.log_folder)
        with suppress(OSError), closing(log):
            log.append(f"note {' '.join(text.split())}\n".encode(errors="replace"))

    def clear(self) -> Coroutine[Any, Any, None]:
        """Forgets the job at once. The result deletes its temporary folder, which can be of any size."""
        shutil.rmtree(self.files)
        return _erase_temp(self.recall("temp"))


async def _erase_temp(folder: str | None) -> None:
    if folder:
        with suppress(OSError):
            await removal.erase(Path(folder))


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _how(ended: Exit, spec: CommandSpec) -> str:
    match ended.reason:
        case "timeout":
            return f"was over its time limit of {format_duration(spec.timeout)}"
        case "stalled":
            return f"made no progress for {format_duration(spec.stall)}"
        case "lost":
            return "lost its supervisor or its machine"
        case "stopped":
            return "was stopped"
        case "allowance":
            return "used up its share of the budget"
        case "disk" | "memory":
            return f"was about to exhaust the machine's {ended.reason}"
    code = ended.code or 0
    return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
