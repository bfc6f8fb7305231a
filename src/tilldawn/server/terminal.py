"""Opens a card's session in its agent's own terminal program, in the same sandbox as its runs."""

import asyncio
import fcntl
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from tilldawn import config
from tilldawn.core.errors import Conflict
from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.protocol.jobs import Job
from tilldawn.runner.agent_session import AgentSession
from tilldawn.runner.context import JobContext, JobEnded
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps.agent import RunAgent
from tilldawn.runner.supervisor.client import CommandSpec


@contextmanager
def only_terminal(home: Home, card: int) -> Iterator[Path]:
    """Gives an empty folder for the job's files."""
    (folder := home.state / "attached").mkdir(exist_ok=True)
    with (folder / f"{card}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("attached", f"Card {card} is already open in another terminal.") from None
        shutil.rmtree(files := folder / str(card), ignore_errors=True)
        files.mkdir()
        yield files


async def open_session(home: Home, given: dict[str, Any], files: Path) -> int:
    """Returns the program's exit status."""
    job = Job.model_validate(given)
    [task] = (step for step in job.steps if isinstance(step, RunAgent))
    context = JobContext(Machine(home, config.load(home), Git(), credentials=()), job, files)
    try:
        session = AgentSession(context, task)
        await session.check_machine()
        await context.require_sandbox()
        await context.folder.open()
        async with session.in_terminal() as command:
            return await _run(command)
    except JobEnded as ended:
        raise Conflict("cannot_attach", str(ended.error)) from None
    finally:
        context.clear()


async def _run(command: CommandSpec) -> int:
    process = await asyncio.create_subprocess_exec(*command.argv, cwd=command.cwd, env=command.env)

    def pass_on(number: int) -> None:
        """A sandbox is in a session of its own, which the terminal's signals do not reach."""
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            for each in (*root.children(recursive=True), root):
                with suppress(psutil.Error):
                    each.send_signal(number)

    loop = asyncio.get_running_loop()
    for number in (signal.SIGWINCH, signal.SIGHUP, signal.SIGTERM):
        loop.add_signal_handler(number, pass_on, number)
    loop.add_signal_handler(signal.SIGINT, lambda: None)  # it is for the program
    return await process.wait()
