"""Parsing happens in other processes, so that no page, selector or pattern can stall or crash the server."""

import asyncio
import pickle
import signal
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any, cast

from tilldawn.core import subprocesses
from tilldawn.core.clock import format_duration
from tilldawn.core.errors import Invalid
from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import (
    Comparison,
    Preview,
    ResponseBody,
    Selector,
    StoredBaseline,
)

MAX_PROCESSES = 4
SLOW_JOB = 1.0
"""After this long, the jobs behind one stop waiting for it and get another process."""
IDLE_TIMEOUT = 20.0


class ParserPool:
    """Runs the functions of `compare` in a few worker processes, each with a CPU time limit."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._queue_lock, self._slots = asyncio.Lock(), asyncio.Semaphore(MAX_PROCESSES)
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._jobs: set[asyncio.Task[Any]] = set()

    async def read(
        self, body: ResponseBody, selector: Selector, baseline: StoredBaseline | None
    ) -> Comparison:
        return cast(Comparison, await self._run("read", body, selector, baseline))

    async def preview(self, first: ResponseBody, second: ResponseBody, selector: Selector) -> Preview:
        return cast(Preview, await self._run("preview", first, second, selector))

    async def require_valid(self, selector: Selector) -> None:
        try:
            if selector != Selector() and (error := await self._run("selector_error", selector)):
                raise Invalid("bad_expression", str(error))
        except PollFailure as failure:
            raise Invalid(failure.reason, failure.detail) from None

    async def finds(self, pattern: str, text: str) -> bool:
        return cast(bool, await self._run("finds", pattern, text))

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        for process in list(self._idle):
            self._stop_idle(process)
            await process.wait()

    async def _run(self, name: str, *arguments: object) -> object:
        async with self._queue_lock:
            await self._slots.acquire()
            job = asyncio.create_task(self._run_in_process(pickle.dumps((name, arguments))))
            self._jobs.add(job)
            job.add_done_callback(self._job_done)
            await asyncio.wait([job], timeout=SLOW_JOB)
        if isinstance(result := await job, PollFailure):
            raise result
        return result

    def _job_done(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        self._slots.release()

    async def _run_in_process(self, job: bytes) -> object:
        process = await self._process()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(len(job).to_bytes(8) + job)
            result = await process.stdout.readexactly(int.from_bytes(await process.stdout.readexactly(8)))
        except asyncio.IncompleteReadError:
            return self._exit_failure(await process.wait())
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(IDLE_TIMEOUT, self._stop_idle, process)
        return pickle.loads(result)

    async def _process(self) -> Process:
        while self._idle:
            process, idle_timer = self._idle.popitem()
            idle_timer.cancel()
            if process.returncode is None:
                return process
        program = subprocesses.command("tilldawn.triggers.watches.parsing.worker", str(self._budget))
        return await asyncio.create_subprocess_exec(
            *program, stdin=PIPE, stdout=PIPE, limit=1 << 20, start_new_session=True
        )

    def _stop_idle(self, process: Process) -> None:
        self._idle.pop(process).cancel()
        assert process.stdin
        process.stdin.close()

    def _exit_failure(self, status: int) -> PollFailure:
        if status == -signal.SIGPROF:
            return PollFailure(Reason.TIMEOUT, f"Parsing took over {format_duration(self._budget)}.")
        return PollFailure(
            Reason.UNKNOWN, f"The parser ended with status {status}. The server's log may say why."
        )
