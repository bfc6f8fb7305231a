"""`tilldawn attach`: a card's session in its agent's own terminal program, in the sandbox of its runs."""

from collections.abc import Callable
from typing import Any

from tilldawn.core.home import Home
from tilldawn.runner.agent_session import AgentSession
from tilldawn.runner.steps.agent import RunAgent
from tilldawn.server.terminal import job_here, run_here


async def open_session(home: Home, given: dict[str, Any], on_open: Callable[[], None]) -> int:
    """Returns the program's exit status."""
    async with job_here(home, given, "cannot_attach") as context:
        [task] = (step for step in context.job.steps if isinstance(step, RunAgent))
        session = AgentSession(context, task)
        await session.check_machine()
        await context.require_sandbox()
        await context.folder.open()
        async with session.in_terminal() as command:
            on_open()
            return await run_here(command.argv, command.cwd, command.env)
