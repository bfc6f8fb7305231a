"""A server's connection to one relay: what that says of presence, and the paths that lead through it."""

import asyncio
import logging
import math
import random
from typing import TYPE_CHECKING

from tilldawn.core.clock import backoff
from tilldawn.relay import frames as f
from tilldawn.relay.address import Address
from tilldawn.relay.channel.channel import SERVER_STREAMS, Channel
from tilldawn.relay.channel.encryption import Cipher, Greeting, Handshake
from tilldawn.relay.client.dial import Connection, Lost, Restarting, dial, fetch_status
from tilldawn.relay.client.failover import FIRST_WAIT
from tilldawn.relay.identity import dismissal_text, hello_text, is_signed

if TYPE_CHECKING:
    from tilldawn.relay.client.server_end import ServerEnd

log = logging.getLogger(__name__)

MAX_WAIT = 3.0
"""Shorter than a runner's, as a relay that has restarted lets no runner in before a server."""


class RelayLink:
    def __init__(self, end: "ServerEnd", address: Address) -> None:
        self._end, self.address = end, address
        self.online: dict[str, f.HostEntry] | None = None
        """By runner; None while there is neither a subscription nor an answer from /status."""
        self.known_since = end.clock.awake()
        """When `online` last began or ceased to be known, or began afresh."""
        self.counters = f.Counters()
        self.problem: str | None = None
        self.has_tried = asyncio.Event()
        self._connection: Connection | None = None
        self._subscription: tuple[str, int] | None = None
        self._offers: dict[int, Greeting] = {}
        self._answered: dict[int, tuple[str, str, Cipher]] = {}
        """The name and key of each runner that has yet to show that its offer was no recording."""
        self._asked: list[f.Enrol] = []
        self._to_judge: list[f.Enrol] = []
        self._paths: dict[int, Channel] = {}
        self.task = asyncio.create_task(self._run())

    @property
    def is_subscribed(self) -> bool:
        return self._subscription is not None

    def push_roster(self) -> None:
        self._send(self._end.roster)
        for number in list(self._offers):
            self._receive(f.Data(number, self._offers.pop(number).model_dump_json().encode()))

    def judge(self) -> None:
        """Dismisses at the second update after a request: the first roster may have been read before it."""
        roster, key = self._end.roster, self._end.key
        for principal in self._to_judge:
            is_invited = is_signed(
                roster.invites.get(principal.name, ""), "voucher", principal.key, principal.voucher
            )
            if not is_invited and roster.members.get(principal.name) != principal.key:
                signature = key.sign(
                    "dismissal", dismissal_text(principal.name, principal.key, principal.voucher)
                )
                self._send(f.Dismiss(connection=principal.connection, signature=signature))
        self._to_judge, self._asked = self._asked, []
        if self._to_judge:
            self._end.on_change()

    async def _run(self) -> None:
        polling, failures, quick_until = asyncio.create_task(self._poll()), 0, -math.inf
        settings, clock = self._end.settings.failover, self._end.clock
        try:
            while True:
                try:
                    connection = await dial(self.address, self._hello, settings.attempt_timeout)
                    failures, ending = 0, await self._attend(connection)
                    self.problem = ending.detail
                    if isinstance(ending, Restarting):
                        quick_until = clock.awake() + settings.restart_window
                except Lost as why:
                    self.problem = why.detail
                except Exception as error:
                    log.exception("The connection to %s failed", self.address.urls[0])
                    self.problem = f"{type(error).__name__}: {error}"
                failures = 1 if clock.awake() < quick_until else failures + 1
                self.has_tried.set()
                await asyncio.sleep(backoff(failures, FIRST_WAIT, MAX_WAIT) * random.uniform(0.5, 1))
        finally:
            polling.cancel()

    async def _attend(self, connection: Connection) -> Lost:
        self._connection, self.problem = connection, None
        try:
            self.push_roster()
            self._subscribe()
            return await connection.attend(self._handle)
        finally:
            connection.close()
            self._connection, self._subscription, self._offers = None, None, {}
            self._answered, self._asked, self._to_judge = {}, [], []
            self._know(None)
            for number in list(self._paths):
                self._lose(number)

    async def _poll(self) -> None:
        end = self._end
        while True:
            await asyncio.sleep(end.settings.poll)
            if self.is_subscribed:
                continue
            at = str(int(end.clock.now()))
            proof = f"{self.address.token}.{end.key.public}.{at}.{end.key.sign('status', at)}"
            status = await asyncio.to_thread(fetch_status, self.address, proof, end.settings.poll)
            if not self.is_subscribed:
                self.counters = status.counters if status else self.counters
                self._know(status.hosts if status else None)
                self._subscribe()

    def _hello(self, nonce: str, relay: list[str]) -> f.RelayHello:
        key, token = self._end.key, self.address.token
        signature = key.sign("hello", hello_text(nonce, relay))
        return f.RelayHello(role="server", key=key.public, signature=signature, relay=relay, token=token)

    def _subscribe(self) -> None:
        self._subscription = None
        self._send(f.Sub(network=self._end.network))

    def _handle(self, frame: f.Frame) -> None:
        match frame:
            case f.Data():
                self._receive(frame)
            case f.Snap():
                self._subscription, self.problem = (frame.incarnation, frame.number), None
                self._know(frame.hosts)
                self.has_tried.set()
            case f.Presence() if self._subscription == (frame.incarnation, frame.number - 1):
                self._subscription = (frame.incarnation, frame.number)
                self._merge(frame)
            case f.Presence() if self.is_subscribed:
                self._subscribe()  # a gap
            case f.Counters():
                self.counters = frame
            case f.Enrol():
                self._asked.append(frame)
                self._end.on_enrol(frame)
                self._end.on_change()
            case f.Gone():
                self._lose(frame.connection)
            case f.Refused():
                self.problem = frame.detail
                self.has_tried.set()

    def _know(self, hosts: dict[str, f.HostEntry] | None) -> None:
        if (hosts is None) != (self.online is None):
            self.known_since = self._end.clock.awake()
        self.online = None if hosts is None else {_short(host): entry for host, entry in hosts.items()}
        self._end.on_change()

    def _merge(self, changes: f.Presence) -> None:
        assert self.online is not None
        for host, entry in changes.hosts.items():
            if entry is None:
                self.online.pop(_short(host), None)
            else:
                self.online[_short(host)] = entry
        self._end.on_change()

    def _receive(self, data: f.Data) -> None:
        try:
            if path := self._paths.get(data.connection):
                if path.is_open:
                    path.receive(data.payload)
            elif answered := self._answered.pop(data.connection, None):
                self._confirm(data, *answered)
            else:
                self._answer(data.connection, Greeting.read(data.payload))
        except f.BadFrame as error:
            self._cut(data.connection, error.reason)

    def _cut(self, number: int, reason: str) -> None:
        log.warning("A runner's connection is cut: %s", reason)
        self._lose(number)
        self._send(f.Gone(connection=number))

    def _answer(self, number: int, offer: Greeting) -> None:
        end = self._end
        if offer.name not in end.roster.members:
            self._offers[number] = offer  # another server has enrolled it a moment ago
            end.on_change()
            return
        key = end.roster.members[offer.name]
        answer, seal = Handshake(end.name, end.key).answer(offer, key)
        self._answered[number] = (offer.name, key, seal)
        self._send(f.Data(number, answer))

    def _confirm(self, first: f.Data, name: str, key: str, seal: Cipher) -> None:
        end, number = self._end, first.connection
        seal.unwrap(first.payload)
        if end.roster.members.get(name) != key:
            raise f.BadFrame("not_a_member")
        if older := end.paths.pop(name, None):
            end.superseded.setdefault(name, set()).add(end.carriers[name])
            older.lose()
        end.carriers[name] = (self, number)
        path = Channel(
            name, seal, lambda payload: self._send(f.Data(number, payload)), end.handlers, SERVER_STREAMS
        )
        path.on_overflow = lambda: self._cut(number, "slow_reader")
        self._paths[number] = end.paths[name] = path
        path.tell_relays(end.for_runners)
        end.handlers.on_path(path)

    def _lose(self, number: int) -> None:
        self._offers.pop(number, None)
        self._answered.pop(number, None)
        if (path := self._paths.pop(number, None)) is None:
            return
        self._end.superseded.get(path.peer, set()).discard((self, number))
        if path.is_open:
            del self._end.paths[path.peer], self._end.carriers[path.peer]
            path.lose()
            # Once cut, a runner that is still there dials again and gets a path.
            for link, older in self._end.superseded.pop(path.peer, ()):
                link._send(f.Gone(connection=older))

    def _send(self, frame: f.Frame) -> None:
        if self._connection:
            self._connection.send(frame)


def _short(host: str) -> str:
    return host.partition("/")[2]
