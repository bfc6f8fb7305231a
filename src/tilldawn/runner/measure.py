"""The check and the score: what decides whether the agent's work is good."""

import asyncio
import fcntl
import hashlib
import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tilldawn.agents.program import words
from tilldawn.messages import Outcome, Score
from tilldawn.runner.site import Done, Ending, Site

# As dash, bash and zsh say it.
_NOT_FOUND = re.compile(r"([^\s:]+): (?:(?:command )?not found|No such file or directory)$", re.MULTILINE)


async def check(site: Site, command: str) -> Done:
    return await _measure(site, "check", command)


def missing_program(command: str, done: Done) -> str | None:
    """The program that the shell did not find, if the command itself names it."""
    if done.exit.code != 127:
        return None
    named = re.findall(r"""[^\s;&|()'"`]+""", command)
    return next((name for name in reversed(_NOT_FOUND.findall(done.output)) if name in named), None)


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
    shown = (_as_displayed(text) for channel, text in done.lines if channel == "out")
    printed = [text for text in shown if text]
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


def _as_displayed(line: str) -> str:
    """What a terminal leaves of a line: no colours, and only the last state of a progress bar."""
    from rich.ansi import AnsiDecoder

    return AnsiDecoder().decode_line(line.rstrip("\r")).plain.strip()


async def _measure(site: Site, name: str, command: str, **changes: Any) -> Done:
    async with _turn(site, name) as lock:
        done = await site.shell(name, command, lock=lock, **changes)
    if done.exit.outcome is Outcome.STOPPED or done.exit.outcome is Outcome.LOST:
        raise Ending(done.exit.outcome, how=f"the {name} {done.how}")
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
