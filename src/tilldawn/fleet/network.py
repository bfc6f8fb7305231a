"""This server's built-in relay, and its links to all relays."""

import asyncio
import logging
import math
from contextlib import AsyncExitStack, suppress

from sqlalchemy import Connection

from tilldawn.background.loops import Loops
from tilldawn.core.clock import HOUR
from tilldawn.core.errors import Unavailable
from tilldawn.core.home import Home, write_json
from tilldawn.core.principal import Principal, digest
from tilldawn.fleet import members, pools, presence
from tilldawn.journal import Journal, Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.journal.events import last_event_id
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address, Invite, is_loopback
from tilldawn.relay.channel.channel import ChannelHandlers
from tilldawn.relay.client.link import vouching_invite
from tilldawn.relay.client.server_endpoint import ServerEndpoint
from tilldawn.relay.hub.listener import DEFAULT_PORT, RunningRelay, listen
from tilldawn.relay.identity import Key, new_seed

log = logging.getLogger(__name__)

POLL_EVERY = 15.0
"""How often the database is read for other servers' changes."""


class Network:
    """Keeps the relays' rosters and the runners' presence in step with the database."""

    def __init__(
        self, home: Home, journal: Journal, loops: Loops, name: str, seed: str, handlers: ChannelHandlers
    ) -> None:
        self._home, self._settings, self._journal, self._clock = (
            home,
            journal.settings,
            journal,
            journal.clock,
        )
        self._wake, self._wake_relay = loops.waker("fleet"), loops.waker("relay")
        self.endpoint = ServerEndpoint(name, Key(seed), handlers, self, self._settings.fleet, self._clock)
        # Every server of the network can derive it, and nobody else can.
        self._token = digest(f"relay {seed}")
        self._own = [Address.parse(url) for url in self._settings.fleet.relays]
        self.built_in: RunningRelay | None = None
        self._registered_at = -math.inf
        self._saw_no_relay = False
        self._refreshing = asyncio.Lock()

    async def open(self, stack: AsyncExitStack) -> None:
        if not self._own:
            self.built_in = await self._listen(stack)
            self._own = [self.built_in.public]
        stack.push_async_callback(self.endpoint.close)

    @property
    def online(self) -> dict[str, f.HostEntry]:
        links = self.endpoint.links.values()
        return {name: entry for link in links for name, entry in (link.online or {}).items()}

    @property
    def sees_no_relay(self) -> bool:
        return all(link.online is None for link in self.endpoint.links.values())

    @property
    def counters(self) -> f.Counters:
        """Those of the built-in relay, or else of the first relay that answers."""
        if self.built_in:
            return self.built_in.hub.counters
        links = sorted(self.endpoint.links.values(), key=lambda link: link.online is None)
        return links[0].counters if links else f.Counters()

    async def step(self) -> float:
        await self.refresh()
        links = list(self.endpoint.links.values())
        settled_at = max(link.known_since for link in links) + self._settings.presence.longest_absence
        left = settled_at - self._clock.awake()
        sees_no_relay = self.sees_no_relay
        seen = presence.ObservedPresence(
            {*self.online, *self.endpoint.channels}, sees_no_relay, is_settled=left <= 0
        )
        # A server that reaches no relay records that once, and then leaves presence to the others.
        should_record, self._saw_no_relay = not (sees_no_relay and self._saw_no_relay), sees_no_relay
        unreachable = [
            Alert("relay_unreachable", url, f"The relay at {url} cannot be reached. {link.problem}")
            for link in links
            for url in link.address.urls[:1]
            if link.online is None and link.address in self._own and left <= 0
        ]

        def record(tx: Tx) -> None:
            if should_record:
                presence.record(tx, seen)
            if not self.built_in:
                reconcile_alerts(tx, "relay_unreachable", unreachable)

        await self._journal.write(record)
        return min(POLL_EVERY, left) if left > 0 else POLL_EVERY

    async def refresh(self) -> None:
        """Brings the relays and the links in line with the database."""
        async with self._refreshing:
            now = self._clock.now()
            if now - self._registered_at > HOUR:
                own = [address.model_dump(mode="json") for address in self._own]
                await self._journal.write(lambda tx: members.register_relays(tx, self.endpoint.name, own))
                self._registered_at = now
            roster, registered = await self._journal.read(lambda db: _read(db, now))
            others = [address for address in registered if address not in self._own]
            dialled = [self.built_in.local] if self.built_in else self._own
            self.endpoint.update(roster, dialled + others, list(dict.fromkeys(registered + self._own)))

    async def invite(
        self, principal: Principal, name: str, labels: list[str], is_pool: bool
    ) -> tuple[Invite, float | None]:
        """Returns the invite and the time at which it expires. A pool's does not."""
        secret, lifetime = new_seed(), self._settings.fleet.invite_ttl
        public = Key(secret).public

        def record(tx: Tx) -> tuple[list[str], float | None]:
            if is_pool:
                return pools.invite(tx, name, labels, public).labels, None
            return labels, members.invite(tx, name, labels, public, lifetime).expires_at

        all_labels, expires_at = await self._journal.write(record, principal)
        await self.refresh()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await next(iter(self.endpoint.links.values())).first_attempt_done.wait()
        relays = [address.for_runners() for address in dict.fromkeys(self._own + self.endpoint.for_runners)]
        invite = Invite(
            name=name,
            is_pool=is_pool,
            labels=all_labels,
            network=self.endpoint.key.public,
            secret=secret,
            relays=relays,
        )
        return invite, expires_at

    def on_change(self) -> None:
        self._wake()

    def on_enrol(self, request: f.Enrol) -> None:
        def on_written(write: asyncio.Future[None]) -> None:
            # If the database was unavailable, the runner asks again.
            if (error := write.exception()) and not isinstance(error, Unavailable):
                log.error("%s could not be enrolled", request.name, exc_info=error)
            self._wake()

        def enrol(tx: Tx, invite_key: str) -> None:
            members.enrol(tx, request.name, invite_key, request.key)
            pools.enrol(tx, request.name, invite_key, request.key, self._settings)

        # The relay is not trusted to have checked the voucher.
        if key := vouching_invite(self.endpoint.roster, request):
            self._journal.write(lambda tx: enrol(tx, key)).add_done_callback(on_written)

    async def _listen(self, stack: AsyncExitStack) -> RunningRelay:
        """Starts the built-in relay on a port of its own, so that the API can stay on loopback."""
        settings, port_file = self._settings, self._home.state / "relay-port"
        host = settings.relay.host or ("0.0.0.0" if is_loopback(settings.host) else settings.host)
        port = settings.relay.port
        if not port and port_file.exists():
            port = int(port_file.read_text())  # the port that runners already know
        elif port is None:
            port = settings.port and DEFAULT_PORT
        own = settings.relay.model_copy(update={"host": host, "port": port})
        relay = await stack.enter_async_context(
            listen(own, settings.presence, self._home.state, self._token, self._clock, self._wake_relay)
        )
        write_json(port_file, relay.port)
        return relay


def _read(db: Connection, now: float) -> tuple[f.Roster, list[Address]]:
    version, current, all_pools = last_event_id(db), members.current(db, now), members.all_pools(db)
    roster = f.Roster(
        version=version,
        members={member.name: member.key for member in current if member.key},
        invites={member.name: member.invite_key for member in current if not member.key},
        pools={pool.name: pool.invite_key for pool in all_pools},
        revoked=frozenset(name for pool in all_pools for name in pool.revoked),
    )
    return roster, [Address.model_validate(one) for row in members.all_relays(db) for one in row.addresses]
