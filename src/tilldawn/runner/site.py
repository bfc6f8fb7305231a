"""Where one run's commands happen: their folder, environment, walls and log.

Each command and each remembered value is kept under a name in the run's own folder. So after a restart
the run is carried out again from the top, and what was done already is found instead of repeated.
"""

import fnmatch
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from tilldawn.agents.program import Stream, Verdict
from tilldawn.agents.walls import Walls, confine
from tilldawn.clock import format_duration
from tilldawn.config.agents import AgentSettings
from tilldawn.messages import Order, Outcome
from tilldawn.runner import environment
from tilldawn.runner.folders import Folder
from tilldawn.runner.keeper import STOP
from tilldawn.runner.log import Log, log_name
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps import Exit, Job, Step, stop_all

T = TypeVar("T")


class Ending(Exception):
    """Ends a run before its last step."""

    def __init__(self, outcome: Outcome, error: str | None = None, how: str = "") -> None:
        self.verdict, self.how = Verdict(outcome, error), how


@dataclass(frozen=True)
class Done:
    """A command that has ended, with the end of its output."""

    exit: Exit
    lines: list[tuple[str, str]]
    how: str

    @property
    def output(self) -> str:
        return "\n".join(text for _, text in self.lines)

    def read(self, stream: Stream) -> Stream:
        for line in self.lines:
            stream.feed(*line)
        return stream


class Site:
    def __init__(
        self, machine: Machine, order: Order, folder: Folder, files: Path, agent: AgentSettings
    ) -> None:
        self.machine, self.order, self.folder, self.files = machine, order, folder, files
        self.confined = order.confined and agent.sandbox
        self.log_folder = machine.home.logs / log_name(order.folder, order.run)
        self.log = Log(self.log_folder)
        self.ended_at: float | None = None
        self.exhausted: Literal["disk", "memory"] | None = None
        """What a command was about to use up when it was stopped."""
        self.refusing = False
        """Set while no command may start."""
        self._seconds = 0.0
        self._live: dict[str, Step] = {}
        self._memo: dict[str, Any] = {}
        with suppress(FileNotFoundError):
            for line in (files / "memo").read_bytes().splitlines():
                with suppress(ValueError):  # a crash cut it short, so what it notes is done again
                    self._memo |= json.loads(line)

    @property
    def seconds(self) -> float:
        starts = [step.start.awake for step in self._live.values() if step.start]
        return self._seconds + (time.monotonic() - min(starts) if starts else 0)

    @property
    def is_busy(self) -> bool:
        return bool(self._live)

    def has_begun(self, name: str) -> bool:
        """`*` stands for any command."""
        return bool(fnmatch.filter(os.listdir(self.files), f"{name}.start"))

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

    @property
    def temp(self) -> Path:
        # Not under the home folder: sandboxes put sockets here, and a socket's path must be short.
        path = Path(self.recall("temp") or self.note("temp", tempfile.mkdtemp(prefix="tilldawn-")))
        path.mkdir(mode=0o700, exist_ok=True)
        return path.resolve()

    @property
    def cache(self) -> Path:
        path = self.machine.home.work / "cache" / hashlib.sha256(self.order.project.encode()).hexdigest()[:12]
        path.mkdir(parents=True, exist_ok=True)
        return path

    @cached_property
    def _secrets(self) -> list[str]:
        return [
            *self.machine.secrets,
            *environment.spellings([self.order.token or "", *self.folder.secrets()]),
        ]

    async def require_walls(self, needs: tuple[str, ...], path: str | None) -> None:
        """Ends the run unless they can be built here, with the programs in `needs` from that PATH."""
        if not self.confined:
            return
        if problem := await self.machine.why_no_sandbox(needs, path):
            raise Ending(Outcome.DENIED, problem)
        for granted in map(Path, (*self.order.recipe.writable, *self.order.recipe.devices)):
            if not granted.exists():
                raise Ending(Outcome.FATAL, f"The granted path {granted} does not exist on this runner.")

    def walls(self) -> Walls | None:
        if not self.confined:
            return None
        recipe = self.order.recipe
        return Walls(
            writable=[self.folder.path, self.temp, self.cache, *map(Path, recipe.writable)],
            hidden=self.machine.hidden,
            read_only=self.folder.read_only,
            network=recipe.network,
            devices=[Path(device) for device in recipe.devices],
        )

    def job(self, heading: str, argv: list[str], walls: Walls | None = None) -> Job:
        order, cwd = self.order, str(self.folder.path)
        env = self.machine.env | {
            "TILLDAWN_CARD": str(order.card),
            "TILLDAWN_RUN": str(order.run),
            "PWD": cwd,
        }
        if self.confined:
            env |= environment.confined_folders(self.temp, self.cache)
        argv = confine(argv, walls) if walls else argv
        limits = order.recipe.timeout, order.recipe.stall
        floors = self.machine.settings.oversight
        return Job(
            *(heading, argv, cwd, env, str(self.log_folder), *limits, self._secrets),
            min_disk_mb=floors.min_free_mb // 2,
            min_memory_mb=floors.min_free_memory_mb,
        )

    async def shell(self, name: str, command: str, **changes: Any) -> Done:
        """Runs a setup, check or score. Only a setup has the network without a grant."""
        kind, walls = name.partition("-")[0], self.walls()
        if walls and kind == "setup":
            walls = replace(walls, network=True)
        job = replace(self.job(f"{kind}: {command}", ["sh", "-c", command], walls), **changes)
        return await self.finish(name, self.begin(name, job), job)

    def begin(self, name: str, job: Job, stdin: bytes = b"") -> Step:
        step = Step(self.machine.nursery, f"{self.files}/{name}")
        if not step.attach():
            if self.refusing:
                raise Ending(Outcome.STOPPED)
            step.launch(job, stdin)
        elif self.refusing:
            step.tell(STOP)
        self._live[name] = step
        return step

    async def finish(self, name: str, step: Step, job: Job) -> Done:
        ended = await step.wait()
        del self._live[name]
        self._seconds += 0 if self._live else ended.seconds
        self.ended_at = max(ended.at, self.ended_at or 0)
        if ended.reason in ("disk", "memory"):
            self.exhausted = "disk" if ended.reason == "disk" else "memory"
        log = Log(job.log)
        end = log.size if ended.offset is None else ended.offset
        return Done(ended, log.tail(step.start.offset, end) if step.start else [], _how(ended, job))

    def tell(self, order: bytes) -> None:
        for step in self._live.values():
            step.tell(order)

    async def kill_all(self) -> None:
        """Ends every command of this run that lives, also those that only an earlier start knew of."""
        await stop_all(self.machine.nursery, self.files)
        self._live.clear()

    def say(self, text: str) -> None:
        """Adds a line to the log, between two commands."""
        log = Log(self.log_folder)
        with suppress(OSError), closing(log):
            log.append(f"note {' '.join(text.split())}\n".encode(errors="replace"))

    def clear(self) -> None:
        if temp := self.recall("temp"):
            shutil.rmtree(temp, ignore_errors=True)
        shutil.rmtree(self.files)


def _how(ended: Exit, job: Job) -> str:
    match ended.reason:
        case "timeout":
            return f"was over its time limit of {format_duration(job.timeout)}"
        case "stalled":
            return f"made no progress for {format_duration(job.stall)}"
        case "lost":
            return "lost its keeper or its machine"
        case "stopped":
            return "was stopped"
        case "allowance":
            return "used up its share of the budget"
        case "disk" | "memory":
            return f"was about to exhaust the machine's {ended.reason}"
    code = ended.code or 0
    return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
