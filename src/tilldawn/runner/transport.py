"""How a job's inputs reach the runner, and its log and commits reach the server."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from tilldawn.core.errors import Unavailable, UserError
from tilldawn.protocol.messages import Ended
from tilldawn.runner.executor import Executor
from tilldawn.runner.log import Log

log = logging.getLogger(__name__)

COPY_EVERY = 0.5
Store = Callable[[int, int, int, bytes], Awaitable[int]]
"""Takes a run, two offsets and what lies between them. Returns the offset to go on from."""


class Transport:
    """For a server's own runner, which shares its repositories. `RemoteTransport` extends it."""

    def __init__(self, store: Store | None = None) -> None:
        """Without `store`, the server reads the log from this machine's files."""
        self._store = store

    async def carry(self, executor: Executor) -> Ended:
        work = self._run(executor)
        return await (_with_log_copied(executor, work, self._store) if self._store else work)

    async def _run(self, executor: Executor) -> Ended:
        return await executor.run()


async def _with_log_copied(executor: Executor, work: Awaitable[Ended], store: Store) -> Ended:
    """Returns only once the whole log is stored, so whoever sees the ending can read all of it."""
    working = asyncio.ensure_future(work)
    try:
        try:
            await _copy(executor, working, store)
        except (UserError, OSError) as error:
            log.warning("The log of run %d stays on this machine: %s", executor.job.run, error)
        return await working
    finally:
        working.cancel()
        await asyncio.wait([working])


async def _copy(executor: Executor, working: asyncio.Future[Ended], store: Store) -> None:
    files, offset, is_last = Log(executor.context.log_folder), 0, False
    while not is_last:
        await asyncio.wait([working], timeout=COPY_EVERY)
        is_last = working.done()
        while (part := files.read(offset))[0]:
            try:
                offset = await store(executor.job.run, offset, part[1], part[0])
            except Unavailable:
                await asyncio.sleep(COPY_EVERY)
