"""The sandbox on Linux."""

import os
from collections.abc import Iterator
from pathlib import Path

from tilldawn.sandbox.policy import SYSTEM_FOLDERS, SYSTEM_SECRETS, SandboxPolicy


class Bubblewrap:
    """Builds a sandbox from namespaces, starting from an empty file system."""

    program = "bwrap"

    def arguments(self, policy: SandboxPolicy) -> list[str]:
        args = ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
        args += ["--cap-drop", "ALL", "--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent"]
        args += [] if policy.network else ["--unshare-net"]
        system = [folder for folder in SYSTEM_FOLDERS if folder.exists()]
        for folder in system:
            is_link = folder.is_symlink()
            args += (
                ["--symlink", os.readlink(folder), str(folder)]
                if is_link
                else ["--ro-bind", *[str(folder)] * 2]
            )
        if any(map(Path.home().is_relative_to, system)):
            args += ["--tmpfs", str(Path.home())]
        granted = dict.fromkeys(policy.readable, "--ro-bind-try") | dict.fromkeys(policy.writable, "--bind")
        # Parents first, so that a path inside another keeps its own access.
        for path in sorted(granted, key=lambda path: len(path.parts)):
            args += [granted[path], str(path), str(path)]
        for path, private in policy.replaced.items():
            args += ["--bind", str(private), str(path)]
        for device in map(str, policy.devices):
            args += ["--dev-bind", device, device]
        # Last, so that no grant can uncover them.
        covered = set(_visible([*policy.hidden, *SYSTEM_SECRETS], [*system, *granted]))
        for hidden in (path for path in covered if covered.isdisjoint(path.parents)):
            is_folder, name = hidden.is_dir(), str(hidden)
            args += ["--tmpfs", name, "--remount-ro", name] if is_folder else ["--ro-bind", os.devnull, name]
        return [*args, "--remount-ro", "/", "--"]


def _visible(paths: list[Path], mounts: list[Path]) -> Iterator[Path]:
    """Each place in the sandbox at which one of `paths` would appear, also through a link."""
    real = [path.resolve() for path in paths if os.path.exists(path)]
    for mount in mounts:
        source = os.path.realpath(mount)
        for path in real:
            if f"{path}/".startswith(f"{source.rstrip('/')}/"):
                yield mount / path.relative_to(source)
