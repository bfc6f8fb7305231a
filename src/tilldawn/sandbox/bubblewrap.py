"""The sandbox on Linux."""

import os
from pathlib import Path

from tilldawn.sandbox.policy import SandboxPolicy

# Sockets stay usable on a read-only mount, and these lead to Docker, systemd, tmux and the desktop.
_SOCKETS = ("/run", f"/tmp/tmux-{os.getuid()}", "/tmp/.X11-unix")
_KEPT_IN_RUN = ("/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/run/current-system")


class Bubblewrap:
    """Builds a sandbox from namespaces and a read-only view of the system."""

    needs_programs = True

    def prefix(self, policy: SandboxPolicy) -> list[str]:
        args = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--cap-drop", "ALL"]
        args += ["--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent"]
        if not policy.network:
            args.append("--unshare-net")
        for folder in filter(os.path.isdir, _SOCKETS):
            args += ["--tmpfs", folder]
        for path in (*_KEPT_IN_RUN, *map(str, policy.read_only)):
            args += ["--ro-bind-try", path, path]
        for path in map(str, policy.writable):
            args += ["--bind", path, path]
        for path in map(str, policy.devices):
            args += ["--dev-bind", path, path]
        # Last, so that no grant can uncover them.
        for hidden in filter(Path.exists, policy.hidden):
            path = str(hidden)
            args += (
                ["--tmpfs", path, "--remount-ro", path]
                if hidden.is_dir()
                else ["--ro-bind", os.devnull, path]
            )
        return [*args, "--"]
