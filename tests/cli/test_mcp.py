"""`tilldawn mcp`, as a person's own assistant uses it."""

import json

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.server import TILLDAWN

pytestmark = pytest.mark.anyio


async def test_an_assistant_adds_a_card_and_reads_what_came_of_it(new_server):
    server = new_server('[agents.echo]\nkind = "command"\nprogram = "cat"').start()
    program = StdioServerParameters(command=str(TILLDAWN), args=["mcp"], env=server.env)
    async with stdio_client(program) as pipes, ClientSession(*pipes) as session:

        async def call(tool, **arguments):
            return (await session.call_tool(tool, arguments)).content[0].text

        assert (await session.initialize()).server_info.version
        added = await call("add_card", prompt="Grüße", agent="echo")
        assert '"title": "Grüße"' in added
        card = server.settled(json.loads(added)["id"])["id"]
        (run,) = json.loads(await call("show_card", card=card))["runs"]
        assert "output: Grüße" in await call("read_log", run=run["id"])
        assert [each["id"] for each in json.loads(await call("list_cards", state="done"))] == [card]
        assert "There is no card 99" in await call("say", card=99, text="Go on")
