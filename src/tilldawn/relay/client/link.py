"""A server's connection to one relay."""

import asyncio
import logging
import math
import random
from typing import Protocol

from tilldawn.config.fleet import FleetSettings
from tilldawn.core.clock import Clock, backoff
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address
from tilldawn.relay.channel.channel import SERVER_STREAMS, Channel, ChannelHandlers
from tilldawn.relay.channel.encryption import Cipher, Handshake, HandshakeMessage
from tilldawn.relay.client.dial import Connection, dial, fetch_status
from tilldawn.relay.client.failover import FIRST_WAIT
from tilldawn.relay.errors import ConnectionLost, RelayRestarting
from tilldawn.relay.identity import (
    Key,
    dismissal_text,
    hello_text,
    network_name,
    pool_runner_name,
    verify_signature,
)

log = logging.getLogger(__name__)

MAX_WAIT = 3.0
"""Shorter than a runner's backoff, because a restarted relay admits no runner before a server."""


def vouching_invite(roster: f.Roster, request: f.Enrol) -> str | None:
    """The public key of the invite that lets this runner join: one for its name, or its pool's."""
    key, pool = roster.invites.get(request.name), request.name.rpartition("-")[0]
    is_free = not (key or request.name in roster.members or request.name in roster.revoked)
    if is_free and request.name == pool_runner_name(pool, request.key):
        key = roster.pools.get(pool)
    return key if key and verify_signature(key, "voucher", request.key, request.voucher) else None


class ServerObserver(Protocol):
    """What a `ServerEndpoint` reports to its owner. The methods must not block."""

    def on_change(self) -> None:
        """Presence changed, or an unknown runner connected. Call `update` with a newly read roster."""

    def on_enrol(self, request: f.Enrol) -> None:
        """A runner that is not in the roster asks to join."""


class ServerState:
    """What all of a server's links share: its identity, its roster and one channel to each runner."""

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


