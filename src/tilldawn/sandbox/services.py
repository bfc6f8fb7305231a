"""What runs outside a sandbox on its behalf: the proxy, and MCP servers."""

import importlib
import socket
import subprocess
import threading
from contextlib import suppress
from functools import cached_property
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tilldawn.sandbox.proxy import Proxy

MAX_SERVERS = 16


class Services:
    """Takes the connections that sandboxed code makes to the sockets of one plan."""

    def __init__(self, plan: "dict[str, Any]") -> None:
        self._plan = plan
        self._processes: list[subprocess.Popen[bytes]] = []
        self._threads: list[threading.Thread] = []
        modules = {name: each["module"] for name, each in plan["servers"].items() if each["module"]}
        self._modules = {name: importlib.import_module(module) for name, module in modules.items()}

    @cached_property
    def _proxy(self) -> "Proxy":
        """Loaded at its first connection, since it takes 3 MB."""
        from tilldawn.sandbox.proxy import Proxy

        return Proxy(self._plan["hosts"], self._plan["own_ports"], self._plan["upstream"], self._record)

    def accept(self, name: str, descriptor: int) -> None:
        connection = socket.socket(fileno=descriptor)
        if name == "proxy":
            self._proxy.accept(connection)
            return
        self._processes = [process for process in self._processes if process.poll() is None]
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        server = self._plan["servers"][name]
        if len(self._processes) + len(self._threads) >= MAX_SERVERS:
            connection.close()
        elif module := self._modules.get(name):
            self._threads.append(threading.Thread(target=_serve_here, args=(module, server, connection)))
            self._threads[-1].start()
        else:
            with connection, suppress(OSError):
                self._processes.append(
                    subprocess.Popen(
                        server["args"],
                        env=server["env"],
                        cwd=server["cwd"],
                        stdin=descriptor,
                        stdout=descriptor,
                    )
                )

    def _record(self, line: str) -> None:
        with suppress(OSError), open(self._plan["host_log"], "a") as log:
            log.write(f"{line}\n")


def _serve_here(module: ModuleType, server: "dict[str, Any]", connection: socket.socket) -> None:
    with (
        suppress(OSError),
        connection,
        connection.makefile("rb") as requests,
        connection.makefile("wb") as answers,
    ):
        module.serve(server["args"], server["env"], requests, answers)
