"""For processes that run in the foreground until they are told to stop."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress


async def until_signalled(work: Coroutine[object, object, None]) -> None:
    task = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
