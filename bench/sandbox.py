"""What the sandbox adds to a command."""

import asyncio
import os
import statistics
import time

from bench import Figure
from tests.support.repos import Repo
from tilldawn.config import Settings
from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.options.models import RunOptions
from tilldawn.protocol.jobs import Job, SandboxSpec, Source, WorkspaceSpec
from tilldawn.runner.context import JobContext
from tilldawn.runner.machine import Machine


def measure(folder, scale):
    repo, home = Repo.create(folder / "repo"), Home(folder / "home")
    home.create()
    plain, sandboxed = (
        asyncio.run(command_time(home, repo, each, int(50 * scale) or 1)) for each in (False, True)
    )
    yield Figure("a command without the sandbox, median", plain * 1000, "ms")
    yield Figure(
        "added by the sandbox, its proxy and its git folder, median",
        (sandboxed - plain) * 1000,
        "ms",
        at_most=50,
    )


async def command_time(home, repo, is_sandboxed, count):
    name = f"job-{is_sandboxed}"
    source = Source(repo=str(repo), base_commit=repo.git("rev-parse", "HEAD"), branch=name)
    workspace, sandbox = WorkspaceSpec(folder=name, source=source), SandboxSpec(is_wanted=is_sandboxed)
    job = Job(
        run=1,
        card=1,
        project="bench",
        log=name,
        workspace=workspace,
        sandbox=sandbox,
        options=RunOptions(),
        steps=[],
    )
    os.makedirs(files := home.runs / name)
    context, times = JobContext(Machine(home, Settings(), Git(), []), job, files), []
    await context.folder.open()
    context.sandbox.furnish_home()
    for number in range(count):
        began = time.perf_counter()
        assert (await context.shell(f"check-{number}", "true")).exit.ok
        times.append(time.perf_counter() - began)
    await context.clear()
    context.machine.fork_server.close()
    return statistics.median(times)
