"""The command that serves tools to an agent."""

import typer

app = typer.Typer()


@app.command(rich_help_panel="The night")
def mcp() -> None:
    """Serve the board as MCP tools on standard input and output, for your own assistant."""
    from tilldawn.mcp.server import serve

    serve()
