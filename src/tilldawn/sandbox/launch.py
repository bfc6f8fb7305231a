"""Starts a sandbox from a plan, with the proxy and the MCP servers that stay outside it.

    launch.py run PLAN COMMAND...       runs COMMAND in the sandbox
    launch.py beside PLAN COMMAND...    starts a command server in the sandbox, and runs COMMAND outside

It is part of the command's process tree, so all this outlives the runner. Like `inside.py` it imports little;
the proxy is loaded at its first connection.
"""

import _socket
import _thread
import marshal
import os
import select
import sys

sys.path.insert(0, os.path.dirname(__file__))
from inside import Socket, accept, execute  # type: ignore[import-not-found]

del sys.path[0]
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
Plan = dict[str, "Any"]


def _listen(path: str) -> Socket:
    if os.path.exists(path):
        os.unlink(path)
    listener = Socket(_socket.AF_UNIX)
    listener.bind(path)
    listener.listen(128)
    return listener


def _serve_in_child(plan: Plan, listeners: dict[Socket, str]) -> None:
    parent = os.getpid()
    if os.fork():
        return
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nothing, descriptor)
        os.setsid()  # a stop signal for the program must leave it its tools to finish with
        _serve(plan, listeners, parent)
    finally:
        os._exit(0)


def _serve(plan: Plan, listeners: dict[Socket, str], parent: int) -> None:
    # An agent is about to ask for its tools. Most other commands never connect.
    services = _load_services(plan) if any(each["module"] for each in plan["servers"].values()) else None
    while os.getppid() == parent:
        for listener in select.select(list(listeners), [], [], 1)[0]:
            services = services or _load_services(plan)
            services.accept(listeners[listener], accept(listener).detach())


def _load_services(plan: Plan) -> "Any":
    sys.path[:] = plan["python_path"]
    from tilldawn.sandbox.services import Services

    return Services(plan)


def _start_command_server(plan: Plan, env: dict[str, str]) -> None:
    listener, (ready, signal_ready) = _listen(f"{plan['sockets']}/commands"), os.pipe()
    if os.fork() == 0:
        os.setsid()
        os.dup2(listener.fileno(), 0)
        os.dup2(signal_ready, 1)
        execute([*plan["prefix"], "serve", plan["sockets"], plan["ports"]], env)
    os.close(signal_ready)
    if not os.read(ready, 1):
        sys.exit("tilldawn's sandbox is not in effect")


def main(mode: str, plan_file: str, *argv: str) -> None:
    with open(plan_file, "rb") as file:
        plan = marshal.load(file)
    env = plan["env"] | {name: os.environ[name] for name in plan["inherited"] if name in os.environ}
    listeners = {_listen(f"{plan['sockets']}/{name}"): name for name in ("proxy", *plan["servers"])}
    if mode == "beside":
        _serve_in_child(plan, listeners)
        _start_command_server(plan, env)
        execute(list(argv))
    if (child := os.fork()) == 0:
        execute([*plan["prefix"], "run", plan["sockets"], plan["ports"], *argv], env)
    _thread.start_new_thread(_serve, (plan, listeners, os.getppid()))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(*sys.argv[1:])
