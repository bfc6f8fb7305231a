"""The check and the score: what decides whether the agent's work is good."""

import asyncio
import fcntl
import hashlib
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tilldawn.agents.program import words
from tilldawn.messages import Outcome, Score
from tilldawn.runner.site import Done, Ending, Site


async def check(site: Site, command: str) -> Done:
    return await _measure(site, "check", command)


async def score(site: Site, name: str, commit: str | None, **changes: Any) -> Score:
    """A score that cannot be had is unknown, with the reason."""
    recipe = site.order.recipe
    assert recipe.score
    if touched := await site.folder.touched(recipe.protect):
        listed = ", ".join(touched[:10])
        return Score(
            commit=commit, value=None, error=words(f"Not scored, as protected paths were changed: {listed}")
        )
    done = await _measure(site, name, recipe.score, **changes)
    printed = [text.strip() for channel, text in done.lines if channel == "out" and text.strip()]
    if not done.exit.ok:
        return Score(
            commit=commit, value=None, error=f"The score command {done.how}. {words(done.output)}".strip()
        )
    try:
        value = float(printed[-1])
    except (IndexError, ValueError):
        value = math.nan
    if math.isfinite(value):
        return Score(commit=commit, value=value)
    last = words(printed[-1]) if printed else ""
    return Score(commit=commit, value=None, error=f"The score command's last line is no number: {last!r}")


async def _measure(site: Site, name: str, command: str, **changes: Any) -> Done:
    async with _turn(site, name) as lock:
        done = await site.shell(name, command, lock=lock, **changes)
    if done.exit.reason in ("stopped", "lost"):
        raise Ending(Outcome(done.exit.reason), how=f"the {name} {done.how}")
    return done


@asynccontextmanager
async def _turn(site: Site, name: str) -> AsyncIterator[int | None]:
    """Takes the card's lock, if it has one. No keeper runs yet, so the wait counts toward no limit.

    The lock is a file that the keeper keeps open, so it holds through a restart of the runner.
    """
    lock = site.order.recipe.lock
    if lock is None or site.has_begun(name):
        yield None
        return
    line = site.machine.lines[lock]
    line.append(site)
    try:
        with (site.machine.home.state / f"lock-{hashlib.sha256(lock.encode()).hexdigest()[:16]}").open(
            "a"
        ) as file:
            while not (site.refusing or (line[0] is site and _locked(file.fileno()))):
                await asyncio.sleep(0.05)
            yield file.fileno()
    finally:
        line.remove(site)


def _locked(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
