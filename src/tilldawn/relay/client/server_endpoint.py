"""A server's side of the network. It connects to every relay, since a runner may use any of them."""

import asyncio
from collections.abc import Iterable
from typing import Protocol

from tilldawn.config.fleet import FleetSettings
from tilldawn.core.clock import Clock
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address
from tilldawn.relay.channel.channel import Channel, ChannelHandlers
from tilldawn.relay.client.link import RelayLink
from tilldawn.relay.identity import Key, network_name


class ServerObserver(Protocol):
    """What a `ServerEndpoint` reports to its owner. The methods must not block."""

    def on_change(self) -> None:
        """Presence changed, or an unknown runner connected. Call `update` with a newly read roster."""

    def on_enrol(self, request: f.Enrol) -> None:
        """A runner that is not in the roster asks to join."""


class ServerEndpoint:
    """Holds a server's links to its relays, and one channel to each runner."""

    def __init__(
        self,
        name: str,
        key: Key,
        handlers: ChannelHandlers,
        observer: ServerObserver,
        settings: FleetSettings,
        clock: Clock,
    ) -> None:
        self.name, self.key, self.handlers = name, key, handlers
        self.observer, self.settings, self.clock = observer, settings, clock
        self.network = network_name(key.public)
        self.roster = f.Roster(version=0, members={}, invites={})
        self.for_runners: list[Address] = []
        self.links: dict[Address, RelayLink] = {}
        self.channels: dict[str, Channel] = {}
        """By runner. An older channel is closed before its replacement is reported."""
        self.superseded: dict[str, set[tuple[RelayLink, int]]] = {}
        """By runner, the connections that are still open although a newer one has the channel."""
        self.routes: dict[str, tuple[RelayLink, int]] = {}
        """The link and connection number that each runner's channel uses."""

    def update(self, roster: f.Roster, relays: Iterable[Address], for_runners: list[Address]) -> None:
        """Connects to exactly these relays, and tells them and the runners what has changed."""
        old, self.roster, relays = self.roster, roster, list(relays)
        for address in self.links.keys() - relays:
            self.links.pop(address).task.cancel()
        self.links = {address: self.links.get(address) or RelayLink(self, address) for address in relays}
        if (old.members, old.invites) != (roster.members, roster.invites):
            # Close here too, so that a revocation does not depend on the relay.
            for name in [name for name in self.channels if roster.members.get(name) != old.members.get(name)]:
                del self.routes[name]
                self.superseded.pop(name, None)
                self.channels.pop(name).close()
            for link in self.links.values():
                link.push_roster()
        for link in self.links.values():
            link.dismiss_unknown()
        if for_runners != self.for_runners:
            self.for_runners = for_runners
            for channel in self.channels.values():
                channel.send_relays(for_runners)

    async def close(self) -> None:
        tasks = [link.task for link in self.links.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
