"""The runner: executes jobs, and reports on each until the server acknowledges its ending."""

import asyncio
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from tilldawn.background.loops import Wake
from tilldawn.core.clock import Clock
from tilldawn.core.text import tail
from tilldawn.protocol.jobs import VERSION, Job
from tilldawn.protocol.messages import (
    Ack,
    Allow,
    Capacity,
    Ended,
    Hello,
    Outcome,
    ScoreAnswer,
    ScoreRequest,
    SendToServer,
    Steer,
    Stop,
    ToRunner,
    ToServer,
)
from tilldawn.runner import steering, steps
from tilldawn.runner.executor import Executor
from tilldawn.runner.machine import Machine
from tilldawn.runner.supervisor.client import stop_all
from tilldawn.runner.supervisor.control import stop_commands
from tilldawn.runner.transport import Transport

log = logging.getLogger(__name__)

POLL_EVERY = 0.25
REPORT_EVERY = 5.0


@dataclass
class _HeldJob:
    executor: Executor
    reported_at: float
    task: asyncio.Task[None] = field(init=False)
    ended: Ended | None = None
    received: bool = False
    reported: tuple[object, ...] = ()


class Runner:
    """Holds the jobs of one machine, and exchanges messages about them with the server."""

    def __init__(
        self, machine: Machine, clock: Clock, transport: Transport, wake: Wake, labels: Sequence[str] = ()
    ) -> None:
        """`wake` wakes the loop that calls `report`. `labels` are added to those in the settings."""
        steps.load_all()
        self._transport, self._wake = transport, wake
        self.machine, self._clock, self._labels = machine, clock, labels
        self._offered: Capacity | None = None
        self._unreadable: dict[int, asyncio.Task[Ended]] = {}
        """Runs that another release began. They are stopped, and the server starts their cards again."""
        self.held: dict[int, _HeldJob] = {}
        self._erasing: set[asyncio.Task[None]] = set()
        self._send: SendToServer | None = None
        self._is_idle = True

    def open(self) -> None:
        """Resumes the jobs that an earlier start left."""
        runs = self.machine.home.runs
        runs.mkdir(exist_ok=True)
        if self.machine.settings.slots:
            self.machine.fork_server.open()
        for run in sorted(int(files.name) for files in runs.iterdir() if files.name.isdecimal()):
            files = runs / str(run)
            if job := _read_job(files):
                self._take(job)
            elif any(files.glob("*.alive")):
                self._unreadable[run] = asyncio.create_task(self._end_unreadable(run, files))
            else:
                shutil.rmtree(files)  # nothing has started, so the server sends the job again

    async def _end_unreadable(self, run: int, files: Path) -> Ended:
        await stop_all(self.machine.fork_server, files)
        ended = Ended(run=run, at=self._clock.now(), outcome=Outcome.STOPPED, stopped_by="upgrade")
        self._send_if_connected(ended)
        return ended

    async def close(self) -> None:
        """Leaves the runs to their supervisors."""
        tasks = [*(held.task for held in self.held.values()), *self._unreadable.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, *self._erasing, return_exceptions=True)
        self.machine.fork_server.close()

    async def run_directly(self, job: Job) -> Ended:
        """For a job that no server has sent. After a crash, the next start stops it like any unknown job."""
        executor = Executor(self.machine, job, self._store(job))
        try:
            return await executor.run()
        finally:
            await executor.context.kill_all()
            await executor.context.folder.discard()
            await executor.context.clear()
            shutil.rmtree(executor.context.log_folder, ignore_errors=True)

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
            self._send_if_connected(capacity)

    def _capacity(self) -> Capacity:
        settings = self.machine.settings
        labels = list(dict.fromkeys([*self._labels, *settings.labels]))
        return Capacity(slots=settings.slots, labels=labels, agents=[*self.machine.agents])

    def disconnect(self) -> None:
        self._send = None

    def receive(self, message: ToRunner) -> None:
        held = self.held.get(message.run)
        match message:
            case Job() if held is None:
                self._accept(message)
            case Allow() if held:
                held.executor.allow(message.allowance)
            case Steer() if held and not held.ended:
                steering.receive(held.executor.context, message)
            case Ack() if message.run in self._unreadable:
                files = self.machine.home.runs / str(message.run)
                self._unreadable[message.run].add_done_callback(lambda _: self._drop(message.run, files))
            case Stop() if held and not held.ended:
                held.executor.stop(message)
            case ScoreRequest() if held:
                held.executor.score_for_agent(
                    lambda text: self._send_if_connected(ScoreAnswer(request=message.request, text=text))
                )
            case ScoreRequest():
                self._send_if_connected(ScoreAnswer(request=message.request, text="The run is over."))
            case Ack() if held and held.ended:
                self._forget(held)
            case Ack() if held:
                held.received = True
                held.executor.stop(Stop(run=message.run))

    async def report(self) -> float | None:
        """One pass of the runner's loop: reports changes at once, and everything else every few seconds."""
        now = self._clock.awake()
        for held in self.held.values():
            is_due = now - held.reported_at >= REPORT_EVERY
            if held.ended:
                if is_due:
                    held.reported_at = now
                    self._send_if_connected(held.ended)
                continue
            progress = held.executor.progress()
            news = (progress.worktree, progress.agent_started_at, bool(progress.tool_calls))
            # A run that is over in a moment needs no report but its ending.
            if is_due or (news != held.reported and now - held.reported_at >= POLL_EVERY):
                held.reported, held.reported_at = news, now
                self._send_if_connected(progress)
        self._is_idle = not self.held
        return None if self._is_idle else POLL_EVERY

    def _drop(self, run: int, files: Path) -> None:
        if (ending := self._unreadable.pop(run, None)) and not ending.cancelled():
            shutil.rmtree(files)

    def _store(self, job: Job) -> Path:
        files = self.machine.home.runs / str(job.run)
        files.mkdir(parents=True, exist_ok=True)
        (files / "job").write_bytes(job.model_dump_json().encode())
        return files

    def _accept(self, job: Job) -> None:
        try:
            self._store(job)
        except OSError as error:
            shutil.rmtree(self.machine.home.runs / str(job.run), ignore_errors=True)
            said = tail(f"The runner cannot write to its disk: {error}")
            self._send_if_connected(
                Ended(run=job.run, at=self._clock.now(), outcome=Outcome.TRANSIENT, error=said)
            )
            return
        self._take(job)

    def _take(self, job: Job) -> None:
        earlier = [
            each.task
            for each in self.held.values()
            if each.executor.job.workspace.folder == job.workspace.folder
        ]
        held = _HeldJob(
            Executor(self.machine, job, self.machine.home.runs / str(job.run)), self._clock.awake()
        )
        held.task = asyncio.create_task(self._execute(held, [*earlier, *self._unreadable.values()]))
        self.held[job.run] = held
        if self._is_idle:
            self._wake()

    async def _execute(self, held: _HeldJob, earlier: list[asyncio.Task[object]]) -> None:
        if earlier:
            # Whatever the server believes, a card has one live tree here.
            await asyncio.wait(earlier)
        try:
            held.ended = await self._transport.carry(held.executor)
        except Exception as error:
            # Whatever went wrong, the run must not stay open.
            run = held.executor.job.run
            log.exception("Run %d failed inside tilldawn", run)
            await held.executor.context.kill_all()
            held.ended = Ended(run=run, at=self._clock.now(), outcome=Outcome.ERROR, error=tail(repr(error)))
        held.reported_at = self._clock.awake()
        self._send_if_connected(
            held.ended
        )  # also if the server has closed the run, since what it spent still counts
        if held.received:
            self._forget(held)

    def _forget(self, held: _HeldJob) -> None:
        del self.held[held.executor.job.run]
        erasing = asyncio.create_task(held.executor.context.clear())
        self._erasing.add(erasing)
        erasing.add_done_callback(self._erasing.discard)

    def _send_if_connected(self, message: ToServer) -> None:
        if self._send:
            self._send(message)


def _read_job(files: Path) -> Job | None:
    """None if it is half written, or in the format of another release."""
    try:
        job = Job.model_validate_json((files / "job").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return job if job.version == VERSION else None
