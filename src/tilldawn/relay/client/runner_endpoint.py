"""A runner's side of the network."""

import asyncio
from dataclasses import replace
from typing import Protocol

from tilldawn.config.fleet import FailoverSettings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Forbidden, Unavailable
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.channel.channel import RUNNER_STREAMS, Channel, ChannelHandlers
from tilldawn.relay.channel.encryption import Handshake, HandshakeMessage
from tilldawn.relay.channel.stream import Stream, splice
from tilldawn.relay.client.dial import Connection, dial
from tilldawn.relay.client.failover import Failover
from tilldawn.relay.errors import ConnectionLost, ConnectionRejected, RelayRestarting
from tilldawn.relay.identity import Key, dismissal_text, hello_text, network_name, verify_signature

MAX_BEATS_WITHOUT_SERVER = 3
"""After this many heartbeats with no server at its relay, a runner tries another relay."""
_DISMISSED = "This runner is revoked, or its invite is already used or has expired. Ask for a new invite."


class RunnerObserver(Protocol):
    """What a `RunnerEndpoint` reports to its owner. The methods must not block."""

    def on_connected(self, url: str) -> None: ...
    def on_error(self, error: ConnectionLost) -> None: ...
    def on_relays(self, relays: list[Address]) -> None: ...


class RunnerEndpoint:
    """Keeps a runner connected to one of its relays, with a channel to each server there."""

    def __init__(
        self,
        invite: Invite,
        key: Key,
        entry: f.HostEntry,
        handlers: ChannelHandlers,
        observer: RunnerObserver,
        settings: FailoverSettings,
        clock: Clock,
    ) -> None:
        self.name, self.entry, self._observer = invite.name, entry, observer
        self.handlers = replace(handlers, services={**handlers.services, "port": self._serve_port})
        self._network, self._key, self._clock = invite.network, key, clock
        self._voucher = Key(invite.secret).sign("voucher", key.public)
        self._failover = Failover(invite.relays, settings, clock.awake())
        self._connection: Connection | None = None
        self._offers: dict[int, Handshake] = {}
        self._channels: dict[int, Channel] = {}
        self._beats_without_server = 0
        self._entry_in_hello = entry

    @property
    def channels(self) -> list[Channel]:
        """Oldest first."""
        return list(self._channels.values())

    def announce(self, entry: f.HostEntry) -> None:
        if entry != self.entry:
            self.entry = entry
            if self._connection:
                self._connection.send(f.Announce(entry=entry))

    async def run(self) -> None:
        """Connects and reconnects. Raises `Forbidden` once a server has dismissed this runner."""
        try:
            while True:
                old, self._connection = self._connection, await self._connect()
                if old:
                    old.close()
                if self.entry != self._entry_in_hello:
                    self._connection.send(f.Announce(entry=self.entry))
                self._observer.on_connected(self._connection.url)
                why = await self._connection.run(self._handle)
                self._close_channels()
                self._observer.on_error(why)
                if isinstance(why, RelayRestarting):
                    self._failover.restarting(self._clock.awake(), why.spread)
                elif why.code == "no_server":
                    self._failover.abandon(self._clock.awake())
                else:
                    self._failover.lost(self._clock.awake())
        finally:
            self._close_channels()
            if self._connection:
                self._connection.close()

    async def _connect(self) -> Connection:
        while True:
            attempt = self._failover.next(self._clock.awake())
            await asyncio.sleep(attempt.wait)
            try:
                connection = await dial(attempt.relay, self._hello, attempt.timeout)
            except ConnectionLost as why:
                if self._is_dismissal(why):
                    raise Forbidden("not_a_member", _DISMISSED) from None
                self._observer.on_error(why)
                self._failover.failed(self._clock.awake())
            else:
                self._failover.connected(self._clock.awake())
                return connection

    def _is_dismissal(self, why: ConnectionLost) -> bool:
        text = dismissal_text(self.name, self._key.public, self._voucher)
        return isinstance(why, ConnectionRejected) and verify_signature(
            self._network, "dismissal", text, why.signature
        )

    def _hello(self, nonce: str, relay: list[str]) -> f.RelayHello:
        self._entry_in_hello = self.entry
        return f.RelayHello(
            role="runner",
            network=network_name(self._network),
            name=self.name,
            key=self._key.public,
            signature=self._key.sign("hello", hello_text(nonce, relay)),
            relay=relay,
            voucher=self._voucher,
            entry=self.entry,
        )

    def _handle(self, frame: f.Frame) -> None:
        assert self._connection
        match frame:
            case f.Peer() if frame.connection not in self._channels:
                handshake = self._offers[frame.connection] = Handshake(self.name, self._key)
                self._connection.send(f.Data(frame.connection, handshake.offer()))
            case f.Gone():
                self._offers.pop(frame.connection, None)
                if channel := self._channels.pop(frame.connection, None):
                    channel.close()
            case f.Data():
                try:
                    self._receive(self._connection, frame)
                except f.BadFrame as error:
                    raise ConnectionLost(error.reason, f"A server sent invalid data: {error}.") from None
            case f.Pong():
                self._beats_without_server = 0 if self._channels else self._beats_without_server + 1
                if self._beats_without_server >= MAX_BEATS_WITHOUT_SERVER and len(self._failover.relays) > 1:
                    raise ConnectionLost(
                        "no_server", f"No server of this network is at {self._connection.url}."
                    )
            case f.Refused():
                raise ConnectionLost(frame.code, frame.detail)

    def _receive(self, connection: Connection, data: f.Data) -> None:
        server = data.connection
        if channel := self._channels.get(server):
            channel.receive(data.payload)
        elif handshake := self._offers.pop(server, None):
            answer = HandshakeMessage.read(data.payload)
            cipher = handshake.finish(answer, self._network)
            connection.send(f.Data(server, cipher.encrypt(b"")))  # proves that the offer was not a replay
            channel = self._channels[server] = Channel(
                answer.name,
                cipher,
                lambda payload: connection.send(f.Data(server, payload)),
                self.handlers,
                RUNNER_STREAMS,
                on_overflow=connection.close,
                on_relays=self._update_relays,
            )
            self.handlers.on_open(channel)

    def _update_relays(self, relays: list[Address]) -> None:
        if relays != self._failover.relays:
            self._failover.relays = relays
            self._observer.on_relays(relays)

    def _close_channels(self) -> None:
        channels, self._channels, self._offers = self._channels, {}, {}
        self._beats_without_server = 0
        for channel in channels.values():
            channel.close()

    async def _serve_port(self, channel: Channel, stream: Stream) -> None:
        if stream.argument not in map(str, self.entry.ports):
            raise Forbidden("port_not_published", f"{self.name} has not published that port.")
        try:
            reader, writer = await asyncio.open_connection("localhost", int(stream.argument))
        except OSError:
            message = f"Nothing answers on port {stream.argument} of {self.name}."
            raise Unavailable("port_closed", message) from None
        await splice(stream, reader, writer)
