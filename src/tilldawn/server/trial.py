"""`tilldawn try`: a shell or a command in a card's work, in the terminal of whoever asks."""

import os
import sys
from typing import Any

from tilldawn.core.errors import Conflict
from tilldawn.core.home import Home
from tilldawn.runner.context import JobContext
from tilldawn.runner.job_sandbox import NetworkAccess
from tilldawn.runner.steps.setup import Setup
from tilldawn.runner.workspace.git_folder import GitFolder
from tilldawn.server.terminal import job_here, run_here


async def try_out(home: Home, given: dict[str, Any], argv: list[str]) -> int:
    """Without `argv`, it opens a shell. Returns the exit status."""
    async with job_here(home, given, "cannot_try") as context:
        try:
            return await _in_folder(context, argv)
        finally:
            await context.folder.end_job()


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
        argv = plan.run_in_terminal(argv)
    status = await run_here(argv, cwd, context.machine.env | env)
    if is_sandboxed and not await context.folder.import_commits(
        context.sandbox.private_git(name), plan.run([])
    ):
        print("Your commits rewrote history, so only their files are kept.", file=sys.stderr)
    return status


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
