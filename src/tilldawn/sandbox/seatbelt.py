"""The sandbox on macOS."""

import json
from collections.abc import Iterable
from pathlib import Path

from tilldawn.sandbox.policy import SandboxPolicy

_PRIVATE = ("/Users", "/Volumes", "/private/tmp", "/private/var/folders", "/private/var/root")


class Seatbelt:
    """Builds a sandbox from a `sandbox-exec` profile. It cannot mount, so it ignores `replaced`."""

    program = "/usr/bin/sandbox-exec"

    def arguments(self, policy: SandboxPolicy) -> list[str]:
        granted = [*policy.readable, *policy.writable, *policy.replaced]
        # The last rule that matches decides.
        rules = ["(version 1)", "(allow default)", "(deny file-write*)", "(deny appleevent-send)"]
        rules.append('(deny mach-lookup (global-name "com.apple.SecurityServer"))')  # the keychain
        rules.append(f"(deny file-read-data {_subpaths([Path.home(), *map(Path, _PRIVATE)])})")
        rules.append(f"(allow file-read-data {_subpaths([Path('/dev'), *granted])})")
        rules.append(f"(allow file-write* {_subpaths([Path('/dev'), *policy.writable])})")
        if policy.hidden:
            rules.append(f"(deny file-read* file-write* {_subpaths(policy.hidden)})")
        if not policy.network:
            # macOS has no private loopback, and tests often start a server of their own.
            rules += [
                "(deny network*)",
                '(allow network-bind network-inbound (local ip "localhost:*"))',
                '(allow network-outbound (remote ip "localhost:*"))',
            ]
            if granted:
                rules.append(f"(allow network* {_subpaths(granted)})")  # Unix sockets
        return ["-p", "\n".join(rules)]


def _subpaths(paths: Iterable[Path]) -> str:
    return " ".join(f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)
