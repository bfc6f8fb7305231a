"""Serves the board's tools to a person's own assistant."""

import functools
import inspect
from collections.abc import Callable
from importlib.metadata import version

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from tilldawn.client import Client, NoServer
from tilldawn.core.errors import UserError
from tilldawn.mcp import for_owner

Tool = Callable[..., str]


def serve() -> None:
    server = MCPServer("tilldawn", version=version("tilldawn"), log_level="WARNING")
    for tool in for_owner.tools(Client()):
        server.add_tool(_with_tool_errors(tool), description=inspect.getdoc(tool), structured_output=False)
    server.run()


def _with_tool_errors(tool: Tool) -> Tool:
    """Passes the message of a user error on to the model."""

    @functools.wraps(tool)
    def call(**arguments: object) -> str:
        try:
            return tool(**arguments)
        except (UserError, NoServer) as error:
            raise ToolError(str(error)) from None

    return call
