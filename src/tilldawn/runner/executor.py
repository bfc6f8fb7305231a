"""Carries out one job: opens its workspace, and runs its steps in order."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilldawn.core.errors import UserError, is_disk_full
from tilldawn.core.text import tail
from tilldawn.git.process import GitError
from tilldawn.git.repository import FetchFailed
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import MAX_HOSTS, Ended, Outcome, Progress, Stop
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.runner import steering, terminal_lock
from tilldawn.runner.context import JobContext, JobEnded
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps.score import Score, ScoreResult
from tilldawn.runner.steps.step import Step
from tilldawn.runner.supervisor import HOLD_TIMERS, RUN_TIMERS

log = logging.getLogger(__name__)


class Executor:
    """One job on this machine, from its start to its last report."""

    def __init__(self, machine: Machine, job: Job, files: Path) -> None:
        self.job, self.context = job, JobContext(machine, job, files)
        self._steps = [step for step in job.steps if isinstance(step, Step)]
        self._is_open = False

    async def run(self) -> Ended:
        context = self.context
        try:
            await self._run_steps()
        except JobEnded as ended:
            context.end(ended.outcome, ended.error, ended.how)
        except Exception as error:
            if not isinstance(error, GitError | OSError | UserError):
                log.exception("Job %d failed inside tilldawn", self.job.run)
            may_pass = is_disk_full(error) or isinstance(error, FetchFailed)
            context.end(Outcome.TRANSIENT if may_pass else Outcome.ERROR, tail(str(error) or repr(error)))
        if context.is_over:
            await context.stop_side_commands()
            await context.kill_all()
        await context.folder.end_job()
        has_hosts = (context.files / "hosts").exists()
        return Ended(
            **self._report(),
            at=context.ended_at or time.time(),
            outcome=Outcome.STOPPED if context.exhausted else context.outcome,
            error=context.error,
            ending=context.how,
            stopped_by=context.exhausted or ("allowance" if context.used_allowance else None),
            results=context.results,
            used_hosts=context.sandbox.logged_hosts("used") if has_hosts else [],
            blocked_hosts=context.sandbox.logged_hosts("blocked")[:MAX_HOSTS] if has_hosts else [],
        )

    async def _run_steps(self) -> None:
        context = self.context
        if not context.has_begun("*"):
            await terminal_lock.wait_for_release(context)
            for step in self._steps:
                await step.check_machine(context)
            await context.require_sandbox()
        await context.folder.open()
        if not context.has_begun("*"):
            await context.folder.start_job()
            if context.uses_sandbox:
                context.sandbox.furnish_home()
        self._is_open = True
        for step in self._steps:
            if not context.is_over and step.applies(context):
                context.results.append(await step.run(context))

    def stop(self, stop: Stop) -> None:
        context = self.context
        if context.recall("stop") != "now":
            with suppress(OSError):  # stopping must work on a full disk
                context.note("stop", "wrap up" if stop.wrap_up else "now")
        if not (context.is_evaluating and context.recall("stop") == "wrap up"):
            context.stop_commands()

    def allow(self, allowance: Allowance) -> None:
        self.context.allowance = allowance.less(self.context.used_before)
        for agent in self.context.agents:
            agent.apply_allowance()

    def progress(self) -> Progress:
        for agent in self.context.agents:
            agent.read_output()
        return Progress(**self._report())

    def score_for_agent(self, answer: Callable[[str], None]) -> None:
        """Scores the folder as it is. The agent's timers stand still meanwhile."""
        context = self.context
        step = next((step for step in self._steps if isinstance(step, Score)), None)
        process = next((agent.process for agent in context.agents if not agent.done), None)
        if step is None or process is None or (context.side_command and not context.side_command.done()):
            answer("Not scored: only a working agent can ask, and for one score at a time.")
            return

        def reply(scoring: asyncio.Task[ScoreResult]) -> None:
            process.tell(RUN_TIMERS)
            if scoring.cancelled() or scoring.exception():
                answer("Not scored: the score command was interrupted.")
            else:
                answer(scoring.result().error or f"The score is {scoring.result().value}.")

        process.tell(HOLD_TIMERS)
        name = f"score-{secrets.token_hex(4)}"
        scoring = asyncio.create_task(step.measure(context, name, log=f"{context.files}/{name}"))
        scoring.add_done_callback(reply)
        context.side_command = scoring

    def _report(self) -> dict[str, Any]:
        context, folder = self.context, self.context.folder
        authors = [agent for agent in context.agents if agent is not context.reviewer]
        starts = [agent.process.start.at for agent in authors if agent.process and agent.process.start]
        calls = [agent.tool_calls for agent in authors if agent.tool_calls is not None]
        return {
            "run": self.job.run,
            "seconds": context.seconds,
            "agent_started_at": min(starts, default=None),
            "agent_seconds": sum(agent.seconds for agent in authors),
            "tool_calls": sum(calls) if calls else None,
            "usage": sum((agent.usage for agent in context.agents), Usage()),
            "follow_ups_heard": steering.heard(context),
            "worktree": str(folder.path) if self._is_open else None,
            "git_dir": folder.state.git_dir,
            "fetched_base": folder.state.fetched_base,
        }
