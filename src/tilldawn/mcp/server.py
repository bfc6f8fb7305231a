"""Serves a run's tools to a run's agent, and the board's tools to anyone else."""

import functools
import inspect
import os
from collections.abc import Callable
from importlib.metadata import version

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from tilldawn.client import Client, NoServer
from tilldawn.core.errors import UserError
from tilldawn.mcp import for_owner, for_run

Tool = Callable[..., str]


def serve() -> None:
    is_run = "TILLDAWN_RUN" in os.environ
    server = MCPServer("tilldawn", version=version("tilldawn"), log_level="WARNING")
    for tool in (for_run if is_run else for_owner).tools(Client()):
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
