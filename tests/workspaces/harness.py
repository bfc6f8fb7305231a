"""The snapshot engine with real git and real file events, on a simulated clock."""

import asyncio
import select
import sys
import time
from pathlib import Path

import pytest

from tests.support.night import SimulatedClock
from tests.support.repos import Repo
from tilldawn.config.workspaces import WorkspacesSettings
from tilldawn.git.checkout import Checkout
from tilldawn.git.process import Git
from tilldawn.workspaces.engine import Engine
from tilldawn.workspaces.pace import QUIET
from tilldawn.workspaces.reader import SnapshotTarget
from tilldawn.workspaces.store import Store

needs_events = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


class LoggingGit(Git):
    def __init__(self):
        super().__init__()
        self.calls = []

    async def run(self, folder, *args, **options):
        self.calls.append((folder, *args))
        return await super().run(folder, *args, **options)


class EngineHarness:
    def __init__(self, **settings):
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        self.clock, self.git, self.notices, self.keys = SimulatedClock(), LoggingGit(), [], []
        self.store = Store(self.notices.append)
        self.engine = Engine(
            self.git,
            self.clock,
            WorkspacesSettings(**settings),
            deliver=lambda key, snapshot: self.store.put(key, "shop", None, snapshot),
            wake=lambda: None,
        )

    def follow(self, repo, base=None):
        """Follows and views it, and returns its key."""
        checkout = Checkout.around(Path(repo))
        self.keys.append(len(self.keys) + 1)
        self.engine.follow(self.keys[-1], SnapshotTarget(checkout.path, checkout.git_dir, base))
        self.engine.view(self.keys[-1:])
        return self.keys[-1]

    def read(self, repo, base=None):
        return self.shown(self.follow(repo, base))

    def shown(self, key):
        """The snapshot, once the engine has dealt with all that has happened."""
        self.settle()
        return self.store.get(key)

    def settle(self, after=0):
        """Lets that many seconds pass. Returns the git calls that were made."""
        first = len(self.git.calls)
        self.clock.advance(after)
        self.run(self._settle())
        return self.git.calls[first:]

    async def _settle(self):
        # A file that is written in the very tick in which a reading begins is rightly read again.
        # The coarse clock can lag by more than a tick, while files get fine timestamps.
        written = time.time_ns()
        while (tick := self.engine._watcher.now()) and tick <= written:
            await asyncio.sleep(0.001)
        while True:
            await self.drain_events()
            before = len(self.git.calls), self.engine.stats().readings
            self.clock.advance(QUIET * 1.01)
            await self.work()
            if before == (len(self.git.calls), self.engine.stats().readings):
                return

    async def drain_events(self):
        """The kernel queues an event before the write returns, so an empty queue means all are handled."""
        while (source := self.engine._watcher._inotify) and select.select([source.fd], [], [], 0)[0]:
            await asyncio.sleep(0.002)

    async def work(self):
        await self.engine.step()
        while self.engine._readings or self.engine._fetcher.tasks:
            await asyncio.sleep(0.002)
            await self.engine.step()

    def close(self):
        self.run(self.engine.close())
        self._runner.close()


def worktree(repo, name):
    repo.git("worktree", "add", "-q", "-b", name, repo.path.parent / name)
    return Repo(repo.path.parent / name)


def clone(repo, name):
    repo.git("clone", "-q", repo, repo.path.parent / name)
    return Repo(repo.path.parent / name)
