from collections.abc import Awaitable, Callable

from fastapi import APIRouter

from tilldawn.api.common import Caller, Empty
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal


class ShutdownResult(Model):
    """What a shutdown interrupted."""

    stopped: list[int]
    """The cards whose runs were stopped."""


def routes(shut_down: Callable[[Principal], Awaitable[list[int]]]) -> APIRouter:
    router = APIRouter(tags=["status"])

    @router.post("/api/shutdown")
    async def shut_down_server(principal: Caller, body: Empty | None = None) -> ShutdownResult:
        """Stops this machine's runs, with their work saved, and then the server."""
        return ShutdownResult(stopped=await shut_down(principal))

    return router
