"""Whether the sandbox works on this machine."""

import asyncio
import os
import shutil
from collections.abc import Iterable

from tilldawn.core.text import tail
from tilldawn.sandbox import SANDBOX, sandboxed
from tilldawn.sandbox.policy import SandboxPolicy

_HINT = "or set `sandbox = false` under [agents.NAME] to run this agent's cards without one"
_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat"}


async def why_unusable(needs: Iterable[str], path: str | None) -> str | None:
    """Tries the sandbox; says what is wrong and the remedy, or None if it works."""
    if SANDBOX.needs_programs:
        for program in ("bwrap", *needs):
            if not shutil.which(program, path=path):
                return f"The sandbox needs `{program}`. Install the package {_PACKAGES[program]}, {_HINT}."
    attempt = await asyncio.create_subprocess_exec(
        *sandboxed(["/bin/sh", "-c", ":"], SandboxPolicy([], [], [])),
        stderr=asyncio.subprocess.PIPE,
        env={"PATH": path or os.defpath},
    )
    said = tail((await attempt.communicate())[1].decode(errors="replace"))
    if attempt.returncode:
        return f"The sandbox cannot start ({said}). Allow unprivileged user namespaces, {_HINT}."
    return None
