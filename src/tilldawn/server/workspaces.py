"""Wires the workspaces."""

from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    pass
