"""`tilldawn attach`: a card's session in its agent's own terminal program, in the sandbox of its runs."""

from collections.abc import Callable
from typing import Any

from tilldawn.core.errors import Conflict
from tilldawn.core.home import Home
from tilldawn.runner.agent_session import AgentSession
from tilldawn.runner.steps.agent import RunAgent
from tilldawn.server.terminal import job_here, run_here


async def open_session(home: Home, given: dict[str, Any], on_open: Callable[[], None]) -> int:
    """Returns the program's exit status."""
    async with job_here(home, given, "cannot_attach") as context:
        # Two servers can have the same path for their homes. Work in a second copy would never be committed.
        if not context.folder.path.is_dir():
            problem = f"The folder of card {context.job.card} is not on this machine."
            raise Conflict("cannot_attach", f"{problem} Attach on the server that ran it.")
        [task] = (step for step in context.job.steps if isinstance(step, RunAgent))
        session = AgentSession(context, task)
        await session.check_machine()
        await context.require_sandbox()
        await context.folder.open()
        async with session.in_terminal() as command:
            on_open()
            return await run_here(command.argv, command.cwd, command.env)
