"""The runner: takes orders, carries them out, and reports until the server has the ending."""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import ValidationError

from tilldawn.agents.program import words
from tilldawn.clock import Clock
from tilldawn.messages import (
    Ended,
    Hello,
    Measure,
    Measured,
    Order,
    Outcome,
    Receipt,
    SendToServer,
    Stop,
    ToRunner,
    ToServer,
)
from tilldawn.runner.execution import Execution
from tilldawn.runner.machine import Machine

log = logging.getLogger(__name__)

LOOK_EVERY = 0.25
REPORT_EVERY = 5.0


@dataclass
class _Held:
    execution: Execution
    reported_at: float
    task: asyncio.Task[None] = field(init=False)
    ended: Ended | None = None
    received: bool = False
    reported: tuple[object, ...] = ()


class Runner:
    def __init__(self, machine: Machine, clock: Clock) -> None:
        self.machine, self._clock = machine, clock
        self.held: dict[int, _Held] = {}
        self._send: SendToServer | None = None
        self._is_resting = True
        self.carry_out: Callable[[Execution], Awaitable[Ended]] = lambda execution: execution.carry_out()
        """The place to add what must travel before, during and after a run."""
        self.wake: Callable[[], None] = lambda: None
        """Wakes the loop that calls `report`."""

    def open(self) -> None:
        """Takes up the runs that an earlier start left."""
        runs = self.machine.home.runs
        runs.mkdir(exist_ok=True)
        if self.machine.settings.slots:
            self.machine.nursery.open()
        for files in sorted(runs.iterdir(), key=lambda files: (len(files.name), files.name)):
            try:
                self._take(Order.model_validate_json((files / "order").read_bytes()))
            except (FileNotFoundError, ValidationError):
                # Nothing starts before its order is written whole, and the server sends it again.
                shutil.rmtree(files)

    async def close(self) -> None:
        """Leaves the runs to their keepers."""
        tasks = [held.task for held in self.held.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.machine.nursery.close()

    def connect(self, send: SendToServer) -> None:
        self._send = send
        settings = self.machine.settings
        send(
            Hello(
                slots=settings.slots, labels=settings.labels, agents=[*self.machine.agents], runs=[*self.held]
            )
        )
        for held in self.held.values():
            held.reported = ()
            if held.ended:
                send(held.ended)

    def disconnect(self) -> None:
        self._send = None

    def receive(self, message: ToRunner) -> None:
        held = self.held.get(message.run)
        match message:
            case Order() if held is None:
                self._accept(message)
            case Stop() if held and not held.ended:
                held.execution.stop(message)
            case Measure() if held:
                held.execution.measure(lambda text: self._tell(Measured(request=message.request, text=text)))
            case Measure():
                self._tell(Measured(request=message.request, text="The run is over."))
            case Receipt() if held and held.ended:
                self._forget(held)
            case Receipt() if held:
                held.received = True
                held.execution.stop(Stop(run=message.run))

    async def report(self) -> float | None:
        """One pass of the runner's loop: says at once what has changed, and the rest now and then."""
        now = self._clock.awake()
        for held in self.held.values():
            is_due = now - held.reported_at >= REPORT_EVERY
            if held.ended:
                if is_due:
                    held.reported_at = now
                    self._tell(held.ended)
                continue
            progress = held.execution.progress()
            news = (progress.worktree, progress.agent_started_at, bool(progress.tool_calls))
            # A run that is over in a moment needs no report but its ending.
            if is_due or (news != held.reported and now - held.reported_at >= LOOK_EVERY):
                held.reported, held.reported_at = news, now
                self._tell(progress)
        self._is_resting = not self.held
        return None if self._is_resting else LOOK_EVERY

    def _accept(self, order: Order) -> None:
        files = self.machine.home.runs / str(order.run)
        try:
            files.mkdir(exist_ok=True)
            (files / "order").write_bytes(order.model_dump_json().encode())
        except OSError as error:
            shutil.rmtree(files, ignore_errors=True)
            said = words(f"The runner cannot write to its disk: {error}")
            self._tell(Ended(run=order.run, at=self._clock.now(), outcome=Outcome.TRANSIENT, error=said))
            return
        self._take(order)

    def _take(self, order: Order) -> None:
        earlier = [held.task for held in self.held.values() if held.execution.order.card == order.card]
        held = _Held(
            Execution(self.machine, order, self.machine.home.runs / str(order.run)), self._clock.awake()
        )
        held.task = asyncio.create_task(self._carry_out(held, earlier))
        self.held[order.run] = held
        if self._is_resting:
            self.wake()

    async def _carry_out(self, held: _Held, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:
            # Whatever the server believes, a card has one live tree here.
            await asyncio.wait(earlier)
        held.ended, held.reported_at = await self.carry_out(held.execution), self._clock.awake()
        if held.received:
            self._forget(held)
        else:
            self._tell(held.ended)

    def _forget(self, held: _Held) -> None:
        del self.held[held.execution.order.run]
        held.execution.site.clear()

    def _tell(self, message: ToServer) -> None:
        if self._send:
            self._send(message)
