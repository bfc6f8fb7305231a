"""What sandboxed code may reach."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class SandboxPolicy:
    """What sandboxed code may reach. All else on the machine is read-only."""

    writable: list[Path]
    hidden: list[Path]
    read_only: list[Path]
    """Named because a program would otherwise open them, as Claude Code does the repository's git folder."""
    network: bool = False
    devices: list[Path] = field(default_factory=list)
