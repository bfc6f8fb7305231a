"""Chooses this operating system's sandbox, and checks that it works."""

import asyncio
import shutil
import sys
from pathlib import Path
from typing import Protocol

from tilldawn.core.text import tail
from tilldawn.sandbox.bubblewrap import Bubblewrap
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.sandbox.seatbelt import Seatbelt

_HINT = "or set `sandbox = false` under [agents.NAME] to run this agent's cards without one"


class Sandbox(Protocol):
    """Enforces a policy on a command and on all that it starts."""

    program: str

    def arguments(self, policy: SandboxPolicy) -> list[str]:
        """What goes between `program` and the command."""


SANDBOX: Sandbox = Seatbelt() if sys.platform == "darwin" else Bubblewrap()


def prefix(policy: SandboxPolicy) -> list[str]:
    """The program is looked for on the runner's PATH, which no card can change."""
    return [shutil.which(SANDBOX.program) or SANDBOX.program, *SANDBOX.arguments(policy)]


async def why_unusable() -> str | None:
    """Tries the sandbox; says what is wrong and what to do, or None if it works."""
    if not shutil.which(SANDBOX.program):
        return f"The sandbox needs `{SANDBOX.program}`. Install the package bubblewrap, {_HINT}."
    # It must fail to read a file that is there, or the program is not the sandbox that it claims to be.
    test = (
        "/bin/sh",
        "-c",
        '! cat "$0" > /dev/null 2>&1 || { echo it hides nothing >&2; exit 1; }',
        __file__,
    )
    policy = SandboxPolicy(hidden=[Path(__file__)])
    attempt = await asyncio.create_subprocess_exec(
        *prefix(policy), *test, stderr=asyncio.subprocess.PIPE, env={"PATH": "/usr/bin:/bin"}, cwd="/"
    )
    error = tail((await attempt.communicate())[1].decode(errors="replace"))
    if attempt.returncode:
        return f"The sandbox cannot start ({error}). Allow unprivileged user namespaces, {_HINT}."
    return None
