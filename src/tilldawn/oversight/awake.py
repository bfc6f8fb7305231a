"""Keeps the machine from sleeping while there is work, where the system allows it."""

import asyncio
import shutil
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Callable
from pathlib import Path

from tilldawn.oversight.telling import quote


def inhibitor() -> list[str] | None:
    """A command that holds off sleep until its standard input closes, so it cannot outlive the server."""
    if sys.platform == "darwin":
        return ["/usr/bin/caffeinate", "-i", "cat"]
    if Path("/run/systemd/system").is_dir() and (program := shutil.which("systemd-inhibit")):
        return [program, "--what=idle:sleep", "--who=tilldawn", "--why=Agents are at work", "cat"]
    return None


class KeepAwake:
    def __init__(self, argv: list[str], has_work: Callable[[], Awaitable[bool]]) -> None:
        self._argv, self._has_work = argv, has_work
        self._process: Process | None = None
        self._refusal: str | None = None

    @property
    def state(self) -> str:
        if self._process is None:
            return "not needed"
        return "kept awake" if self._process.returncode is None else f"refused: {self._refusal or 'unknown'}"

    async def step(self) -> None:
        """A system that refuses is asked again only for the next stretch of work."""
        if not await self._has_work():
            await self.release()
        elif self._process is None:
            self._process = await asyncio.create_subprocess_exec(
                *self._argv, stdin=PIPE, stdout=DEVNULL, stderr=PIPE
            )
        elif self._process.returncode is not None and self._refusal is None:
            self._refusal = quote((await self._process.communicate(b""))[1].decode(errors="replace"))

    async def release(self) -> None:
        process, self._process, self._refusal = self._process, None, None
        if process and process.stdin:
            process.stdin.close()
            await process.wait()
