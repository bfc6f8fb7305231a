"""Passes messages between the board and the runners that are connected to this server."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from tilldawn.background.loops import Wake
from tilldawn.board.runners import presence
from tilldawn.board.runs import reports
from tilldawn.board.scheduling import queue
from tilldawn.board.scheduling.placement import OpenRun
from tilldawn.config import Settings
from tilldawn.core.errors import Conflict, Unavailable, UserError
from tilldawn.core.principal import Principal
from tilldawn.journal import Journal, Tx
from tilldawn.journal.journal import Listener
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import (
    Ack,
    Allow,
    Capacity,
    Ended,
    Hello,
    JobReport,
    Progress,
    ScoreAnswer,
    ScoreRequest,
    SendToRunner,
    Steer,
    Stop,
    ToServer,
)

T = TypeVar("T")
R = TypeVar("R", bound=JobReport)
log = logging.getLogger(__name__)

_OWN_EVENTS = frozenset({"run.started", "card.moved"})


def _unreachable() -> Unavailable:
    return Unavailable("runner_unreachable", "The runner cannot be reached just now. Try again.")


class ReportValidator:
    """Checks what a runner reports. This base class, for the local runner, accepts everything."""

    def greeting(self, tx: Tx, hello: Hello) -> Hello:
        """Raises `UserError` to reject the runner."""
        return hello

    def capacity(self, capacity: Capacity) -> Capacity:
        return capacity

    def report(self, tx: Tx, report: R) -> R:
        return report


@dataclass
class _Link:
    send: SendToRunner
    ask_for_hello: Callable[[], None]
    trust: ReportValidator
    greeted: bool = False
    is_greeting: bool = True
    """A hello is pending. No job is sent meanwhile, or the hello's list of runs would be out of date."""
    needs_reconciling: bool = False
    """A write failed but may have committed, so the runner's jobs need reconciling with a new hello."""
    is_outdated: bool = False
    """It speaks another version of the protocol, and understands only `Stop`."""
    stops: set[Stop | Allow | Steer] = field(default_factory=set)
    asked: dict[str, asyncio.Future[str]] = field(default_factory=dict)


