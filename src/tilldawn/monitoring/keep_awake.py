"""Keeps the machine from sleeping while there is work, where the system allows it."""

import asyncio
import re
import shutil
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Callable
from pathlib import Path

from tilldawn.core.text import quote

KEPT_AWAKE = "kept awake"
FIRST_STRICT_SYSTEMD = 257


def inhibitor() -> tuple[list[str], str] | None:
    """A command that inhibits sleep until its standard input closes, and its effect as `status` shows it."""
    if sys.platform == "darwin":
        return ["/usr/bin/caffeinate", "-i", "cat"], KEPT_AWAKE
    if Path("/run/systemd/system").is_dir() and (program := shutil.which("systemd-inhibit")):
        argv = [program, "--what=idle:sleep", "--who=tilldawn", "--why=Agents are at work", "cat"]
        return argv, systemd_effect(subprocess.run([program, "--version"], capture_output=True).stdout)
    return None


def systemd_effect(version: bytes) -> str:
    """Older versions ignore a lock when the user who holds it asks for sleep, as a desktop does."""
    if (found := re.match(rb"systemd (\d+)", version)) and int(found[1]) >= FIRST_STRICT_SYSTEMD:
        return KEPT_AWAKE
    return "your desktop can still suspend it, as systemd is older than 257; turn automatic suspend off"


class KeepAwake:
    """Runs the sleep inhibitor while there is work, and reports whether it took effect."""

    def __init__(
        self, argv: list[str], has_work: Callable[[], Awaitable[bool]], effect: str = KEPT_AWAKE
    ) -> None:
        self._argv, self._has_work, self._effect = argv, has_work, effect
        self._process: Process | None = None
        self._error: str | None = None

    @property
    def state(self) -> str:
        if self._process is None:
            return "not needed"
        return self._effect if self._process.returncode is None else f"refused: {self._error or 'unknown'}"

    async def step(self) -> None:
        """If the system refuses, the inhibitor is not retried until the current work is over."""
        if not await self._has_work():
            await self.release()
        elif self._process is None:
            self._process = await asyncio.create_subprocess_exec(
                *self._argv, stdin=PIPE, stdout=DEVNULL, stderr=PIPE
            )
        elif self._process.returncode is not None and self._error is None:
            self._error = quote((await self._process.communicate(b""))[1].decode(errors="replace"))

    async def release(self) -> None:
        process, self._process, self._error = self._process, None, None
        if process and process.stdin:
            process.stdin.close()
            await process.wait()
