"""The server's entry point to its remote runners."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from tilldawn.background.loops import Loops
from tilldawn.board.cards.commands import open_jobs
from tilldawn.board.records import Card
from tilldawn.board.runners.revocation import recall
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.config import Settings
from tilldawn.core.home import Home
from tilldawn.core.principal import Principal
from tilldawn.fleet import members, pools
from tilldawn.fleet.gateway import Gateway
from tilldawn.fleet.git_transfer import GitTransfer
from tilldawn.fleet.remote_workspaces import RemoteWorkspaces
from tilldawn.git.process import Git
from tilldawn.journal import Journal
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.frames import Counters
from tilldawn.runner.workspace.cleanup import FolderRemover
from tilldawn.workspaces.store import Store

if TYPE_CHECKING:
    from tilldawn.fleet.network import Network

RECALL_TIMEOUT = 15.0
"""How long a revoked runner gets to stop its runs and upload their work."""


class Fleet:
    """Invites and revokes runners. Until the first invite it opens no port and loads no cryptography."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        journal: Journal,
        stack: AsyncExitStack,
        name: str,
        git: Git,
        dispatcher: Dispatcher,
        loops: Loops,
        snapshots: Store,
        api_url: Callable[[], str],
    ) -> None:
        self._home, self._settings, self._journal = home, settings, journal
        self._stack, self._name, self._loops = stack, name, loops
        self._is_needed = bool([Address.parse(url) for url in settings.fleet.relays])
        self._starting = asyncio.Lock()
        self.network: Network | None = None

        git_transfer = GitTransfer(home, journal, git)
        self.workspaces = RemoteWorkspaces(journal, git_transfer, snapshots)
        self._gateway = Gateway(name, journal, dispatcher, git_transfer, self.workspaces, api_url)

    async def step(self) -> float | None:
        now = self._journal.clock.now()
        if not self._is_needed:
            self._is_needed = await self._journal.read(
                lambda db: bool(members.current(db, now) or members.all_pools(db))
            )
        return await (await self._start()).step() if self._is_needed else None

    async def tick(self) -> float | None:
        """One pass of the built-in relay's loop, which never waits for the database."""
        relay = self.network and self.network.built_in
        return relay.hub.tick() if relay else None

    async def invite(
        self, principal: Principal, name: str, labels: list[str], is_pool: bool = False
    ) -> tuple[Invite, float | None]:
        """Returns the invite and the time at which it expires. A pool's does not."""
        principal.require_owner("invite runners")  # before the relay's port is opened
        return await (await self._start()).invite(principal, name, labels, is_pool)

    async def revoke(self, principal: Principal, name: str) -> bool:
        """Removes a runner or a pool, after a moment for its runs to stop. Returns whether it was a pool."""
        journal = self._journal
        in_pool = await journal.write(lambda tx: pools.close(tx, name), principal)
        names = [name] if in_pool is None else in_pool
        if busy := await journal.write(lambda tx: [each for each in names if recall(tx, each)], principal):
            await journal.until(lambda db: not any(open_jobs(db, each) for each in busy), RECALL_TIMEOUT)
        remove = members.revoke if in_pool is None else pools.revoke
        await journal.write(lambda tx: remove(tx, name, self._settings), principal)
        if self.network:
            await self.network.refresh()
        return in_pool is not None

    def remover(self, card: Card) -> FolderRemover:
        return self.workspaces.remover(card)

    def published_ports(self, principal: Principal) -> dict[str, list[int]]:
        """By runner. Ports reveal the work of every project, so a limited token sees none."""
        online = self.network.online if self.network and principal.sees(None) else {}
        return {name: entry.ports for name, entry in online.items()}

    async def status(self, principal: Principal) -> dict[str, object] | None:
        if not principal.sees(None):
            return None
        network = self.network
        links = [
            {"url": link.address.urls[0], "subscribed": link.is_subscribed, "problem": link.problem}
            for link in (network.endpoint.links.values() if network else ())
        ]
        return {**(network.counters if network else Counters()).model_dump(), "links": links}

    async def _start(self) -> "Network":
        from tilldawn.fleet.network import Network

        async with self._starting:
            if self.network is None:
                seed = await self._journal.write(members.network_seed)
                network = Network(
                    self._home, self._journal, self._loops, self._name, seed, self._gateway.handlers
                )
                await network.open(self._stack)
                self.network, self._is_needed = network, True
                self._loops.waker("leases")()
            return self.network