class RelayLink:
    """Stays connected to one relay, tracks presence there, and accepts runners' channels."""

    def __init__(self, endpoint: ServerState, address: Address) -> None:
        self._endpoint, self.address = endpoint, address
        self.online: dict[str, f.HostEntry] | None = None
        """By runner; None while there is neither a subscription nor an answer from /status."""
        self.known_since = endpoint.clock.awake()
        """When `online` last changed between known and unknown."""
        self.counters = f.Counters()
        self.problem: str | None = None
        self.first_attempt_done = asyncio.Event()
        self._connection: Connection | None = None
        self._subscription: tuple[str, int] | None = None
        self._offers: dict[int, HandshakeMessage] = {}
        self._answered: dict[int, tuple[str, str, Cipher]] = {}
        """The runners that have yet to prove that their offer was not a replay."""
        self._enrol_requests: list[f.Enrol] = []
        self._to_dismiss: list[f.Enrol] = []
        self._channels: dict[int, Channel] = {}
        self.task = asyncio.create_task(self._run())

    @property
    def is_subscribed(self) -> bool:
        return self._subscription is not None

    def push_roster(self) -> None:
        self._send(self._endpoint.roster)
        for number in list(self._offers):
            self._receive(f.Data(number, self._offers.pop(number).model_dump_json().encode()))

    def dismiss_unknown(self) -> None:
        """Dismisses at the second update after a request, as the first roster may predate it."""
        roster, key = self._endpoint.roster, self._endpoint.key
        for request in self._to_dismiss:
            if not vouching_invite(roster, request) and roster.members.get(request.name) != request.key:
                signature = key.sign("dismissal", dismissal_text(request.name, request.key, request.voucher))
                self._send(f.Dismiss(connection=request.connection, signature=signature))
        self._to_dismiss, self._enrol_requests = self._enrol_requests, []
        if self._to_dismiss:
            self._endpoint.observer.on_change()

    async def _run(self) -> None:
        polling, failures, quick_until = asyncio.create_task(self._poll()), 0, -math.inf
        settings, clock = self._endpoint.settings.failover, self._endpoint.clock
        try:
            while True:
                try:
                    connection = await dial(self.address, self._hello, settings.attempt_timeout)
                    failures, ending = 0, await self._serve(connection)
                    self.problem = ending.detail
                    if isinstance(ending, RelayRestarting):
                        quick_until = clock.awake() + settings.restart_window
                except ConnectionLost as why:
                    self.problem = why.detail
                except Exception as error:
                    log.exception("The connection to %s failed", self.address.urls[0])
                    self.problem = f"{type(error).__name__}: {error}"
                failures = 1 if clock.awake() < quick_until else failures + 1
                self.first_attempt_done.set()
                await asyncio.sleep(backoff(failures, FIRST_WAIT, MAX_WAIT) * random.uniform(0.5, 1))
        finally:
            polling.cancel()

    async def _serve(self, connection: Connection) -> ConnectionLost:
        self._connection, self.problem = connection, None
        try:
            self.push_roster()
            self._subscribe()
            return await connection.run(self._handle)
        finally:
            connection.close()
            self._connection, self._subscription, self._offers = None, None, {}
            self._answered, self._enrol_requests, self._to_dismiss = {}, [], []
            self._set_online(None)
            for number in list(self._channels):
                self._drop(number)

    async def _poll(self) -> None:
        endpoint = self._endpoint
        while True:
            await asyncio.sleep(endpoint.settings.poll)
            if self.is_subscribed:
                continue
            at = str(int(endpoint.clock.now()))
            proof = f"{self.address.token}.{endpoint.key.public}.{at}.{endpoint.key.sign('status', at)}"
            status = await asyncio.to_thread(fetch_status, self.address, proof, endpoint.settings.poll)
            if not self.is_subscribed:
                self.counters = status.counters if status else self.counters
                self._set_online(status.hosts if status else None)
                self._subscribe()

    def _hello(self, nonce: str, relay: list[str]) -> f.RelayHello:
        key, token = self._endpoint.key, self.address.token
        signature = key.sign("hello", hello_text(nonce, relay))
        return f.RelayHello(role="server", key=key.public, signature=signature, relay=relay, token=token)

    def _subscribe(self) -> None:
        self._subscription = None
        self._send(f.Sub(network=self._endpoint.network))

    def _handle(self, frame: f.Frame) -> None:
        match frame:
            case f.Data():
                self._receive(frame)
            case f.Snap():
                self._subscription, self.problem = (frame.incarnation, frame.number), None
                self._set_online(frame.hosts)
                self.first_attempt_done.set()
            case f.Presence() if self._subscription == (frame.incarnation, frame.number - 1):
                self._subscription = (frame.incarnation, frame.number)
                self._merge(frame)
            case f.Presence() if self.is_subscribed:
                self._subscribe()  # an update was missed
            case f.Counters():
                self.counters = frame
            case f.Enrol():
                self._enrol_requests.append(frame)
                self._endpoint.observer.on_enrol(frame)
                self._endpoint.observer.on_change()
            case f.Gone():
                self._drop(frame.connection)
            case f.Refused():
                self.problem = frame.detail
                self.first_attempt_done.set()

    def _set_online(self, hosts: dict[str, f.HostEntry] | None) -> None:
        if (hosts is None) != (self.online is None):
            self.known_since = self._endpoint.clock.awake()
        self.online = None if hosts is None else {_host_name(host): entry for host, entry in hosts.items()}
        self._endpoint.observer.on_change()

    def _merge(self, changes: f.Presence) -> None:
        assert self.online is not None
        for host, entry in changes.hosts.items():
            if entry is None:
                self.online.pop(_host_name(host), None)
            else:
                self.online[_host_name(host)] = entry
        self._endpoint.observer.on_change()

    def _receive(self, data: f.Data) -> None:
        try:
            if channel := self._channels.get(data.connection):
                if channel.is_open:
                    channel.receive(data.payload)
            elif answered := self._answered.pop(data.connection, None):
                self._confirm(data, *answered)
            else:
                self._answer(data.connection, HandshakeMessage.read(data.payload))
        except f.BadFrame as error:
            self._disconnect(data.connection, error.reason)

    def _disconnect(self, number: int, reason: str) -> None:
        log.warning("Closed a runner's connection: %s", reason)
        self._drop(number)
        self._send(f.Gone(connection=number))

    def _answer(self, number: int, offer: HandshakeMessage) -> None:
        endpoint = self._endpoint
        if offer.name not in endpoint.roster.members:
            self._offers[number] = offer  # another server may have just enrolled it
            endpoint.observer.on_change()
            return
        key = endpoint.roster.members[offer.name]
        answer, cipher = Handshake(endpoint.name, endpoint.key).answer(offer, key)
        self._answered[number] = (offer.name, key, cipher)
        self._send(f.Data(number, answer))

    def _confirm(self, first: f.Data, name: str, key: str, cipher: Cipher) -> None:
        endpoint, number = self._endpoint, first.connection
        cipher.decrypt(first.payload)
        if endpoint.roster.members.get(name) != key:
            raise f.BadFrame("not_a_member")
        if older := endpoint.channels.pop(name, None):
            endpoint.superseded.setdefault(name, set()).add(endpoint.routes[name])
            older.close()
        endpoint.routes[name] = (self, number)
        channel = Channel(
            name,
            cipher,
            lambda payload: self._send(f.Data(number, payload)),
            endpoint.handlers,
            SERVER_STREAMS,
            on_overflow=lambda: self._disconnect(number, "slow_reader"),
        )
        self._channels[number] = endpoint.channels[name] = channel
        channel.send_relays(endpoint.for_runners)
        endpoint.handlers.on_open(channel)

    def _drop(self, number: int) -> None:
        self._offers.pop(number, None)
        self._answered.pop(number, None)
        if (channel := self._channels.pop(number, None)) is None:
            return
        self._endpoint.superseded.get(channel.peer, set()).discard((self, number))
        if channel.is_open:
            del self._endpoint.channels[channel.peer], self._endpoint.routes[channel.peer]
            channel.close()
            # One that has left its pool comes off the roster now, and not before it has had its answer.
            self._endpoint.observer.on_change()
            # If the runner is still there, it reconnects and gets a new channel.
            for link, older in self._endpoint.superseded.pop(channel.peer, ()):
                link._send(f.Gone(connection=older))

    def _send(self, frame: f.Frame) -> None:
        if self._connection:
            self._connection.send(frame)


def _host_name(host: str) -> str:
    return host.partition("/")[2]
