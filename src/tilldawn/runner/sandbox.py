"""Confines a command that has no sandbox of its own: bubblewrap on Linux, sandbox-exec on macOS."""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from tilldawn.agents.program import Walls, words

_WAY_OUT = "or set `sandbox = false` under [agents.NAME] to run this agent's cards unconfined"
_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat"}
# Sockets stay usable on a read-only mount, and these lead to Docker, systemd, tmux and the desktop.
_SOCKETS = ("/run", f"/tmp/tmux-{os.getuid()}", "/tmp/.X11-unix")
_KEPT_IN_RUN = ("/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/run/current-system")


def confine(argv: list[str], walls: Walls) -> list[str]:
    return [*(_seatbelt(walls) if sys.platform == "darwin" else _bubblewrap(walls)), *argv]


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


def _bubblewrap(walls: Walls) -> list[str]:
    args = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--cap-drop", "ALL"]
    args += ["--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent"]
    if not walls.network:
        args.append("--unshare-net")
    for folder in filter(os.path.isdir, _SOCKETS):
        args += ["--tmpfs", folder]
    for path in (*_KEPT_IN_RUN, *map(str, walls.read_only)):
        args += ["--ro-bind-try", path, path]
    for path in map(str, walls.writable):
        args += ["--bind", path, path]
    for path in map(str, walls.devices):
        args += ["--dev-bind", path, path]
    # Last, so that no grant can uncover them.
    for hidden in filter(Path.exists, walls.hidden):
        path = str(hidden)
        args += (
            ["--tmpfs", path, "--remount-ro", path] if hidden.is_dir() else ["--ro-bind", os.devnull, path]
        )
    return [*args, "--"]


def _seatbelt(walls: Walls) -> list[str]:
    def subpaths(paths: Iterable[Path]) -> str:
        return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

    rules = ["(version 1)", "(allow default)", "(deny file-write*)", "(deny appleevent-send)"]
    rules.append(f"(allow file-write* {subpaths([Path('/dev'), *walls.writable])})")
    if walls.hidden:
        rules.append(f"(deny file-read* file-write* {subpaths(walls.hidden)})")
    if not walls.network:
        rules.append("(deny network*)")
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]
