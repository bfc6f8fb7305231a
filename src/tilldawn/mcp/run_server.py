"""Serves a run's tools over MCP, for as long as its agent lives.

The agent waits for it at every start, and the MCP SDK takes 0.7 s and 60 MB to load. So it imports next to
nothing, and leaves each call to a process that ends with it. A sandbox's launcher runs it in a thread.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from io import BufferedIOBase

from tilldawn.core import subprocesses
from tilldawn.mcp.for_run import Schema, tools

VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""Those of the protocol. They agree in all that is used here."""
MAX_MESSAGE = 8 << 20
MAX_CALLS = 8
_PARSE_ERROR, _BAD_REQUEST, _UNKNOWN_METHOD = -32700, -32600, -32601


class ToolServer:
    """One client's connection. The client may be any code in the sandbox."""

    def __init__(self, args: list[str], env: Mapping[str, str], answers: BufferedIOBase) -> None:
        self._args, self._env, self._answers = args, env, answers
        self._tools, self._writing = tools(env), threading.Lock()
        self._room = threading.Semaphore(MAX_CALLS)

    def receive(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._fail(None, _PARSE_ERROR, "This is not JSON.")
            return
        match message:
            case {"method": str(method), "id": str() | int() as number}:
                params = message.get("params")
                self._answer(number, method, params if isinstance(params, dict) else {})
            case {"method": str()} | {"result": _} | {"error": _}:
                pass  # a notification or a response
            case _:
                self._fail(None, _BAD_REQUEST, "This is not a request.")

    def wait_for_calls(self) -> None:
        for _ in range(MAX_CALLS):
            self._room.acquire()

    def _answer(self, number: object, method: str, params: Schema) -> None:
        name, version = params.get("name"), params.get("protocolVersion")
        if method == "initialize":
            agreed = {"protocolVersion": version if version in VERSIONS else VERSIONS[-1]}
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tilldawn", "version": "1"}}
            self._send(number, result={**agreed, **about})
        elif method == "ping":
            self._send(number, result={})
        elif method == "tools/list":
            listed = [
                {"name": name, "description": description, "inputSchema": schema}
                for name, (description, schema) in self._tools.items()
            ]
            self._send(number, result={"tools": listed})
        elif method != "tools/call":
            self._fail(number, _UNKNOWN_METHOD, "Method not found")
        elif isinstance(name, str) and name in self._tools:
            self._room.acquire()
            threading.Thread(target=self._call, args=(number, name, params.get("arguments"))).start()
        else:
            self._send_text(number, f"Unknown tool. There are: {', '.join(self._tools)}.", is_error=True)

    def _call(self, number: object, tool: str, arguments: object) -> None:
        try:
            given = json.dumps(arguments).encode()
            done = subprocess.run(
                [*self._args, tool], input=given, env=self._env, cwd="/", capture_output=True
            )
            text = done.stdout or done.stderr.strip().rpartition(b"\n")[2] or b"The call was interrupted."
            self._send_text(number, text.decode(errors="replace"), is_error=done.returncode != 0)
        except (OSError, RecursionError) as error:
            self._send_text(number, str(error), is_error=True)
        finally:
            self._room.release()

    def _send_text(self, number: object, text: str, is_error: bool) -> None:
        self._send(number, result={"content": [{"type": "text", "text": text}], "isError": is_error})

    def _fail(self, number: object, code: int, message: str) -> None:
        self._send(number, error={"code": code, "message": message})

    def _send(self, number: object, **fields: object) -> None:
        with self._writing, suppress(OSError):  # the client has gone
            self._answers.write(json.dumps({"jsonrpc": "2.0", "id": number, **fields}).encode() + b"\n")
            self._answers.flush()


def serve(args: list[str], env: Mapping[str, str], requests: BufferedIOBase, answers: BufferedIOBase) -> None:
    """`args` starts this module. It hangs up on a message that is too long."""
    server = ToolServer(args, env, answers)
    while (line := requests.readline(MAX_MESSAGE)).endswith(b"\n"):
        if line.strip():
            server.receive(line)
    server.wait_for_calls()


def serve_standard_streams() -> None:
    with open(0, "rb") as requests, open(1, "wb") as answers:
        serve(subprocesses.command("tilldawn.mcp.run_server"), os.environ, requests, answers)


if __name__ == "__main__":
    if sys.argv[1:]:
        from tilldawn.mcp import run_call

        run_call.main(sys.argv[1])
    else:
        serve_standard_streams()
