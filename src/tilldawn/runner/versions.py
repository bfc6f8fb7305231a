"""Checks that git and the agent programs are new enough."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from tilldawn.core.errors import Invalid
from tilldawn.git.process import Git, GitError

MIN_GIT = "2.33"
"""For `rev-list --no-commit-header`."""
TIMEOUT = 20.0
_VERSION = re.compile(r"(?:[a-z -]+ )?(\d+(?:\.\d+)+)")


def too_old(name: str, printed: str, minimum: str) -> str | None:
    """Says what to do, given the output of `--version`. A wrapper that prints no version passes."""
    found = _VERSION.match(printed)
    if found and [*map(int, found[1].split("."))] < [*map(int, minimum.split("."))]:
        return f"{name} {found[1]} is too old. Install {minimum} or newer."
    return None


async def require_git(folder: Path) -> None:
    """A machine without git can still run cards that have no repository."""
    with suppress(GitError):
        if problem := too_old("git", (await Git().run(folder, "version")).text, MIN_GIT):
            raise Invalid("git_too_old", problem)


class Versions:
    """Asks each installed program for its version once."""

    def __init__(self) -> None:
        self._printed: dict[tuple[str, int], asyncio.Task[str]] = {}

    async def too_old(self, path: str, minimum: str | None, env: Mapping[str, str]) -> str | None:
        if minimum is None:
            return None
        key = os.path.realpath(path), os.stat(path).st_ctime_ns
        if key not in self._printed:
            self._printed[key] = asyncio.create_task(_ask(path, env))
        if problem := too_old(Path(path).name, await asyncio.shield(self._printed[key]), minimum):
            self._printed.pop(key, None)  # a wrapper stays the same when the program behind it is upgraded
        return problem


async def _ask(path: str, env: Mapping[str, str]) -> str:
    with suppress(OSError, TimeoutError):
        process = await asyncio.create_subprocess_exec(
            path, "--version", stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=env, cwd="/"
        )
        try:
            return (await asyncio.wait_for(process.communicate(), TIMEOUT))[0].decode(errors="replace")
        finally:
            with suppress(ProcessLookupError):
                process.kill()
    return ""
