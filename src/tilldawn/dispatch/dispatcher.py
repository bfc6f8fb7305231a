"""Carries messages between the board and the runners that are linked to this server."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tilldawn.board import queue, runs
from tilldawn.config import Settings
from tilldawn.errors import Refusal, Unavailable
from tilldawn.journal import Journal, Tx
from tilldawn.messages import (
    Ended,
    Hello,
    Measure,
    Measured,
    Order,
    Progress,
    Receipt,
    Report,
    SendToRunner,
    Stop,
    ToServer,
)

T = TypeVar("T")
R = TypeVar("R", bound=Report)
log = logging.getLogger(__name__)

_OWN_EVENTS = frozenset({"run.started", "card.moved"})


def _unreachable() -> Unavailable:
    return Unavailable("runner_unreachable", "The runner cannot be reached just now. Try again.")


class Trust:
    """How far a runner is believed: by default, in all that it says."""

    def greeting(self, tx: Tx, hello: Hello) -> Hello:
        """May refuse."""
        return hello

    def report(self, tx: Tx, report: R) -> R:
        return report


@dataclass
class _Link:
    send: SendToRunner
    ask_for_hello: Callable[[], None]
    trust: Trust
    greeted: bool = False
    is_greeting: bool = True
    """No order and no second request may cross a hello, or its list of runs would be out of date."""
    in_doubt: bool = False
    """A write failed, and may have committed all the same; a new hello squares things."""
    stops: set[Stop] = field(default_factory=set)
    asked: dict[str, asyncio.Future[str]] = field(default_factory=dict)


class Dispatcher:
    def __init__(self, journal: Journal, settings: Settings, server: str) -> None:
        self._journal, self._settings, self._server = journal, settings, server
        self._links: dict[str, _Link] = {}
        self.resting: set[str] = set()
        """Linked runners that get no new cards."""
        self.wake: Callable[[], None] = lambda: None
        """Wakes the loop that calls `step`."""

    def link(
        self, name: str, send: SendToRunner, ask_for_hello: Callable[[], None], trust: Trust | None = None
    ) -> None:
        """The runner gets cards once it has said hello."""
        self.unlink(name)
        self._links[name] = _Link(send, ask_for_hello, trust or Trust())
        ask_for_hello()

    def unlink(self, name: str) -> None:
        if link := self._links.pop(name, None):
            for answer in link.asked.values():
                answer.set_exception(_unreachable())

    def is_linked(self, name: str) -> bool:
        return name in self._links

    async def measure(self, name: str, run: int) -> str:
        """Has the run's runner score its folder, and returns what to tell the agent."""
        if (link := self._links.get(name)) is None:
            raise _unreachable()
        request = secrets.token_hex(8)
        answer = link.asked[request] = asyncio.Future[str]()
        link.send(Measure(run=run, request=request))
        return await asyncio.shield(answer)

    def on_commit(self, kinds: frozenset[str]) -> None:
        if kinds != _OWN_EVENTS:
            self.wake()

    def receive(self, name: str, message: ToServer) -> None:
        """Returns at once. Messages take effect in the order in which they were received."""
        if (link := self._links.get(name)) is None:
            return
        settings, trust = self._settings, link.trust
        match message:
            case Hello():
                link.greeted = False
                greeting = self._write(
                    link,
                    lambda tx: runs.greet(tx, name, trust.greeting(tx, message), settings),
                    self._greeted,
                )
                greeting.add_done_callback(lambda _: setattr(link, "is_greeting", False))
            case Progress():
                self._write(
                    link,
                    lambda tx: runs.progress(tx, name, trust.report(tx, message), settings),
                    lambda *_: None,
                )
            case Measured() if message.request in link.asked:
                link.asked.pop(message.request).set_result(message.text)
            case Ended():
                receipt = Receipt(run=message.run)
                self._write(
                    link,
                    lambda tx: runs.end(tx, name, trust.report(tx, message), settings),
                    lambda *_: link.send(receipt),
                )
                # Woken now, the next claim shares a commit with this ending.
                self.wake()

    async def step(self) -> float | None:
        for link in list(self._links.values()):
            if link.in_doubt and not link.is_greeting:
                link.in_doubt, link.greeted, link.is_greeting = False, False, True
                link.ask_for_hello()
        linked = {name: link for name, link in self._links.items() if link.greeted}
        taking = linked.keys() - self.resting
        try:
            claim = await self._journal.write(
                lambda tx: queue.claim(tx, self._settings, linked, taking, self._server)
            )
        except Unavailable:
            for link in linked.values():
                link.in_doubt = True
            raise
        self._deliver(linked, claim.messages)
        return None if claim.next_at is None else claim.next_at - self._journal.clock.now()

    def _deliver(self, linked: dict[str, _Link], messages: list[tuple[str, Order | Stop]]) -> None:
        sent = {name: link.stops for name, link in linked.items()}
        for link in linked.values():
            link.stops = set()
        for name, message in messages:
            if self._links.get(name) is not linked[name]:
                continue  # its next hello brings this up again
            if isinstance(message, Stop):
                linked[name].stops.add(message)
            if isinstance(message, Order) or message not in sent[name]:
                linked[name].send(message)

    def _greeted(self, link: _Link, replies: list[Order | Receipt]) -> None:
        link.greeted, link.stops = True, set()
        for reply in replies:
            link.send(reply)
        self.wake()

    def _write(
        self, link: _Link, job: Callable[[Tx], T], then: Callable[[_Link, T], None]
    ) -> asyncio.Future[T]:
        def settled(write: asyncio.Future[T]) -> None:
            if (error := write.exception()) is None:
                then(link, write.result())
                return
            link.in_doubt = True
            if not isinstance(error, Refusal):
                log.error("A runner's report could not be recorded", exc_info=error)

        write = self._journal.write(job)
        write.add_done_callback(settled)
        return write
