"""A card's ports on its remote runner, and tunnels to them."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, WebSocket, WebSocketDisconnect

from tilldawn.api.common import Caller, Core, PathId
from tilldawn.core.errors import UserError
from tilldawn.fleet.fleet import Fleet
from tilldawn.fleet.remote_workspaces import Ports
from tilldawn.relay.channel.stream import Stream


def routes(core: Core, fleet: Fleet) -> APIRouter:
    router = APIRouter(prefix="/api/cards", tags=["runners"])

    @router.get("/{card_id}/ports")
    async def list_ports(principal: Caller, card_id: PathId) -> Ports:
        """The ports on which a process in the card's folder listens."""
        return await fleet.workspaces.ports(principal, card_id)

    @router.websocket("/{card_id}/ports/{port}")
    async def tunnel(socket: WebSocket, card_id: PathId, port: Annotated[int, Path(ge=1, le=65535)]) -> None:
        """Binary messages carry the bytes, and an empty one ends a direction. A text is an error."""
        await socket.accept()
        try:
            try:
                token = socket.headers.get("authorization", "").removeprefix("Bearer ")
                principal = await core.access.authenticate(token)
                with await fleet.workspaces.open_port(principal, card_id, port) as stream:
                    await _pump(socket, stream)
            except* UserError as refused:
                await socket.send_text(str(refused.exceptions[0]))
            await socket.close()
        except* WebSocketDisconnect:
            pass

    return router


async def _pump(socket: WebSocket, stream: Stream) -> None:
    async def outward() -> None:
        async for chunk in stream:
            await socket.send_bytes(chunk)
        await socket.send_bytes(b"")

    async with asyncio.TaskGroup() as directions:
        directions.create_task(outward())
        # Until the other side closes, which it does once both directions have ended.
        while (message := await socket.receive())["type"] == "websocket.receive":
            await stream.write(data) if (data := message.get("bytes")) else stream.end()
        raise WebSocketDisconnect
