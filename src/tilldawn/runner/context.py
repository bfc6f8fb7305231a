"""What the steps of one job share."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol, TypeVar

from tilldawn.protocol.jobs import Job, StepResult
from tilldawn.protocol.messages import Outcome, last_result
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.runner.commands import CommandResult, JobCommands, JobEnded
from tilldawn.runner.machine import Machine
from tilldawn.runner.supervisor.client import SupervisedCommand

__all__ = ["CommandResult", "JobContext", "JobEnded"]
T = TypeVar("T")
R = TypeVar("R", bound=StepResult)


class LiveAgent(Protocol):
    """What a job's progress reports need of an agent."""

    process: SupervisedCommand | None
    done: CommandResult | None

    @property
    def usage(self) -> Usage: ...
    @property
    def tool_calls(self) -> int | None: ...
    @property
    def seconds(self) -> float: ...
    def read_output(self) -> None: ...
    def apply_allowance(self) -> None: ...


class JobContext(JobCommands):
    """A job's commands, and what its steps have found so far."""

    def __init__(self, machine: Machine, job: Job, files: Path) -> None:
        super().__init__(machine, job, files)
        self.results: list[StepResult] = []
        self.outcome = Outcome.FINISHED
        self.error: str | None = None
        self.how = ""
        self.is_over = False
        self.agents: list[LiveAgent] = []
        self.reviewer: LiveAgent | None = None
        """It is also among `agents`."""
        self.used_before = Usage()
        """What the agents before the present one have used of the job's allowance."""
        self.notes: list[str] = []
        """For the next agent."""
        self.summary: str | None = None
        self.allowance: Allowance | None = None
        """The latest that the server has sent."""
        self.used_allowance = self.has_changed = self.is_evaluating = False
        self.side_command: asyncio.Task[object] | None = None
        """One that an agent has asked for, and that runs beside it."""

    def last(self, kind: type[R]) -> R:
        return last_result(self.results, kind)

    def end(self, outcome: Outcome, error: str | None = None, how: str = "") -> None:
        """No further step runs."""
        self.outcome, self.error, self.how, self.is_over = outcome, error, how, True

    @property
    def may_evaluate(self) -> bool:
        """Whether the work is to be checked and scored, given how its agent ended."""
        if self.exhausted or self.outcome is Outcome.LOST:
            return False
        if self.outcome in (Outcome.FINISHED, Outcome.STOPPED):
            return self.outcome is Outcome.FINISHED or self.recall("stop") != "now"
        # The shift may end before a keep-going card has another run.
        return self.job.options.keep_going and (self.has_changed or self.outcome is Outcome.TIMEOUT)

    def begin_evaluating(self) -> None:
        """A job that was told to wrap up may start commands again."""
        self.is_evaluating = True
        self.is_stopping &= self.recall("stop") != "wrap up"

    async def tidied(
        self, name: str, work: Awaitable[T], undo: Callable[[], Awaitable[None]] | None = None
    ) -> T:
        """Puts back the files that `work` changes, so that they are never taken for the agent's."""

        async def tidy() -> None:
            if undo:
                await undo()
            await self.folder.tidy()

        # Not in a `finally`: when the runner shuts down, the command lives on in the folder.
        try:
            result = await work
        except JobEnded:
            await tidy()
            raise
        await self.once(f"tidied after {name}", tidy)
        return result

    async def stop_side_commands(self) -> None:
        if self.side_command:
            self.side_command.cancel()
            await asyncio.wait([self.side_command])
        # After a restart, one may live that no task here knows of. No step follows before it is dead.
        if self.job.options.score and not self.recall("after"):
            await self.kill_all()
