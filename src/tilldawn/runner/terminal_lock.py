"""Keeps a card's runs out of its folder while a person has its session open in a terminal.

The lock is the terminal's own process's, so it ends however that ends.
"""

import asyncio
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tilldawn.core.errors import Conflict
from tilldawn.core.home import Home
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.context import JobContext, JobEnded


def _path(home: Home, card: int) -> Path:
    return home.state / "attached" / f"{card}.lock"


@contextmanager
def hold(home: Home, card: int) -> Iterator[None]:
    (path := _path(home, card)).parent.mkdir(exist_ok=True)
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("attached", f"Card {card} is already open in another terminal.") from None
        yield


async def wait_for_release(context: JobContext) -> None:
    """The card is paused meanwhile, but it can be resumed or reset from elsewhere."""
    home, card = context.machine.home, context.job.card
    if context.job.purpose is JobKind.RUN and is_held(home, card):
        context.say("the card is open in a terminal, so this run waits until that is left")
        while is_held(home, card):
            if context.is_stopping:
                raise JobEnded(Outcome.STOPPED)
            await asyncio.sleep(0.1)


def is_held(home: Home, card: int) -> bool:
    try:
        with _path(home, card).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
