"""Carries out a job in the terminal of whoever asks, for `tilldawn try` and `tilldawn attach`."""

import asyncio
import os
import signal
import termios
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psutil

from tilldawn import config
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.home import Home
from tilldawn.git.process import Git, GitError
from tilldawn.protocol.jobs import Job
from tilldawn.runner import steps
from tilldawn.runner.context import JobContext, JobEnded
from tilldawn.runner.machine import Machine

_PASSED_ON = (signal.SIGWINCH, signal.SIGHUP, signal.SIGTERM)


@asynccontextmanager
async def job_here(home: Home, given: dict[str, Any], error_code: str) -> AsyncIterator[JobContext]:
    """Whatever ends the job early is raised as an error for the user."""
    steps.load_all()
    job = Job.model_validate(given)
    machine = Machine(home, config.load(home), Git(), credentials=())
    context = JobContext(machine, job, Path(mkdtemp(prefix="terminal-", dir=home.state)))
    try:
        yield context
    except JobEnded as ended:
        raise Conflict(error_code, ended.error or ended.how) from None
    except GitError as error:
        raise Conflict("git_failed", f"The folder of card {job.card} cannot be used: {error}") from None
    finally:
        await context.clear()


async def run_here(argv: list[str], cwd: Path | str, env: Mapping[str, str]) -> int:
    """Returns the exit status. This process outlives the command however that ends, to tidy up."""
    loop = asyncio.get_running_loop()
    with _terminal_restored():
        try:
            process = await asyncio.create_subprocess_exec(*argv, cwd=cwd, env=env)
        except OSError as error:
            raise Invalid("cannot_start", f"{argv[0]} cannot be started: {error.strerror}.") from None
        for number in _PASSED_ON:
            loop.add_signal_handler(number, _signal_tree, process.pid, number)
        loop.add_signal_handler(signal.SIGINT, lambda: None)  # Ctrl-C is for the command
        try:
            status = await process.wait()
        finally:
            for number in (*_PASSED_ON, signal.SIGINT):
                loop.remove_signal_handler(number)
            _ignore_hang_ups()
    return status if status >= 0 else 128 - status


def exit_on_hang_up() -> None:
    """So that `finally` clauses also run if the window is closed before the command has started."""

    def leave(number: int, _: object) -> None:
        _ignore_hang_ups()
        raise SystemExit(128 + number)

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, leave)


def _ignore_hang_ups() -> None:
    """A window that closes sends two, one from the shell and one from the kernel."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _signal_tree(pid: int, number: int) -> None:
    """A sandbox is in a session of its own, which the terminal's signals do not reach."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for each in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                each.send_signal(number)


@contextmanager
def _terminal_restored() -> Iterator[None]:
    mode = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        with suppress(termios.error):  # its window was closed
            if mode:
                termios.tcsetattr(0, termios.TCSADRAIN, mode)
