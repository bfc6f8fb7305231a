"""A runner's end: one connection, to whichever relay works, and a path to each server that is there."""

import asyncio
from collections.abc import Callable

from tilldawn.config.fleet import FailoverSettings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Forbidden, Unavailable
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address, Invite
from tilldawn.relay.channel.channel import RUNNER_STREAMS, Channel, Handlers
from tilldawn.relay.channel.encryption import Greeting, Handshake
from tilldawn.relay.channel.stream import Stream, splice
from tilldawn.relay.client.dial import Connection, Lost, Restarting, TurnedAway, dial
from tilldawn.relay.client.failover import Failover
from tilldawn.relay.identity import Key, dismissal_text, hello_text, is_signed, network_name

LONELY_BEATS = 3
"""After so many heartbeats with no server at its relay, a runner tries another."""
_DISMISSED = "This runner is revoked, or its invite is used up or has expired. Ask for a new invite."


class RunnerEnd:
    def __init__(
        self, invite: Invite, key: Key, entry: f.HostEntry, settings: FailoverSettings, clock: Clock
    ) -> None:
        self.name, self.entry = invite.name, entry
        self.credentials = [invite.secret, invite.text()]
        """What a run must not inherit, should the invite have come through the environment."""
        self.handlers = Handlers(services={"port": self._serve_port})
        self.on_connected: Callable[[str], None] = lambda url: None
        self.on_trouble: Callable[[Lost], None] = lambda why: None
        self.on_relays: Callable[[list[Address]], None] = lambda relays: None
        self._network, self._key, self._clock = invite.network, key, clock
        self._voucher = Key(invite.secret).sign("voucher", key.public)
        self._failover = Failover(invite.relays, settings, clock.awake())
        self._connection: Connection | None = None
        self._offers: dict[int, Handshake] = {}
        self._paths: dict[int, Channel] = {}
        self._lonely_beats = 0
        self._entry_in_hello = entry

    @property
    def paths(self) -> list[Channel]:
        """Oldest first."""
        return list(self._paths.values())

    def announce(self, entry: f.HostEntry) -> None:
        if entry != self.entry:
            self.entry = entry
            if self._connection:
                self._connection.send(f.Announce(entry=entry))

    async def run(self) -> None:
        """Stays connected. Raises `Forbidden` once the network does not want this runner."""
        try:
            while True:
                old, self._connection = self._connection, await self._connect()
                if old:
                    old.close()
                if self.entry != self._entry_in_hello:
                    self._connection.send(f.Announce(entry=self.entry))
                self.on_connected(self._connection.url)
                why = await self._connection.attend(self._handle)
                self._lose_paths()
                self.on_trouble(why)
                if isinstance(why, Restarting):
                    self._failover.restarting(self._clock.awake(), why.spread)
                elif why.code == "no_server":
                    self._failover.abandon(self._clock.awake())
                else:
                    self._failover.lost(self._clock.awake())
        finally:
            self._lose_paths()
            if self._connection:
                self._connection.close()

    async def _connect(self) -> Connection:
        while True:
            attempt = self._failover.next(self._clock.awake())
            await asyncio.sleep(attempt.wait)
            try:
                connection = await dial(attempt.relay, self._hello, attempt.timeout)
            except Lost as why:
                if self._is_dismissal(why):
                    raise Forbidden("not_a_member", _DISMISSED) from None
                self.on_trouble(why)
                self._failover.failed(self._clock.awake())
            else:
                self._failover.connected(self._clock.awake())
                return connection

    def _is_dismissal(self, why: Lost) -> bool:
        text = dismissal_text(self.name, self._key.public, self._voucher)
        return isinstance(why, TurnedAway) and is_signed(self._network, "dismissal", text, why.signature)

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
            case f.Peer() if frame.connection not in self._paths:
                handshake = self._offers[frame.connection] = Handshake(self.name, self._key)
                self._connection.send(f.Data(frame.connection, handshake.offer()))
            case f.Gone():
                self._offers.pop(frame.connection, None)
                if path := self._paths.pop(frame.connection, None):
                    path.lose()
            case f.Data():
                try:
                    self._receive(self._connection, frame)
                except f.BadFrame as error:
                    raise Lost(error.reason, f"What came from a server is refused: {error}.") from None
            case f.Pong():
                self._lonely_beats = 0 if self._paths else self._lonely_beats + 1
                if self._lonely_beats >= LONELY_BEATS and len(self._failover.relays) > 1:
                    raise Lost("no_server", f"No server of this network is at {self._connection.url}.")
            case f.Refused():
                raise Lost(frame.code, frame.detail)

    def _receive(self, connection: Connection, data: f.Data) -> None:
        server = data.connection
        if path := self._paths.get(server):
            path.receive(data.payload)
        elif handshake := self._offers.pop(server, None):
            answer = Greeting.read(data.payload)
            seal = handshake.finish(answer, self._network)
            connection.send(f.Data(server, seal.wrap(b"")))  # shows that the offer was no recording
            path = self._paths[server] = Channel(
                answer.name,
                seal,
                lambda payload: connection.send(f.Data(server, payload)),
                self.handlers,
                RUNNER_STREAMS,
            )
            path.on_relays, path.on_overflow = self._learn, connection.close
            self.handlers.on_path(path)

    def _learn(self, relays: list[Address]) -> None:
        if relays != self._failover.relays:
            self._failover.relays = relays
            self.on_relays(relays)

    def _lose_paths(self) -> None:
        paths, self._paths, self._offers = self._paths, {}, {}
        self._lonely_beats = 0
        for path in paths.values():
            path.lose()

    async def _serve_port(self, path: Channel, stream: Stream) -> None:
        if stream.argument not in map(str, self.entry.ports):
            raise Forbidden("port_not_published", f"{self.name} has not published that port.")
        try:
            reader, writer = await asyncio.open_connection("localhost", int(stream.argument))
        except OSError:
            said = f"Nothing answers on port {stream.argument} of {self.name}."
            raise Unavailable("port_closed", said) from None
        await splice(stream, reader, writer)
