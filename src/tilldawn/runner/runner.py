"""The runner: takes orders, carries them out, and reports until the server has the ending."""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from tilldawn.agents.program import words
from tilldawn.clock import Clock
from tilldawn.messages import (
    VERSION,
    Allow,
    Capacity,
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
from tilldawn.runner.keeper.control import stop_commands
from tilldawn.runner.machine import Machine
from tilldawn.runner.steps import stop_all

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
    def __init__(self, machine: Machine, clock: Clock, labels: Sequence[str] = ()) -> None:
        """`labels` are added to those in the settings."""
        self.machine, self._clock, self._labels = machine, clock, labels
        self._offered: Capacity | None = None
        self._unreadable: dict[int, asyncio.Task[Ended]] = {}
        """Runs that another release began. They are stopped, and the server starts their cards again."""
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
        for run in sorted(int(files.name) for files in runs.iterdir() if files.name.isdecimal()):
            files = runs / str(run)
            if order := _read_order(files):
                self._take(order)
            elif any(files.glob("*.alive")):
                self._unreadable[run] = asyncio.create_task(self._end_unreadable(run, files))
            else:
                shutil.rmtree(files)  # nothing has started, so the server sends the order again

    async def _end_unreadable(self, run: int, files: Path) -> Ended:
        await stop_all(self.machine.nursery, files)
        ended = Ended(run=run, at=self._clock.now(), outcome=Outcome.STOPPED, stopped_by="upgrade")
        self._tell(ended)
        return ended

    async def close(self) -> None:
        """Leaves the runs to their keepers."""
        tasks = [*(held.task for held in self.held.values()), *self._unreadable.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.machine.nursery.close()

    async def stop_all(self) -> None:
        """Returns when no run has a process left. It writes nothing."""
        for run in self.held:
            self.receive(Stop(run=run))
        await asyncio.to_thread(stop_commands, self.machine.home.runs)

    def connect(self, send: SendToServer) -> None:
        self._send = send
        self._offered = self._capacity()
        send(Hello(capacity=self._offered, runs=[*self.held, *self._unreadable]))
        for ending in self._unreadable.values():
            if ending.done():
                send(ending.result())
        for held in self.held.values():
            held.reported = ()
            if held.ended:
                send(held.ended)

    def refresh(self) -> None:
        """Tells the server if the settings, or the programs on the PATH, have changed what it offers."""
        self.machine.find_agents()
        if (capacity := self._capacity()) != self._offered:
            self._offered = capacity
            self._tell(capacity)

    def _capacity(self) -> Capacity:
        settings = self.machine.settings
        labels = list(dict.fromkeys([*self._labels, *settings.labels]))
        return Capacity(slots=settings.slots, labels=labels, agents=[*self.machine.agents])

    def disconnect(self) -> None:
        self._send = None

    def receive(self, message: ToRunner) -> None:
        held = self.held.get(message.run)
        match message:
            case Order() if held is None:
                self._accept(message)
            case Allow() if held:
                held.execution.agent.allow(message.allowance)
            case Receipt() if message.run in self._unreadable:
                files = self.machine.home.runs / str(message.run)
                self._unreadable[message.run].add_done_callback(lambda _: self._drop(message.run, files))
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

    def _drop(self, run: int, files: Path) -> None:
        if (ending := self._unreadable.pop(run, None)) and not ending.cancelled():
            shutil.rmtree(files)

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
        held.task = asyncio.create_task(self._carry_out(held, [*earlier, *self._unreadable.values()]))
        self.held[order.run] = held
        if self._is_resting:
            self.wake()

    async def _carry_out(self, held: _Held, earlier: list[asyncio.Task[object]]) -> None:
        if earlier:
            # Whatever the server believes, a card has one live tree here.
            await asyncio.wait(earlier)
        try:
            held.ended = await self.carry_out(held.execution)
        except Exception as error:
            # Whatever went wrong, the run must not stay open.
            run = held.execution.order.run
            log.exception("Run %d failed inside tilldawn", run)
            await held.execution.site.kill_all()
            held.ended = Ended(run=run, at=self._clock.now(), outcome=Outcome.ERROR, error=words(repr(error)))
        held.reported_at = self._clock.awake()
        self._tell(held.ended)  # also if the server has closed the run, since what it spent still counts
        if held.received:
            self._forget(held)

    def _forget(self, held: _Held) -> None:
        del self.held[held.execution.order.run]
        held.execution.site.clear()

    def _tell(self, message: ToServer) -> None:
        if self._send:
            self._send(message)


def _read_order(files: Path) -> Order | None:
    """None if it is half written, or in the format of another release."""
    try:
        order = Order.model_validate_json((files / "order").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return order if "version" in order.model_fields_set and order.version == VERSION else None
