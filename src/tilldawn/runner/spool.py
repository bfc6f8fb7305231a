"""Copies a run's log to the database. The files are the spool: a copy goes on where the database says."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from tilldawn.errors import Refusal, Unavailable
from tilldawn.messages import Ended
from tilldawn.runner.execution import Execution
from tilldawn.runner.log import Log

log = logging.getLogger(__name__)

COPY_EVERY = 0.5
Store = Callable[[int, int, int, bytes], Awaitable[int]]
"""Takes a run, two offsets and what lies between them. Returns the offset to go on from."""


async def with_log_copied(execution: Execution, work: Awaitable[Ended], store: Store) -> Ended:
    """Returns only once the whole log is stored, so whoever sees the ending can read all of it."""
    working = asyncio.ensure_future(work)
    try:
        try:
            await _copy(execution, working, store)
        except (Refusal, OSError) as error:
            log.warning("The log of run %d stays on this machine: %s", execution.order.run, error)
        return await working
    finally:
        working.cancel()
        await asyncio.wait([working])


async def _copy(execution: Execution, working: asyncio.Future[Ended], store: Store) -> None:
    files, offset, is_last = Log(execution.site.log_folder), 0, False
    while not is_last:
        await asyncio.wait([working], timeout=COPY_EVERY)
        is_last = working.done()
        while (part := files.read(offset))[0]:
            try:
                offset = await store(execution.order.run, offset, part[1], part[0])
            except Unavailable:
                await asyncio.sleep(COPY_EVERY)
