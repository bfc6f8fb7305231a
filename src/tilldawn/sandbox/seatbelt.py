"""The sandbox on macOS."""

import json
from collections.abc import Iterable
from pathlib import Path

from tilldawn.sandbox.policy import SandboxPolicy


class Seatbelt:
    """Builds a sandbox from a `sandbox-exec` profile."""

    needs_programs = False

    def prefix(self, policy: SandboxPolicy) -> list[str]:
        def subpaths(paths: Iterable[Path]) -> str:
            return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

        rules = ["(version 1)", "(allow default)", "(deny file-write*)", "(deny appleevent-send)"]
        rules.append(f"(allow file-write* {subpaths([Path('/dev'), *policy.writable])})")
        if policy.hidden:
            rules.append(f"(deny file-read* file-write* {subpaths(policy.hidden)})")
        if not policy.network:
            # macOS has no private loopback, and tests often start a server of their own.
            rules += [
                "(deny network*)",
                '(allow network-bind network-inbound (local ip "localhost:*"))',
                '(allow network-outbound (remote ip "localhost:*"))',
            ]
            if policy.writable:
                rules.append(f"(allow network* {subpaths(policy.writable)})")  # Unix sockets
        return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]
