"""Walls, and how to build them around a command: with bubblewrap, or sandbox-exec on macOS."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

# Sockets stay usable on a read-only mount, and these lead to Docker, systemd, tmux and the desktop.
_SOCKETS = ("/run", f"/tmp/tmux-{os.getuid()}", "/tmp/.X11-unix")
_KEPT_IN_RUN = ("/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/run/current-system")


@dataclass(frozen=True)
class Walls:
    """What confined code may reach. All else on the machine is read-only."""

    writable: list[Path]
    hidden: list[Path]
    read_only: list[Path]
    """Named because a program would otherwise open them, as Claude Code does the repository's git folder."""
    network: bool = False
    devices: list[Path] = field(default_factory=list)


def confine(argv: list[str], walls: Walls) -> list[str]:
    return [*(_seatbelt(walls) if sys.platform == "darwin" else _bubblewrap(walls)), *argv]


def confined_bash(folder: Path, walls: Walls) -> Path:
    """Writes a `bash` that runs within the walls."""
    return _script(folder / "bash", f'exec {shlex.join(confine(["bash"], walls))} "$@"')


def bwrap_with_devices(folder: Path, walls: Walls, path: str | None) -> Path:
    """Writes a `bwrap` that adds the walls' devices to whatever sandbox it is asked for."""
    binds = shlex.join(arg for device in map(str, walls.devices) for arg in ("--dev-bind", device, device))
    return _script(
        folder / "bwrap",
        "added=; for arg; do shift",
        f'  if [ "$arg" = -- ] && [ -z "$added" ]; then added=1; set -- "$@" {binds}; fi',
        '  set -- "$@" "$arg"',
        "done",
        f'exec {shlex.quote(shutil.which("bwrap", path=path) or "false")} "$@"',
    )


def _script(path: Path, *lines: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    if not path.exists():  # a program that outlived the runner may be running it
        path.write_text("\n".join(("#!/bin/sh", *lines, "")))
        path.chmod(0o700)
    return path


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
        # macOS has no private loopback, and tests often start a server of their own.
        rules += [
            "(deny network*)",
            '(allow network-bind network-inbound (local ip "localhost:*"))',
            '(allow network-outbound (remote ip "localhost:*"))',
        ]
        if walls.writable:
            rules.append(f"(allow network* {subpaths(walls.writable)})")  # Unix sockets
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]
