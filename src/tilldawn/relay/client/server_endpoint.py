"""A server's side of the network. It connects to every relay, since a runner may use any of them."""

import asyncio
from collections.abc import Iterable

from tilldawn.relay import frames as f
from tilldawn.relay.address import Address
from tilldawn.relay.client.link import RelayLink, ServerState


class ServerEndpoint(ServerState):
    """Keeps a server's links and channels in line with its roster and its list of relays."""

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
