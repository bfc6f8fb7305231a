"""Whether confinement works on this machine."""

import asyncio
import os
import shutil
import sys
from collections.abc import Iterable

from tilldawn.agents.program import words
from tilldawn.agents.walls import Walls, confine

_WAY_OUT = "or set `sandbox = false` under [agents.NAME] to run this agent's cards unconfined"
_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat"}


async def why_unusable(needs: Iterable[str], path: str | None) -> str | None:
    """Tries the sandbox; says what is wrong and the remedy, or None if it works."""
    if sys.platform != "darwin":
        for program in ("bwrap", *needs):
            if not shutil.which(program, path=path):
                return f"The sandbox needs `{program}`. Install the package {_PACKAGES[program]}, {_WAY_OUT}."
    trial = await asyncio.create_subprocess_exec(
        *confine(["/bin/sh", "-c", ":"], Walls([], [], [])),
        stderr=asyncio.subprocess.PIPE,
        env={"PATH": path or os.defpath},
    )
    said = words((await trial.communicate())[1].decode(errors="replace"))
    if trial.returncode:
        return f"The sandbox cannot start ({said}). Allow unprivileged user namespaces, {_WAY_OUT}."
    return None
