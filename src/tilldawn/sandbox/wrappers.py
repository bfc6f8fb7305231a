"""Scripts that put an agent program's own tools under the policy."""

import shlex
import shutil
from pathlib import Path

from tilldawn.sandbox import sandboxed
from tilldawn.sandbox.policy import SandboxPolicy


def sandboxed_bash(folder: Path, policy: SandboxPolicy) -> Path:
    """Writes a `bash` that runs in the sandbox."""
    return _script(folder / "bash", f'exec {shlex.join(sandboxed(["bash"], policy))} "$@"')


def bwrap_with_devices(folder: Path, policy: SandboxPolicy, path: str | None) -> Path:
    """Writes a `bwrap` that adds the policy's devices to whatever sandbox it is asked for."""
    binds = shlex.join(arg for device in map(str, policy.devices) for arg in ("--dev-bind", device, device))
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
