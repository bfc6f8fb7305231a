"""This server's place in its network: the built-in relay, and the links to all relays."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from sqlalchemy import Connection

from tilldawn.config import Settings
from tilldawn.core.clock import HOUR
from tilldawn.core.errors import Unavailable
from tilldawn.core.home import Home, write_json
from tilldawn.core.principal import Principal, digest
from tilldawn.fleet import members, presence
from tilldawn.journal import Journal, Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.journal.events import last_event_id
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address, Invite, is_loopback
from tilldawn.relay.channel.channel import Handlers
from tilldawn.relay.client.server_end import ServerEnd
from tilldawn.relay.hub.hub import Hub
from tilldawn.relay.hub.listener import DEFAULT_PORT, Listening, listen
from tilldawn.relay.identity import Key, is_signed, new_seed

log = logging.getLogger(__name__)

POLL_EVERY = 15.0
"""At the database, for what other servers have written there."""


class Network:
    def __init__(self, home: Home, settings: Settings, journal: Journal, name: str, seed: str) -> None:
        self._home, self._settings, self._journal, self._clock = home, settings, journal, journal.clock
        self.handlers = Handlers()
        self.end = ServerEnd(name, Key(seed), self.handlers, settings.fleet, self._clock)
        self.end.on_enrol = self._enrol
        # Every server of the network can work it out, and nobody else can.
        self._token = digest(f"relay {seed}")
        self.hub = Hub(settings.relay, settings.presence, self._token, self._clock)
        self._own = [Address.parse(url) for url in settings.fleet.relays]
        self._built_in: Listening | None = None
        self._invites: dict[str, str] = {}
        self._registered_at = -math.inf
        self._was_blind = False
        self._refreshing = asyncio.Lock()

    async def open(self, stack: AsyncExitStack, wake: Callable[[], None]) -> None:
        if not self._own:
            self._built_in = await self._listen(stack)
            self._own = [self._built_in.public]
        self.end.on_change = wake
        stack.push_async_callback(self.end.close)

    @property
    def online(self) -> dict[str, f.HostEntry]:
        links = self.end.links.values()
        return {name: entry for link in links for name, entry in (link.online or {}).items()}

    @property
    def is_blind(self) -> bool:
        return all(link.online is None for link in self.end.links.values())

    @property
    def counters(self) -> f.Counters:
        """Of the relay in use: the built-in one, else the first that answers."""
        links = sorted(self.end.links.values(), key=lambda link: link.online is None)
        return self.hub.counters if self._built_in or not links else links[0].counters

    async def step(self) -> float:
        await self.refresh()
        links = list(self.end.links.values())
        calm_at = max(link.known_since for link in links) + self._settings.presence.longest_absence
        left = calm_at - self._clock.awake()
        is_blind = self.is_blind
        seen = presence.ObservedPresence({*self.online, *self.end.paths}, is_blind, is_settled=left <= 0)
        # A server that sees nothing says so once, and then leaves the word to servers that see.
        is_news, self._was_blind = not (is_blind and self._was_blind), is_blind
        unreachable = [
            Alert("relay_unreachable", url, f"No word from the relay at {url}. {link.problem}")
            for link in links
            for url in link.address.urls[:1]
            if link.online is None and link.address in self._own and left <= 0
        ]

        def record(tx: Tx) -> None:
            if is_news:
                presence.record(tx, seen)
            if not self._built_in:
                reconcile_alerts(tx, "relay_unreachable", unreachable)

        await self._journal.write(record)
        return min(POLL_EVERY, left) if left > 0 else POLL_EVERY

    async def refresh(self) -> None:
        """Brings the relays and the links in line with the database."""
        async with self._refreshing:
            now = self._clock.now()
            if now - self._registered_at > HOUR:
                own = [address.model_dump(mode="json") for address in self._own]
                await self._journal.write(lambda tx: members.register_relays(tx, self.end.name, own))
                self._registered_at = now
            roster, registered = await self._journal.read(lambda db: _read(db, now))
            others = [address for address in registered if address not in self._own]
            dialled = [self._built_in.inner] if self._built_in else self._own
            self._invites = roster.invites
            self.end.update(roster, dialled + others, list(dict.fromkeys(registered + self._own)))

    async def invite(self, principal: Principal, name: str, labels: list[str]) -> tuple[Invite, float]:
        """With the time at which it expires."""
        secret, lifetime = new_seed(), self._settings.fleet.invite_ttl
        public = Key(secret).public
        member = await self._journal.write(
            lambda tx: members.invite(tx, name, labels, public, lifetime), principal
        )
        await self.refresh()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await next(iter(self.end.links.values())).has_tried.wait()
        relays = [address.for_runners() for address in dict.fromkeys(self._own + self.end.for_runners)]
        invite = Invite(name=name, labels=labels, network=self.end.key.public, secret=secret, relays=relays)
        return invite, member.expires_at

    def _enrol(self, request: f.Enrol) -> None:
        def settled(write: asyncio.Future[None]) -> None:
            # The runner asks again if the database was away.
            if (error := write.exception()) and not isinstance(error, Unavailable):
                log.error("%s could not be enrolled", request.name, exc_info=error)
            self.end.on_change()

        # The relay has checked the voucher, but is not trusted to have done so.
        invite_key = self._invites.get(request.name, "")
        if is_signed(invite_key, "voucher", request.key, request.voucher):
            write = self._journal.write(lambda tx: members.enrol(tx, request.name, invite_key, request.key))
            write.add_done_callback(settled)

    async def _listen(self, stack: AsyncExitStack) -> Listening:
        """On a port of its own, so that the API stays on loopback while runners come from anywhere."""
        settings, kept = self._settings, self._home.state / "relay-port"
        host = settings.relay.host or ("0.0.0.0" if is_loopback(settings.host) else settings.host)
        port = settings.relay.port
        if not port and kept.exists():
            port = int(kept.read_text())  # runners know no other
        elif port is None:
            port = settings.port and DEFAULT_PORT
        opening = listen(self.hub, settings.relay, host, port, self._home.state, self._token)
        listening = await stack.enter_async_context(opening)
        write_json(kept, listening.port)
        return listening


def _read(db: Connection, now: float) -> tuple[f.Roster, list[Address]]:
    version, everyone = last_event_id(db), members.everyone(db, now)
    roster = f.Roster(
        version=version,
        members={member.name: member.key for member in everyone if member.key},
        invites={member.name: member.invite_key for member in everyone if not member.key},
    )
    return roster, [Address.model_validate(one) for row in members.all_relays(db) for one in row.addresses]
