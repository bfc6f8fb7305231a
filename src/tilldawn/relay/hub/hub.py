"""The relay's rules. This module does no I/O."""

import itertools
import math
import secrets
from collections import Counter, OrderedDict
from collections.abc import Callable

from tilldawn.config.fleet import PresenceSettings, RelaySettings
from tilldawn.core.clock import Clock
from tilldawn.relay import frames as f
from tilldawn.relay.hub.clients import BacklogShares, ClientSocket, HubClient, RelayNetwork
from tilldawn.relay.hub.presence import PresenceTable
from tilldawn.relay.identity import hello_text, network_name, verify_signature

MAX_BACKLOG = 128 << 20
SERVER_BACKLOG_LIMIT = MAX_BACKLOG // 2
"""Above it, runners that send to a server are disconnected, so that the server is not."""
MAX_SHARE = 4 * f.CHANNEL_WINDOW
OVERDUE_BEATS = 1.5
STATUS_SKEW = 300
_PING, _PONG = f.encode(f.Ping()), f.encode(f.Pong())
_NOT_A_MEMBER = "The relay's roster does not name this runner."
_NO_ROOM = "The relay has no room for this runner's labels and ports. Give it fewer."


class Hub:
    """Authenticates clients, pushes presence, and forwards data between servers and runners."""

    def __init__(
        self,
        settings: RelaySettings,
        presence: PresenceSettings,
        token: str,
        names: set[str],
        clock: Clock,
        wake: Callable[[], None],
    ) -> None:
        """`names` are its URLs and its certificate's pin. `wake` asks for an early call of `tick`."""
        self._names, self._wake = names, wake
        self._settings, self._presence, self._token, self._clock = settings, presence, token, clock
        self._incarnation = secrets.token_urlsafe(9)
        self._ids = itertools.count(1)
        self._networks: dict[str, RelayNetwork] = {}
        # Both are in the order in which they would expire.
        self._unauthenticated = OrderedDict[HubClient, None]()
        self._admitted = OrderedDict[HubClient, None]()
        self._by_id: dict[int, HubClient] = {}
        self._counts, self._rejected = Counter[str](), Counter[str]()
        self._due = math.inf

    @property
    def counters(self) -> f.Counters:
        counts = {**self._counts, "rejected": self._rejected.total(), "reasons": self._rejected}
        return f.Counters.model_validate(counts)

    @property
    def spread(self) -> float:
        """The seconds over which clients should spread their reconnections after a restart."""
        return min(len(self._admitted) / 1000, 10)

    def connect(self, socket: ClientSocket) -> HubClient:
        """Registers a socket as soon as it is accepted."""
        client = HubClient(next(self._ids), socket, self._clock.awake(), secrets.token_urlsafe(24))
        self._unauthenticated[client], self._by_id[client.id] = None, client
        if len(self._unauthenticated) + len(self._admitted) > self._settings.max_connections:
            # Drop the oldest unauthenticated client, so idle sockets cannot keep members out.
            self._kick(next(iter(self._unauthenticated)), "full", "The relay has reached max_connections.")
        self._schedule_tick(client.heard_at + self._settings.auth_timeout)
        return client

    def challenge(self, client: HubClient) -> None:
        """Starts authentication, once the socket can carry frames."""
        self._send(client, f.Challenge(nonce=client.nonce))

    def receive(self, client: HubClient, data: bytes | str) -> None:
        try:
            if network := client.network:
                client.heard_at = self._clock.awake()
                self._admitted.move_to_end(client)
                # On a slow uplink a PING may be stuck behind data, so an overdue one is answered in advance.
                is_overdue = client.heard_at - client.answered_at > OVERDUE_BEATS * self._presence.heartbeat
                if data == _PING or is_overdue:
                    self._answer_ping(client)
                if data != _PING and client.network:
                    self._serve(client, network, f.decode(data))
            elif client in self._unauthenticated:
                self._authenticate(client, f.decode(data))
        except f.BadFrame as error:
            self._kick(client, error.reason, "The relay cannot accept that frame. Do the versions match?")

    def disconnect(self, client: HubClient) -> None:
        self._unauthenticated.pop(client, None)
        self._by_id.pop(client.id, None)
        if (network := client.network) is None:
            return
        client.network = None
        del self._admitted[client]
        network.subscribers.discard(client)
        if network.servers.pop(client.id, None):
            others = network.runners
            self._schedule_tick(self._clock.awake())
        else:
            others = network.servers
            del network.runners[client.id]
            # A connection that fell silent has been gone since it missed its heartbeat.
            since = min(self._clock.awake(), client.heard_at + self._presence.heartbeat)
            network.hosts.disconnect(f"{network.name}/{client.name}", since)
            self._schedule_tick(network.hosts.due)
        for other in list(others.values()):
            self._send(other, f.Gone(connection=client.id))

    def count_rejection(self, reason: str) -> None:
        self._rejected[reason] += 1

    def tick(self) -> float:
        """Does what is due, and returns the seconds until more is."""
        now = self._clock.awake()
        due = min(
            self._expire(self._unauthenticated, self._settings.auth_timeout, "auth_timeout", now),
            self._expire(self._admitted, self._presence.longest_silence, "silent", now),
        )
        for network in list(self._networks.values()):
            if changes := network.hosts.advance(now):
                network.number += 1
                frame = f.Presence(incarnation=self._incarnation, number=network.number, hosts=changes)
                for subscriber in list(network.subscribers):
                    self._push(subscriber, frame, "pushed")
            due = min(due, network.hosts.due)
            if not (network.servers or network.runners or network.hosts.online):
                del self._networks[network.name]
        self._due = due
        return due - now

    def status(self, proof: str) -> f.RelayStatus | None:
        """Takes `TOKEN.KEY.TIME.SIGNATURE`, and returns None if that is not valid."""
        match proof.split("."):
            case [token, key, at, signature] if (
                self._is_token(token)
                and verify_signature(key, "status", at, signature)
                and at.isdecimal()
                and abs(float(at) - self._clock.now()) < STATUS_SKEW
            ):
                self._counts["status_hits"] += 1
                network = self._networks.get(network_name(key))
                return f.RelayStatus(hosts=network.hosts.online if network else {}, counters=self.counters)
        self.count_rejection("bad_status_proof")
        return None

    def _authenticate(self, client: HubClient, hello: f.Frame) -> None:
        if not isinstance(hello, f.RelayHello) or client.key:
            raise f.BadFrame("unexpected_frame")
        client.name, client.key = hello.name, hello.key
        if not verify_signature(hello.key, "hello", hello_text(client.nonce, hello.relay), hello.signature):
            self._kick(client, "bad_signature", "The answer to the challenge is wrong.")
        elif self._names.isdisjoint(hello.relay):
            message = "The relay does not know itself by that URL. Add it to `advertise` under [relay]."
            self._kick(client, "wrong_relay", message)
        elif hello.role == "runner":
            self._check_runner(client, hello)
        elif not self._is_token(hello.token):
            self._kick(client, "bad_token", "Use the whole URL that `tilldawn relay up` prints.")
        else:
            name = network_name(hello.key)
            network = self._networks.setdefault(name, RelayNetwork(name, PresenceTable(self._presence)))
            client.socket.allow_large_frames()
            client.shares = BacklogShares()
            self._admit(client, network, network.servers)
            for runner in list(network.runners.values()):
                self._send(runner, f.Peer(connection=client.id))

    def _check_runner(self, client: HubClient, hello: f.RelayHello) -> None:
        network = self._networks.get(hello.network)
        if not network or not network.roster:
            client.waiting = hello
        elif network.roster.members.get(hello.name) != hello.key:
            # The roster may be out of date, so only a server can reject the runner.
            client.waiting = hello
            request = f.Enrol(name=hello.name, key=hello.key, voucher=hello.voucher, connection=client.id)
            for server in list(network.servers.values()):
                self._send(server, request)
        elif network.hosts.has_room(host := f"{network.name}/{hello.name}", hello.entry):
            network.hosts.connect(host, hello.entry, self._clock.awake())
            self._admit(client, network, network.runners)
            for number in list(network.servers):
                self._send(client, f.Peer(connection=number))
        else:
            self._kick(client, "no_room", _NO_ROOM)

    def _admit(self, client: HubClient, network: RelayNetwork, among: dict[int, HubClient]) -> None:
        del self._unauthenticated[client]
        client.network, client.waiting = network, None
        client.heard_at = client.answered_at = self._clock.awake()
        among[client.id], self._admitted[client] = client, None
        self._send(client, f.Welcome(heartbeat=self._presence.heartbeat))
        self._schedule_tick(min(network.hosts.due, client.heard_at + self._presence.longest_silence))

    def _serve(self, client: HubClient, network: RelayNetwork, frame: f.Frame) -> None:
        is_server = client.id in network.servers
        match frame:
            case f.Data():
                # The peer may have just disconnected; the sender gets a GONE for it.
                if peer := (network.runners if is_server else network.servers).get(frame.connection):
                    self._forward(client, peer, f.encode(f.Data(client.id, frame.payload)))
            case f.Ping():
                self._answer_ping(client)
            case f.Announce() if not is_server:
                if network.hosts.has_room(host := f"{network.name}/{client.name}", frame.entry):
                    network.hosts.announce(host, frame.entry, client.heard_at)
                    self._schedule_tick(network.hosts.due)
                else:
                    self._kick(client, "no_room", _NO_ROOM)
            case f.Sub():
                self._subscribe(client, network, frame)
            case f.Unsub():
                network.subscribers.discard(client)
            case f.Roster() if is_server:
                self._update_roster(network, frame)
            case f.Dismiss() if is_server:
                waiting = self._by_id.get(frame.connection)
                if waiting and waiting.waiting and waiting.waiting.network == network.name:
                    self._kick(waiting, "not_a_member", _NOT_A_MEMBER, frame.signature)
            case f.Gone() if is_server:
                if runner := network.runners.get(frame.connection):
                    self._kick(runner, "path_broken", "A server closed this connection.")
            case _:
                raise f.BadFrame("unexpected_frame")

    def _answer_ping(self, client: HubClient) -> None:
        client.answered_at = client.heard_at
        self._write(client, f.encode(self.counters) if client.shares else _PONG)

    def _forward(self, sender: HubClient, receiver: HubClient, data: bytes) -> None:
        if receiver.shares and receiver.socket.backlog > SERVER_BACKLOG_LIMIT:
            self._kick(sender, "slow_server", "A server has fallen too far behind its runners.")
        elif receiver.shares and receiver.shares.add(sender.id, len(data), receiver) > MAX_SHARE:
            self._kick(sender, "beyond_window", "This connection is too far ahead of a server.")
        else:
            self._write(receiver, data)

    def _subscribe(self, client: HubClient, network: RelayNetwork, sub: f.Sub) -> None:
        if sub.network != network.name or client.id not in network.servers:
            self._refuse(client, "forbidden_subscription", "Only a network's servers may subscribe to it.")
        elif len(network.subscribers - {client}) >= self._settings.max_subscriptions:
            self._refuse(client, "too_many_subscriptions", "The relay's max_subscriptions is reached.")
        else:
            network.subscribers.add(client)
            self._counts["subs"] += 1
            snap = f.Snap(incarnation=self._incarnation, number=network.number, hosts=network.hosts.online)
            self._push(client, snap, "snaps")

    def _update_roster(self, network: RelayNetwork, roster: f.Roster) -> None:
        # A single server may send an older roster, as it does after a backup is restored.
        if network.roster and roster.version < network.roster.version and len(network.servers) > 1:
            return
        before, network.roster = network.roster, roster
        for runner in [r for r in network.runners.values() if roster.members.get(r.name) != r.key]:
            self._kick(runner, "not_a_member", _NOT_A_MEMBER)
        for name, key in before.members.items() if before else ():
            if roster.members.get(name) != key:
                network.hosts.remove(f"{network.name}/{name}", self._clock.awake())
        for client in list(self._unauthenticated):
            if client.waiting and client.waiting.network == network.name:
                self._check_runner(client, client.waiting)
        self._schedule_tick(network.hosts.due)

    def _expire(self, clients: OrderedDict[HubClient, None], limit: float, reason: str, now: float) -> float:
        while oldest := next(iter(clients), None):
            if oldest.heard_at + limit > now:
                return oldest.heard_at + limit
            if oldest.waiting:
                self._kick(oldest, "no_server", "No server of this network answers at the relay.")
            else:
                self._kick(oldest, reason, "The connection timed out at the relay.")
        return math.inf

    def _is_token(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self._token.encode())

    def _schedule_tick(self, at: float) -> None:
        if at < self._due:
            self._due = at
            self._wake()

    def _push(self, subscriber: HubClient, frame: f.Frame, counter: str) -> None:
        self._counts[counter] += 1
        self._send(subscriber, frame)
        self._send(subscriber, self.counters)

    def _refuse(self, client: HubClient, code: str, detail: str) -> None:
        self.count_rejection(code)
        self._send(client, f.Refused(code=code, detail=detail))

    def _kick(self, client: HubClient, code: str, detail: str, signature: str = "") -> None:
        self.count_rejection(code)
        client.socket.send(f.encode(f.Refused(code=code, detail=detail, signature=signature)))
        client.socket.close(f.POLICY_VIOLATION, code)
        self.disconnect(client)

    def _send(self, client: HubClient, frame: f.Frame) -> None:
        self._write(client, f.encode(frame))

    def _write(self, client: HubClient, data: bytes) -> None:
        if client.socket.backlog <= MAX_BACKLOG:
            client.written += len(data)
            client.socket.send(data)
        elif client.network:
            # Dropping one frame would leave a gap that neither end could see.
            self._kick(client, "slow_reader", "This connection has fallen too far behind.")
