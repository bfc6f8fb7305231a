"""The MCP server of a run's agent, with the official client and with bad input."""

import io
import json
import subprocess
import sys

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support import eventually
from tests.support.server import TILLDAWN
from tilldawn.mcp import for_run, run_server

pytestmark = pytest.mark.anyio


async def test_the_official_client_lists_and_calls_the_tools(new_server, tmp_path):
    saved = tmp_path / "env"
    script = f"env -0 > {saved}.new; mv {saved}.new {saved}; sleep 900"
    config = f'[agents.waits]\nkind = "claude"\nprogram = "{tmp_path}/claude"\nsandbox = false'
    (tmp_path / "claude").write_text(f'#!/bin/sh\n[ "$1" = --version ] && exit\n{script}\n')
    (tmp_path / "claude").chmod(0o700)
    server = new_server(config).start()
    card = server.add(agent="waits")
    eventually(saved.exists)
    env = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)
    program = StdioServerParameters(command=TILLDAWN, args=["mcp"], env=env)

    async with stdio_client(program) as pipes, ClientSession(*pipes) as session:

        async def call(tool, **arguments):
            result = await session.call_tool(tool, arguments)
            return result.is_error, result.content[0].text

        await session.initialize()
        assert [tool.name for tool in (await session.list_tools()).tools] == [*for_run.tools({})]
        assert await call("note", text="Grüße", mood="fine") == (False, "Noted.")
        assert await call("finish", no_change=True) == (True, "Missing: summary.")
        assert await call("score") == (True, "This card has no score command.")
        assert (await call("verdict", approve=True, summary="Mine"))[0]
        is_error, text = await call("finish", summary="Done", no_change="true", commit_message=None)
        assert (is_error, text[:9]) == (False, "Recorded.")
    assert "Grüße" in json.dumps([*server.api.each("/api/events", card=card)], ensure_ascii=False)


def test_every_argument_is_a_field_of_its_route(shared_server):
    api = shared_server.api.get("/openapi.json")

    def resolved(schema):
        schema = schema.get("anyOf", [schema])[0]
        return api["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def compare(ours, theirs, renamed=None):
        theirs = resolved(theirs)
        assert ours["type"] == theirs["type"]
        if "items" in ours:
            compare(ours["items"], theirs["items"])
        for name, inner in ours.get("properties", {}).items():
            field = "text" if name == renamed else name
            compare(inner, theirs["properties"][field])
            assert (name in ours["required"]) == (field in theirs.get("required", ()))

    for name, (_, schema) in (for_run.tools({}) | for_run.tools({"TILLDAWN_REVIEWER": "1"})).items():
        body = api["paths"][f"/api/run/{name}"]["post"]["requestBody"]["content"]["application/json"]
        compare(schema, body["schema"], {"finish": "summary", "ask": "question"}.get(name))


def test_bad_messages_get_errors_and_start_nothing(tmp_path):
    lines = [
        b"\xff not json",
        b"[" * 100_000,
        b"[1]",
        b'{"method": "notifications/initialized"}',
        b'{"id": 1, "method": "resources/list", "params": 7}',
        b'{"id": 2, "method": "tools/call", "params": {"name": ["../cards"]}}',
        b'{"id": 3, "method": "initialize", "params": {"protocolVersion": {}}}',
        b" " * run_server.MAX_MESSAGE,
        b'{"id": 4, "method": "ping"}',
    ]
    answers = io.BytesIO()
    run_server.serve(["touch", str(tmp_path / "ran")], {}, io.BytesIO(b"\n".join(lines) + b"\n"), answers)

    *errors, unknown, started = map(json.loads, answers.getvalue().splitlines())
    assert [each["error"]["code"] for each in errors] == [-32700, -32700, -32600, -32601]
    assert unknown["result"]["isError"]
    assert started["result"]["protocolVersion"] == run_server.VERSIONS[-1]
    assert not (tmp_path / "ran").exists()


def test_what_lives_beside_every_agent_loads_no_large_library():
    modules = "tilldawn.mcp.run_server, tilldawn.sandbox.services, tilldawn.sandbox.proxy"
    argv = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    loaded = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()
    assert {"mcp", "pydantic", "ssl", "asyncio", "http.client"}.isdisjoint(loaded)
