"""For processes that run in the foreground until they are told to stop."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress


def on_stop_signal(callback: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, callback)


async def until_signalled(work: Coroutine[object, object, None]) -> None:
    task = asyncio.create_task(work)
    on_stop_signal(task.cancel)
    with suppress(asyncio.CancelledError):
        await task
