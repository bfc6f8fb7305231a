from collections.abc import Awaitable, Callable

from fastapi import APIRouter

from tilldawn.api.common import Asker, Empty
from tilldawn.fields import Model
from tilldawn.scope import Scope


class Down(Model):
    stopped: list[int]
    """The cards whose runs were stopped."""


def routes(shut_down: Callable[[Scope], Awaitable[list[int]]]) -> APIRouter:
    router = APIRouter(tags=["status"])

    @router.post("/api/shutdown")
    async def shut_down_server(asker: Asker, body: Empty | None = None) -> Down:
        """Stops this machine's runs, with their work saved, and then the server."""
        asker.require_owner("stop the server")
        return Down(stopped=await shut_down(asker))

    return router
