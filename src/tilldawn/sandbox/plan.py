"""Writes a policy down for `launch.py`, and builds the commands that enter its sandbox."""

import marshal
import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tilldawn.core.hosts import LOCALHOST, Host
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.sandbox.system import prefix

PYTHON = Path(sys.executable).resolve()
"""The interpreter itself: the sandbox does not see tilldawn's own environment."""
INSIDE, _LAUNCH = Path(__file__).with_name("inside.py"), Path(__file__).with_name("launch.py")
_OWN_TERMINAL = Path(__file__).with_name("own_terminal.py")
NOT_IN_EFFECT = "tilldawn's sandbox is not in effect"


@dataclass(frozen=True)
class McpServer:
    """A program that speaks MCP on standard input and output, and runs outside the sandbox."""

    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = "/"
    module: str | None = None
    """One of tilldawn's own, whose `serve` does the same in a thread of the launcher, and saves a process."""


@dataclass(frozen=True)
class SandboxPlan:
    """One sandbox, ready to be started."""

    policy: SandboxPolicy
    file: Path
    """Out of the sandbox's sight, since it holds the environments of MCP servers."""
    folder: Path
    """For sockets and scripts. The sandbox can read it."""

    def write(
        self,
        host_log: Path,
        own_ports: list[int],
        upstream: Mapping[str, str],
        servers: Mapping[str, McpServer],
        inherited: Iterable[str],
    ) -> None:
        policy = replace(self.policy, readable=[*self.policy.readable, self.folder, INSIDE, _OWN_TERMINAL])
        local = {host.port for host in map(Host.parse, policy.hosts or ()) if host.name == LOCALHOST}
        plan = {
            "prefix": [*prefix(policy), *_python(INSIDE)],
            "env": policy.env,
            "inherited": list(inherited),
            "sockets": str(self.folder),
            # The proxy's port is chosen last, so that it cannot take a granted one.
            "ports": ",".join(map(str, [*filter(None, local), 0])) if policy.has_proxy else "-",
            "hosts": policy.hosts,
            "host_log": str(host_log),
            "own_ports": own_ports,
            "upstream": dict(upstream),
            "servers": {f"mcp-{name}": asdict(server) for name, server in servers.items()},
            "python_path": sys.path,
        }
        self.folder.mkdir(exist_ok=True)
        self.file.write_bytes(marshal.dumps(plan))

    def run(self, argv: Iterable[str]) -> list[str]:
        """Runs `argv` in the sandbox."""
        return [*_python(_LAUNCH), "run", str(self.file), *argv]

    def run_in_terminal(self, argv: Iterable[str]) -> list[str]:
        """The same for a person, if this process has a terminal."""
        return self.run([*_python(_OWN_TERMINAL), *argv] if os.isatty(0) and os.isatty(1) else argv)

    def beside(self, argv: Iterable[str]) -> list[str]:
        """Runs `argv` outside, and keeps the sandbox open for the scripts from `shell`."""
        return [*_python(_LAUNCH), "beside", str(self.file), *argv]

    def mcp_client(self, name: str) -> list[str]:
        """Reaches one of the plan's MCP servers."""
        return [*_python(INSIDE), "connect", str(self.folder / f"mcp-{name}")]

    def shell(self, name: str, *lines: str) -> Path:
        """Writes a script that runs `lines`, and then hands its arguments to bash in the sandbox."""
        call = shlex.join([*_python(INSIDE), "call", str(self.folder / "commands"), "bash"])
        enter = f'[ -n "$TILLDAWN_SANDBOX" ] && exec bash "$@"\nexec {call} "$@"\n'
        # A program that outlived the runner may be running it.
        if not (script := self.folder / name).exists():
            self.folder.mkdir(exist_ok=True)
            script.write_text("\n".join(("#!/bin/sh", *lines, enter)))
            script.chmod(0o700)
        return script


def _python(script: Path) -> list[str]:
    return [str(PYTHON), "-I", "-S", str(script)]
