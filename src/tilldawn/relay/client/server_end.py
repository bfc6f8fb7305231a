"""A server's end: a connection to every relay, since a runner may sit on any, and a path to each runner."""

import asyncio
from collections.abc import Callable, Iterable

from tilldawn.config.fleet import FleetSettings
from tilldawn.core.clock import Clock
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address
from tilldawn.relay.channel.channel import Channel, Handlers
from tilldawn.relay.client.link import RelayLink
from tilldawn.relay.identity import Key, network_name


class ServerEnd:
    def __init__(
        self, name: str, key: Key, handlers: Handlers, settings: FleetSettings, clock: Clock
    ) -> None:
        self.name, self.key, self.handlers = name, key, handlers
        self.settings, self.clock = settings, clock
        self.network = network_name(key.public)
        self.roster = f.Roster(version=0, members={}, invites={})
        self.for_runners: list[Address] = []
        self.links: dict[Address, RelayLink] = {}
        self.paths: dict[str, Channel] = {}
        """By runner. An older path is lost before the newer one is reported."""
        self.superseded: dict[str, set[tuple[RelayLink, int]]] = {}
        """Connections that live on although a newer one of the same runner has the path."""
        self.carriers: dict[str, tuple[RelayLink, int]] = {}
        self.on_change: Callable[[], None] = lambda: None
        """What a link knows has changed, or a runner has come that the roster does not name.

        It should lead to an `update` with a roster that is read afresh.
        """
        self.on_enrol: Callable[[f.Enrol], None] = lambda request: None

    def update(self, roster: f.Roster, relays: Iterable[Address], for_runners: list[Address]) -> None:
        """Connects to just these relays, and tells them and the runners what has changed."""
        old, self.roster, relays = self.roster, roster, list(relays)
        for address in self.links.keys() - relays:
            self.links.pop(address).task.cancel()
        self.links = {address: self.links.get(address) or RelayLink(self, address) for address in relays}
        if (old.members, old.invites) != (roster.members, roster.invites):
            # Cut here too, since a revocation must not depend on the relay's good will.
            for name in [name for name in self.paths if roster.members.get(name) != old.members.get(name)]:
                del self.carriers[name]
                self.superseded.pop(name, None)
                self.paths.pop(name).lose()
            for link in self.links.values():
                link.push_roster()
        for link in self.links.values():
            link.judge()
        if for_runners != self.for_runners:
            self.for_runners = for_runners
            for path in self.paths.values():
                path.tell_relays(for_runners)

    async def close(self) -> None:
        tasks = [link.task for link in self.links.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
