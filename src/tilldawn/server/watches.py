"""Wires the watches."""

from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    pass