class Dispatcher:
    """Sends jobs to this server's runners, and records their reports."""

    def __init__(self, journal: Journal, settings: Settings, server: str, wake: Wake) -> None:
        self.wake = wake
        self._journal, self._settings, self._server = journal, settings, server
        self._links: dict[str, _Link] = {}
        self._open_runs: list[OpenRun] = []
        """As of the last claim, for stopping a run when the database cannot be reached."""
        self._unrecorded: dict[int, tuple[Callable[[Tx], object], Principal]] = {}
        self._expects_work = True
        """Something has happened on this server. What happens on another is usually dealt with there."""
        self.resting: set[str] = set()
        """Linked runners that get no new cards."""

    def link(
        self,
        name: str,
        send: SendToRunner,
        ask_for_hello: Callable[[], None],
        trust: ReportValidator | None = None,
    ) -> None:
        """The runner gets cards once it has said hello."""
        self.unlink(name)
        self._links[name] = _Link(send, ask_for_hello, trust or ReportValidator())
        ask_for_hello()

    def unlink(self, name: str) -> None:
        if link := self._links.pop(name, None):
            for answer in link.asked.values():
                answer.set_exception(_unreachable())

    def is_linked(self, name: str) -> bool:
        return name in self._links and not self._links[name].is_outdated

    def mark_outdated(self, name: str, version: int) -> None:
        link = self._links[name]
        link.is_outdated, link.is_greeting = True, False
        self._write(link, lambda tx: presence.arrive_outdated(tx, name, version), self._greeted)

    def stop_unrecorded(self, card: int, record: Callable[[Tx], object], principal: Principal) -> bool:
        """Stops a card's run without the database, and calls `record` once that is back.

        Returns False if the card has no run that can be reached.
        """
        for run in reversed(self._open_runs):
            if run.card == card and principal.sees(run.project) and (link := self._links.get(run.runner)):
                link.send(Stop(run=run.id))
                self._unrecorded[card] = record, principal
                self.wake()
                return True
        return False

    def stop_all_unrecorded(self) -> list[int]:
        """Returns the cards whose runs were told to stop."""
        self.resting.update(self._links)
        reached = [run for run in self._open_runs if run.runner in self._links]
        for run in reached:
            self._links[run.runner].send(Stop(run=run.id))
        return [run.card for run in reached]

    async def measure(self, name: str, run: int) -> str:
        """Has the run's runner score its folder, and returns what to tell the agent."""
        if (link := self._links.get(name)) is None:
            raise _unreachable()
        request = secrets.token_hex(8)
        answer = link.asked[request] = asyncio.Future[str]()
        link.send(ScoreRequest(run=run, request=request))
        return await asyncio.shield(answer)

    def on_commit(self, kinds: frozenset[str]) -> None:
        if kinds != _OWN_EVENTS:
            self._expects_work |= not self._journal.is_hint
            self.wake()

    def receive(self, name: str, message: ToServer) -> None:
        """Returns at once. Messages take effect in the order in which they were received."""
        if (link := self._links.get(name)) is None or link.is_outdated:
            return
        settings, trust = self._settings, link.trust
        match message:
            case Hello():
                link.greeted = False
                greeting = self._write(
                    link,
                    lambda tx: reports.reconcile(tx, name, trust.greeting(tx, message), settings),
                    self._greeted,
                )
                greeting.add_done_callback(lambda _: setattr(link, "is_greeting", False))
            case Capacity():
                offered = trust.capacity(message)
                self._write(link, lambda tx: presence.change_capacity(tx, name, offered), lambda *_: None)
            case Progress():
                self._write(
                    link,
                    lambda tx: reports.progress(tx, name, trust.report(tx, message), settings),
                    lambda *_: None,
                )
            case ScoreAnswer() if message.request in link.asked:
                link.asked.pop(message.request).set_result(message.text)
            case Ended():
                ack = Ack(run=message.run)
                self._write(
                    link,
                    lambda tx: reports.end(tx, name, trust.report(tx, message), settings),
                    lambda *_: link.send(ack),
                    known_to=self.on_commit,
                )
                # Woken now, the next claim comes after this ending, and often shares its commit.
                self._expects_work = True
                self.wake()

    async def step(self) -> float | None:
        for card, (record, principal) in list(self._unrecorded.items()):
            with suppress(Conflict):  # the first try was committed after all
                await self._journal.write(record, principal)
            del self._unrecorded[card]
        for link in list(self._links.values()):
            if link.needs_reconciling and not link.is_greeting:
                link.needs_reconciling, link.greeted, link.is_greeting = False, False, True
                link.ask_for_hello()
        linked = {name: link for name, link in self._links.items() if link.greeted}
        taking = linked.keys() - self.resting
        write = self._journal.write if self._expects_work else self._journal.write_if_needed
        self._expects_work = False
        try:
            claim = await write(lambda tx: queue.claim(tx, self._settings, linked, taking, self._server))
        except Unavailable:
            for link in linked.values():
                link.needs_reconciling = True
            raise
        self._open_runs = claim.open_runs
        self._deliver(linked, claim.messages)
        return None if claim.next_at is None else claim.next_at - self._journal.clock.now()

    def _deliver(
        self, linked: dict[str, _Link], messages: list[tuple[str, Job | Allow | Steer | Stop]]
    ) -> None:
        sent = {name: link.stops for name, link in linked.items()}
        for link in linked.values():
            link.stops = set()
        for name, message in messages:
            if self._links.get(name) is not linked[name]:
                continue  # its next hello brings this up again
            if linked[name].is_outdated and not isinstance(message, Stop):
                continue
            if not isinstance(message, Job):
                linked[name].stops.add(message)
            if isinstance(message, Job) or message not in sent[name]:
                linked[name].send(message)

    def _greeted(self, link: _Link, replies: list[Job | Ack] | None) -> None:
        link.greeted, link.stops = True, set()
        for reply in replies or ():
            link.send(reply)
        self.wake()

    def _write(
        self,
        link: _Link,
        job: Callable[[Tx], T],
        then: Callable[[_Link, T], None],
        known_to: Listener | None = None,
    ) -> asyncio.Future[T]:
        def settled(write: asyncio.Future[T]) -> None:
            if (error := write.exception()) is None:
                then(link, write.result())
                return
            link.needs_reconciling = True
            if not isinstance(error, UserError):
                log.error("A runner's report could not be recorded", exc_info=error)

        write = self._journal.write(job, known_to=known_to)
        write.add_done_callback(settled)
        return write
