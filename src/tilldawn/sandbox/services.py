"""What runs outside a sandbox on its behalf: the proxy, and MCP servers."""

import socket
import subprocess
from contextlib import suppress
from typing import Any

from tilldawn.sandbox.proxy import Proxy

MAX_SERVER_PROCESSES = 16


class Services:
    """Takes the connections that sandboxed code makes to the sockets of one plan."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._proxy = Proxy(plan["hosts"], plan["own_ports"], plan["upstream"], self._record)
        self._processes: list[subprocess.Popen[bytes]] = []

    def accept(self, name: str, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        if name == "proxy":
            self._proxy.accept(connection)
            return
        self._processes = [process for process in self._processes if process.poll() is None]
        with connection, suppress(OSError):
            if len(self._processes) < MAX_SERVER_PROCESSES:
                server = self._plan["servers"][name]
                self._processes.append(subprocess.Popen(**server, stdin=descriptor, stdout=descriptor))

    def _record(self, line: str) -> None:
        with suppress(OSError), open(self._plan["host_log"], "a") as log:
            log.write(f"{line}\n")
