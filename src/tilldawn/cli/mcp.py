"""The command that serves tools to an agent."""

import os

import typer

app = typer.Typer()


@app.command(rich_help_panel="The night")
def mcp() -> None:
    """Serve the board as MCP tools on standard input and output, for your own assistant."""
    if "TILLDAWN_RUN" in os.environ:
        from tilldawn.mcp.run_server import serve_standard_streams

        serve_standard_streams()
    else:
        from tilldawn.mcp.server import serve

        serve()
