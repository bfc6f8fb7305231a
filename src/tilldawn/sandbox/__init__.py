"""Sandboxes: the policy, and one implementation for each operating system."""

import sys
from typing import Protocol

from tilldawn.sandbox.bubblewrap import Bubblewrap
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.sandbox.seatbelt import Seatbelt


class Sandbox(Protocol):
    """Enforces a policy on a command and on all that it starts."""

    needs_programs: bool
    """Whether it rests on programs that have to be installed."""

    def prefix(self, policy: SandboxPolicy) -> list[str]:
        """What goes before the command."""


SANDBOX: Sandbox = Seatbelt() if sys.platform == "darwin" else Bubblewrap()


def sandboxed(argv: list[str], policy: SandboxPolicy | None) -> list[str]:
    return [*SANDBOX.prefix(policy), *argv] if policy else argv
