"""A card's ports on its remote runner, and tunnels to them."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Path, WebSocket, WebSocketDisconnect

from tilldawn.api.common import Caller, Core, PathId
from tilldawn.board.records import REMOTE, Card, KnownRunner
from tilldawn.core.errors import Conflict, UserError
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.fleet.fleet import Fleet

if TYPE_CHECKING:
    from tilldawn.fleet.remote_workspaces import RemoteWorkspaces
    from tilldawn.relay.channel.stream import Stream


class Ports(Model):
    runner: str
    ports: list[int]


def routes(core: Core, fleet: Fleet) -> APIRouter:
    router = APIRouter(prefix="/api/cards", tags=["runners"])

    async def locate(principal: Principal, card_id: int) -> tuple[Card, "RemoteWorkspaces"]:
        principal.require_owner("reach a runner's ports")
        card = await core.journal.read(lambda db: Card.find(db, principal, card_id))
        runner = await core.journal.read(lambda db: KnownRunner.get(db, card.runner or ""))
        if runner is None or card.worktree is None:
            raise Conflict("no_folder", f"Card {card.id} has no folder on any runner. Has it started?")
        if runner.kind != REMOTE or fleet.remote_workspaces is None:
            said = (
                f"Card {card.id} is on {runner.name}, a server's own machine. Open its port there directly."
            )
            raise Conflict("not_remote", said)
        return card, fleet.remote_workspaces

    @router.get("/{card_id}/ports")
    async def list_ports(principal: Caller, card_id: PathId) -> Ports:
        """Those on which a process in the card's folder listens."""
        card, remote_workspaces = await locate(principal, card_id)
        return Ports(runner=str(card.runner), ports=await remote_workspaces.ports(card))

    @router.websocket("/{card_id}/ports/{port}")
    async def tunnel(socket: WebSocket, card_id: PathId, port: Annotated[int, Path(ge=1, le=65535)]) -> None:
        """Binary messages carry the bytes, and an empty one ends a direction. A text says why it broke."""
        await socket.accept()
        try:
            try:
                token = socket.headers.get("authorization", "").removeprefix("Bearer ")
                card, remote_workspaces = await locate(await core.access.scope_of(token), card_id)
                with await remote_workspaces.open_port(card, port) as stream:
                    await _join(socket, stream)
            except* UserError as refused:
                await socket.send_text(str(refused.exceptions[0]))
            await socket.close()
        except* WebSocketDisconnect:
            pass

    return router


async def _join(socket: WebSocket, stream: "Stream") -> None:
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
