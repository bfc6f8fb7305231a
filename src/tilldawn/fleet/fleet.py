"""The fleet sleeps until a runner is invited: before that no port is open and no key library is loaded."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from tilldawn.board.records import Card
from tilldawn.config import Settings
from tilldawn.core.home import Home
from tilldawn.fleet import members
from tilldawn.git.removal import Unsavable
from tilldawn.journal import Journal
from tilldawn.relay.address import Address
from tilldawn.relay.frames import Counters
from tilldawn.runner.workspace.cleanup import FolderRemover
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.snapshot import Snapshot

if TYPE_CHECKING:
    from tilldawn.fleet.network import Network
    from tilldawn.fleet.remote_workspaces import RemoteWorkspaces


class Fleet:
    def __init__(
        self, home: Home, settings: Settings, journal: Journal, stack: AsyncExitStack, name: str
    ) -> None:
        self._name = name
        self._home, self._settings, self._journal, self._stack = home, settings, journal, stack
        self._is_wanted = bool([Address.parse(url) for url in settings.fleet.relays])
        self._starting = asyncio.Lock()
        self.network: Network | None = None
        self.remote_workspaces: RemoteWorkspaces | None = None
        self.workspaces: list[Workspace] = []
        self.deliver: Callable[[int, Snapshot], None] = lambda key, snapshot: None
        self.on_start: list[Callable[[Network], None]] = []
        """Called before any path can open: the place to set `network.handlers`."""
        self.wake: Callable[[], None] = lambda: None
        """Wakes the loop that calls `step`."""

    async def started(self) -> "Network":
        from tilldawn.fleet.network import Network

        async with self._starting:
            if self.network is None:
                seed = await self._journal.write(members.network_seed)
                network = Network(self._home, self._settings, self._journal, self._name, seed)
                await network.open(self._stack, self.wake)
                for prepare in self.on_start:
                    prepare(network)
                self.network, self._is_wanted = network, True
            return self.network

    async def step(self) -> float | None:
        now = self._journal.clock.now()
        if not self._is_wanted:
            self._is_wanted = await self._journal.read(lambda db: bool(members.everyone(db, now)))
        return await (await self.started()).step() if self._is_wanted else None

    async def tick(self) -> float | None:
        """The built-in relay's own loop, which never waits for the database."""
        return self.network.hub.tick() if self.network else None

    def follow(self, workspaces: list[Workspace]) -> None:
        """This, `view` and `refresh` do for remote worktrees what the engine does for those here."""
        self.workspaces = workspaces
        if self.remote_workspaces:
            self.remote_workspaces.follow(workspaces)

    def view(self, keys: Iterable[int]) -> None:
        if self.remote_workspaces:
            self.remote_workspaces.view(keys)

    async def refresh(self, keys: Iterable[int]) -> None:
        if self.remote_workspaces:
            await self.remote_workspaces.refresh(keys)

    def remover(self, card: Card) -> FolderRemover:
        if self.remote_workspaces is None:
            raise Unsavable(f"its runner {card.runner} cannot be reached just now")
        return self.remote_workspaces.remover(card)

    def status(self) -> dict[str, object]:
        network = self.network
        links = [
            {"url": link.address.urls[0], "subscribed": link.is_subscribed, "problem": link.problem}
            for link in (network.end.links.values() if network else ())
        ]
        return {**(network.counters if network else Counters()).model_dump(), "links": links}
