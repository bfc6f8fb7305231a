"""A real runner in the test's own process, with the test in place of the server."""

import asyncio
import itertools

import pytest

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.options.models import RunOptions
from tilldawn.protocol.jobs import Job, SandboxSpec, Source, WorkspaceSpec
from tilldawn.protocol.messages import Ended
from tilldawn.runner.machine import Machine
from tilldawn.runner.runner import Runner
from tilldawn.runner.transport import Transport


class Harness:
    def __init__(self, folder, repo):
        self.home, self.repo, self.received = Home(folder), repo, []
        self.home.create()
        self._numbers = itertools.count(1)
        self.start()

    def start(self):
        self.runner = Runner(Machine(self.home, Settings(), Git(), []), Clock(), Transport(), lambda: None)
        self.runner.open()
        self.runner.connect(self.received.append)

    async def restart(self):
        await self.runner.close()
        self.start()

    def job(self, *steps, folder="card", disposable=False, sandboxed=False, merges=(), **options):
        number, head = next(self._numbers), self.repo.git("rev-parse", "main")
        source = Source(repo=str(self.repo), base_commit=head, branch=f"tilldawn/{folder}", merges=merges)
        return Job(
            run=number,
            card=1,
            project="shop",
            log=f"{folder}.{number}",
            workspace=WorkspaceSpec(folder=folder, source=source, is_disposable=disposable),
            sandbox=SandboxSpec(is_wanted=sandboxed),
            options=RunOptions(**options),
            steps=steps,
        )

    def send(self, message):
        """Through JSON, as over the wire."""
        self.runner.receive(type(message).model_validate_json(message.model_dump_json()))
        return message

    async def until(self, probe):
        async with asyncio.timeout(60):
            while not (found := probe()):
                await asyncio.sleep(0.005)
        return found

    async def ended(self, job):
        ending = await self.until(
            lambda: [m for m in self.received if isinstance(m, Ended) and m.run == job.run]
        )
        return Ended.model_validate_json(ending[0].model_dump_json())

    async def run(self, *steps, **options):
        return await self.ended(self.send(self.job(*steps, **options)))


@pytest.fixture
async def harness(tmp_path, repo):
    harness = Harness(tmp_path / "home", repo)
    yield harness
    await harness.runner.stop_all()
    await harness.runner.close()
