"""The relay's rules: who is let in, who hears of whom, and what is passed on. It does no I/O."""

import itertools
import math
import secrets
from collections import Counter, OrderedDict
from collections.abc import Callable

from tilldawn.config.fleet import PresenceSettings, RelaySettings
from tilldawn.core.clock import Clock
from tilldawn.relay import frames as f
from tilldawn.relay.hub.presence import Hosts
from tilldawn.relay.hub.sessions import RelayNetwork, Session, Shares, Wire
from tilldawn.relay.identity import hello_text, is_signed, network_name

MAX_BACKLOG = 128 << 20
CROWDED = MAX_BACKLOG // 2
"""Past it a server's queue takes nothing from runners, so they cannot get the server cut."""
MAX_SHARE = 4 * f.PATH_WINDOW
OVERDUE_BEATS = 1.5
STATUS_SKEW = 300
_PING, _PONG = f.encode(f.Ping()), f.encode(f.Pong())
_NOT_A_MEMBER = "The relay's roster does not name this runner."
_NO_ROOM = "The relay has no room for this runner's labels and ports. Give it fewer."


class Hub:
    def __init__(self, settings: RelaySettings, presence: PresenceSettings, token: str, clock: Clock) -> None:
        self._settings, self._presence, self._token, self._clock = settings, presence, token, clock
        self._incarnation = secrets.token_urlsafe(9)
        self._ids = itertools.count(1)
        self._networks: dict[str, RelayNetwork] = {}
        # Both are in the order in which they would expire.
        self._strangers = OrderedDict[Session, None]()
        self._admitted = OrderedDict[Session, None]()
        self._by_id: dict[int, Session] = {}
        self._counts, self._rejected = Counter[str](), Counter[str]()
        self._due = math.inf
        self.names: set[str] = set()
        """Its URLs and the digest of its certificate."""
        self.wake: Callable[[], None] = lambda: None
        """Asks for `tick` sooner than it last said."""

    @property
    def counters(self) -> f.Counters:
        counts = {**self._counts, "rejected": self._rejected.total(), "reasons": self._rejected}
        return f.Counters.model_validate(counts)

    @property
    def spread(self) -> float:
        """The seconds over which clients should spread their return, so that they do not swamp a restart."""
        return min(len(self._admitted) / 1000, 10)

    def connect(self, wire: Wire) -> Session:
        """As soon as a socket is accepted."""
        session = Session(next(self._ids), wire, self._clock.awake(), secrets.token_urlsafe(24))
        self._strangers[session], self._by_id[session.id] = None, session
        if len(self._strangers) + len(self._admitted) > self._settings.max_connections:
            # The oldest stranger goes, so idle sockets cannot keep members out.
            self._expel(next(iter(self._strangers)), "full", "The relay has all the connections it allows.")
        self._look_at(session.heard_at + self._settings.auth_timeout)
        return session

    def challenge(self, session: Session) -> None:
        """As soon as it can carry frames."""
        self._send(session, f.Challenge(nonce=session.nonce))

    def receive(self, session: Session, data: bytes | str) -> None:
        try:
            if network := session.network:
                session.heard_at = self._clock.awake()
                self._admitted.move_to_end(session)
                # A PING may be queued behind much else on a slow uplink, and is then answered ahead.
                is_overdue = session.heard_at - session.answered_at > OVERDUE_BEATS * self._presence.heartbeat
                if data == _PING or is_overdue:
                    self._answer_ping(session)
                if data != _PING and session.network:
                    self._serve(session, network, f.decode(data))
            elif session in self._strangers:
                self._greet(session, f.decode(data))
        except f.BadFrame as error:
            self._expel(session, error.reason, "The relay does not take that frame. Do the versions match?")

    def disconnect(self, session: Session) -> None:
        self._strangers.pop(session, None)
        self._by_id.pop(session.id, None)
        if (network := session.network) is None:
            return
        session.network = None
        del self._admitted[session]
        network.subscribers.discard(session)
        if network.servers.pop(session.id, None):
            others = network.runners
            self._look_at(self._clock.awake())
        else:
            others = network.servers
            del network.runners[session.id]
            # A connection that fell silent has been gone since it missed its heartbeat.
            since = min(self._clock.awake(), session.heard_at + self._presence.heartbeat)
            network.hosts.disconnect(f"{network.name}/{session.name}", since)
            self._look_at(network.hosts.due)
        for other in list(others.values()):
            self._send(other, f.Gone(connection=session.id))

    def count_rejection(self, reason: str) -> None:
        self._rejected[reason] += 1

    def tick(self) -> float:
        """Does what is due, and returns the seconds until more is."""
        now = self._clock.awake()
        due = min(
            self._expire(self._strangers, self._settings.auth_timeout, "auth_timeout", now),
            self._expire(self._admitted, self._presence.longest_silence, "silent", now),
        )
        for network in list(self._networks.values()):
            if changes := network.hosts.advance(now):
                network.number += 1
                frame = f.Presence(incarnation=self._incarnation, number=network.number, hosts=changes)
                for subscriber in list(network.subscribers):
                    self._tell(subscriber, frame, "pushed")
            due = min(due, network.hosts.due)
            if not (network.servers or network.runners or network.hosts.online):
                del self._networks[network.name]
        self._due = due
        return due - now

    def status(self, proof: str) -> f.RelayStatus | None:
        """For `TOKEN.KEY.TIME.SIGNATURE`; None if that proves nothing."""
        match proof.split("."):
            case [token, key, at, signature] if (
                self._is_token(token)
                and is_signed(key, "status", at, signature)
                and at.isdecimal()
                and abs(float(at) - self._clock.now()) < STATUS_SKEW
            ):
                self._counts["status_hits"] += 1
                network = self._networks.get(network_name(key))
                return f.RelayStatus(hosts=network.hosts.online if network else {}, counters=self.counters)
        self.count_rejection("bad_status_proof")
        return None

    def _greet(self, session: Session, hello: f.Frame) -> None:
        if not isinstance(hello, f.RelayHello) or session.key:
            raise f.BadFrame("unexpected_frame")
        session.name, session.key = hello.name, hello.key
        if not is_signed(hello.key, "hello", hello_text(session.nonce, hello.relay), hello.signature):
            self._expel(session, "bad_signature", "The answer to the challenge is wrong.")
        elif self.names.isdisjoint(hello.relay):
            said = "The relay does not know itself by that URL. Add it to `advertise` under [relay]."
            self._expel(session, "wrong_relay", said)
        elif hello.role == "runner":
            self._consider(session, hello)
        elif not self._is_token(hello.token):
            self._expel(session, "bad_token", "Use the whole URL that `tilldawn relay up` prints.")
        else:
            name = network_name(hello.key)
            network = self._networks.setdefault(name, RelayNetwork(name, Hosts(self._presence)))
            session.wire.allow_large_frames()
            session.shares = Shares()
            self._admit(session, network, network.servers)
            for runner in list(network.runners.values()):
                self._send(runner, f.Peer(connection=session.id))

    def _consider(self, session: Session, hello: f.RelayHello) -> None:
        network = self._networks.get(hello.network)
        if not network or not network.roster:
            session.waiting = hello
        elif network.roster.members.get(hello.name) != hello.key:
            # The roster may be out of date, so only a server can turn it away.
            session.waiting = hello
            request = f.Enrol(name=hello.name, key=hello.key, voucher=hello.voucher, connection=session.id)
            for server in list(network.servers.values()):
                self._send(server, request)
        elif network.hosts.has_room(host := f"{network.name}/{hello.name}", hello.entry):
            network.hosts.connect(host, hello.entry, self._clock.awake())
            self._admit(session, network, network.runners)
            for number in list(network.servers):
                self._send(session, f.Peer(connection=number))
        else:
            self._expel(session, "no_room", _NO_ROOM)

    def _admit(self, session: Session, network: RelayNetwork, among: dict[int, Session]) -> None:
        del self._strangers[session]
        session.network, session.waiting = network, None
        session.heard_at = session.answered_at = self._clock.awake()
        among[session.id], self._admitted[session] = session, None
        self._send(session, f.Welcome(heartbeat=self._presence.heartbeat))
        self._look_at(min(network.hosts.due, session.heard_at + self._presence.longest_silence))

    def _serve(self, session: Session, network: RelayNetwork, frame: f.Frame) -> None:
        is_server = session.id in network.servers
        match frame:
            case f.Data():
                # A peer that has just gone is no fault of the sender, who is being told of it.
                if peer := (network.runners if is_server else network.servers).get(frame.connection):
                    self._pass_on(session, peer, f.encode(f.Data(session.id, frame.payload)))
            case f.Ping():
                self._answer_ping(session)
            case f.Announce() if not is_server:
                if network.hosts.has_room(host := f"{network.name}/{session.name}", frame.entry):
                    network.hosts.announce(host, frame.entry, session.heard_at)
                    self._look_at(network.hosts.due)
                else:
                    self._expel(session, "no_room", _NO_ROOM)
            case f.Sub():
                self._subscribe(session, network, frame)
            case f.Unsub():
                network.subscribers.discard(session)
            case f.Roster() if is_server:
                self._take_roster(network, frame)
            case f.Dismiss() if is_server:
                stranger = self._by_id.get(frame.connection)
                if stranger and stranger.waiting and stranger.waiting.network == network.name:
                    self._expel(stranger, "not_a_member", _NOT_A_MEMBER, frame.signature)
            case f.Gone() if is_server:
                if runner := network.runners.get(frame.connection):
                    self._expel(runner, "path_broken", "A server has given up this connection.")
            case _:
                raise f.BadFrame("unexpected_frame")

    def _answer_ping(self, session: Session) -> None:
        session.answered_at = session.heard_at
        self._write(session, f.encode(self.counters) if session.shares else _PONG)

    def _pass_on(self, sender: Session, receiver: Session, data: bytes) -> None:
        if receiver.shares and receiver.wire.backlog > CROWDED:
            self._expel(sender, "slow_server", "A server has fallen too far behind its runners.")
        elif receiver.shares and receiver.shares.add(sender.id, len(data), receiver) > MAX_SHARE:
            self._expel(sender, "beyond_window", "This connection is too far ahead of a server.")
        else:
            self._write(receiver, data)

    def _subscribe(self, session: Session, network: RelayNetwork, sub: f.Sub) -> None:
        if sub.network != network.name or session.id not in network.servers:
            self._refuse(session, "forbidden_subscription", "Only a network's servers may subscribe to it.")
        elif len(network.subscribers - {session}) >= self._settings.max_subscriptions:
            self._refuse(session, "too_many_subscriptions", "The relay's max_subscriptions is reached.")
        else:
            network.subscribers.add(session)
            self._counts["subs"] += 1
            snap = f.Snap(incarnation=self._incarnation, number=network.number, hosts=network.hosts.online)
            self._tell(session, snap, "snaps")

    def _take_roster(self, network: RelayNetwork, roster: f.Roster) -> None:
        # A lone server is believed even if it has gone back in time, as after a restored backup.
        if network.roster and roster.version < network.roster.version and len(network.servers) > 1:
            return
        before, network.roster = network.roster, roster
        for runner in [r for r in network.runners.values() if roster.members.get(r.name) != r.key]:
            self._expel(runner, "not_a_member", _NOT_A_MEMBER)
        for name, key in before.members.items() if before else ():
            if roster.members.get(name) != key:
                network.hosts.remove(f"{network.name}/{name}", self._clock.awake())
        for session in list(self._strangers):
            if session.waiting and session.waiting.network == network.name:
                self._consider(session, session.waiting)
        self._look_at(network.hosts.due)

    def _expire(self, sessions: OrderedDict[Session, None], limit: float, reason: str, now: float) -> float:
        while oldest := next(iter(sessions), None):
            if oldest.heard_at + limit > now:
                return oldest.heard_at + limit
            if oldest.waiting:
                self._expel(oldest, "no_server", "No server of this network answers at the relay.")
            else:
                self._expel(oldest, reason, "The relay has waited too long.")
        return math.inf

    def _is_token(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self._token.encode())

    def _look_at(self, at: float) -> None:
        if at < self._due:
            self._due = at
            self.wake()

    def _tell(self, subscriber: Session, frame: f.Frame, counter: str) -> None:
        self._counts[counter] += 1
        self._send(subscriber, frame)
        self._send(subscriber, self.counters)

    def _refuse(self, session: Session, code: str, detail: str) -> None:
        self.count_rejection(code)
        self._send(session, f.Refused(code=code, detail=detail))

    def _expel(self, session: Session, code: str, detail: str, signature: str = "") -> None:
        self.count_rejection(code)
        session.wire.send(f.encode(f.Refused(code=code, detail=detail, signature=signature)))
        session.wire.close(f.POLICY_VIOLATION, code)
        self.disconnect(session)

    def _send(self, session: Session, frame: f.Frame) -> None:
        self._write(session, f.encode(frame))

    def _write(self, session: Session, data: bytes) -> None:
        if session.wire.backlog <= MAX_BACKLOG:
            session.written += len(data)
            session.wire.send(data)
        elif session.network:
            # Dropping one frame would leave a gap that neither end could see.
            self._expel(session, "slow_reader", "This connection has fallen too far behind.")
