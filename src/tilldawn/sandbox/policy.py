"""What sandboxed code may reach."""

from dataclasses import dataclass, field
from pathlib import Path

SYSTEM_FOLDERS = tuple(
    Path(path)
    for paths in (
        (
            "/usr",
            "/bin",
            "/sbin",
            "/lib",
            "/lib32",
            "/lib64",
            "/etc",
            "/opt",
            "/sys",
            "/nix",
            "/gnu",
            "/snap",
        ),
        ("/var/lib/dpkg", "/var/lib/rpm", "/var/cache/fontconfig", "/run/current-system"),
        ("/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager"),
    )
    for path in paths
)
SYSTEM_SECRETS = tuple(
    map(
        Path,
        ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/environment"),
    )
)
"""Readable if the runner runs as root."""


@dataclass(frozen=True)
class SandboxPolicy:
    """What sandboxed code may reach, besides the system's own folders. All else is invisible."""

    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    """Invisible even inside a folder that is granted."""
    replaced: dict[Path, Path] = field(default_factory=dict)
    """For each path, the writable private folder that is seen there."""
    devices: list[Path] = field(default_factory=list)
    network: bool = False
    """It shares the machine's network. Otherwise it has only its own loopback, and the proxy."""
    env: dict[str, str] = field(default_factory=dict)
    hosts: list[str] | None = field(default_factory=list)
    """What the proxy lets through. None lets every host through, and records it."""
    has_proxy: bool = True
