"""The user's end of `tilldawn forward`: a port on loopback, each connection to which gets a WebSocket."""

import asyncio
from collections.abc import Callable
from contextlib import closing

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from tilldawn.cli.output import warn
from tilldawn.client import Client, NoServer
from tilldawn.core.errors import Conflict

CHUNK = 64 << 10


async def serve(route: str, port: int, announce: Callable[[int], None]) -> None:
    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                url, token = await asyncio.to_thread(Client().websocket, route)
                headers = {"Authorization": f"Bearer {token}"}
                async with connect(url, additional_headers=headers, proxy=None, ping_interval=None) as socket:
                    await _pump(socket, reader, writer)
            except* (ConnectionResetError, BrokenPipeError):
                pass  # browsers drop connections all the time
            except* (NoServer, Conflict, WebSocketException, OSError) as broken:
                writer.transport.abort()
                warn(broken.exceptions[0])

    try:
        listener = await asyncio.start_server(handle, "127.0.0.1", port)
    except OSError as error:
        message = f"Cannot listen on port {port} here ({error.strerror}). Choose another with --local."
        raise Conflict("cannot_listen", message) from None
    with closing(listener):
        announce(listener.sockets[0].getsockname()[1])
        await asyncio.Event().wait()


async def _pump(socket: ClientConnection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def outward() -> None:
        while chunk := await reader.read(CHUNK):
            await socket.send(chunk)
        await socket.send(b"")

    async with asyncio.TaskGroup() as directions:
        directions.create_task(outward())
        while message := await socket.recv():
            if isinstance(message, str):
                raise Conflict("tunnel_broken", message)
            writer.write(message)
            await writer.drain()
        writer.write_eof()
