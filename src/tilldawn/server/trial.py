"""`tilldawn try`: a shell or a command in a card's work, in the terminal of whoever asks."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from tilldawn import config
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.home import Home
from tilldawn.git.process import Git, GitError
from tilldawn.protocol.jobs import Job
from tilldawn.runner import steps
from tilldawn.runner.commands import JobEnded
from tilldawn.runner.context import JobContext
from tilldawn.runner.job_sandbox import NetworkAccess
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps.setup import Setup
from tilldawn.runner.workspace.git_folder import GitFolder
from tilldawn.sandbox.plan import PYTHON

# The sandbox is cut off from the user's terminal, so that nothing in it can type there. It gets its own.
_IN_OWN_TERMINAL = """
import os, pty, sys
rows, columns = os.get_terminal_size(0)[::-1]
sized = ["sh", "-c", f'stty rows {rows} cols {columns}; exec "$@"', "sh", *sys.argv[1:]]
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sized)))
"""


async def try_out(home: Home, given: dict[str, Any], argv: list[str]) -> int:
    """Without `argv`, it opens a shell. Returns the exit status."""
    steps.load_all()
    job = Job.model_validate(given)
    machine = Machine(home, config.load(home), Git(), credentials=())
    context = JobContext(machine, job, Path(mkdtemp(prefix="try-", dir=home.state)))
    try:
        return await _in_folder(context, argv)
    except JobEnded as ended:
        raise Conflict("cannot_try", ended.error or ended.how) from None
    except GitError as error:
        raise Conflict("git_failed", f"Card {job.card} cannot be tried: {error}") from None
    finally:
        await context.folder.end_job()
        context.clear()


async def _in_folder(context: JobContext, argv: list[str]) -> int:
    job, folder = context.job, context.folder
    assert isinstance(folder, GitFolder)
    await context.require_sandbox()
    await folder.open()
    await folder.start_job()
    if context.uses_sandbox:
        context.sandbox.furnish_home()
    for setup in (step for step in job.steps if isinstance(step, Setup)):
        if setup.applies(context) or folder.state.manifests != await folder.manifests():
            print(f"Running its setup: {setup.command}", file=sys.stderr)
            command = ["sh", "-c", f"exec >&2\n{setup.command}"]
            if await _run(context, "setup", command, setup.dir, context.sandboxes(setup.command)):
                raise Conflict("setup_failed", f"The setup of card {job.card} failed.")
            await setup.record(context)
    before, tip = await folder.worktree.uncommitted(), await folder.worktree.tip()
    shell = os.environ.get("SHELL") or "sh"
    status = await _run(context, "try", argv or [shell], job.options.dir, context.is_sandboxed)
    if await folder.worktree.tip() != tip:
        await folder.worktree.refresh_index()
    await _report_changes(context, folder, before)
    return status


async def _run(
    context: JobContext, name: str, argv: list[str], subfolder: str | None, is_sandboxed: bool
) -> int:
    cwd = context.working_folder(subfolder)
    env = context.variables(cwd) | {"TERM": os.environ.get("TERM", "dumb")}
    if is_sandboxed:
        plan = context.sandbox.plan(name, NetworkAccess.PROJECT, env)
        await context.sandbox.prepare(name, plan, servers={})
        argv = plan.run(
            [str(PYTHON), "-I", "-S", "-c", _IN_OWN_TERMINAL, *argv]
            if os.isatty(0) and os.isatty(1)
            else argv
        )
    # Ctrl-C is for the command. This process has yet to tidy up.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        done = await asyncio.to_thread(subprocess.run, argv, cwd=cwd, env=context.machine.env | env)
    except OSError as error:
        raise Invalid("cannot_try", f"{argv[0]} cannot be started: {error.strerror}.") from None
    finally:
        signal.signal(signal.SIGINT, previous)
    if is_sandboxed and not await context.folder.import_commits(
        context.sandbox.private_git(name), plan.run([])
    ):
        print("Your commits rewrote history, so only their files are kept.", file=sys.stderr)
    return done.returncode if done.returncode >= 0 else 128 - done.returncode


async def _report_changes(context: JobContext, folder: GitFolder, before: list[str]) -> None:
    is_edited = bool(set(await folder.worktree.uncommitted()) - set(before))
    if not context.job.workspace.is_disposable:
        if is_edited:
            print(
                f"There are uncommitted changes in {folder.path}. They will not be merged.", file=sys.stderr
            )
    elif is_edited or (await folder.worktree.tip()).commit != folder.source.base_commit:
        ref = f"refs/tilldawn/tried/{context.job.log.partition('.')[0]}"
        await folder.worktree.repository.set_refs(
            {ref: str((await folder.save("Left by tilldawn try")).head)}
        )
        print(f"This was a copy of the card's work. Your changes are in {ref}.", file=sys.stderr)
