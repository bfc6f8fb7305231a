from fastapi import APIRouter, Response
from pydantic import ConfigDict

from tilldawn.api.common import Caller, Core
from tilldawn.core.errors import Unavailable
from tilldawn.core.fields import Model, Time


class LoopView(Model):
    """The heartbeat and crash count of one background loop."""

    last_beat: Time | None
    stale: bool
    crashes: int
    error: str | None
    """The error of its latest pass. Hidden from tokens limited to projects, since it may name any project."""


class Health(Model):
    """Whether every loop's heartbeat is fresh."""

    healthy: bool


class Status(Health):
    """The server's health and loops, and the sections that its parts add."""

    model_config = ConfigDict(extra="allow")

    loops: dict[str, LoopView]


def routes(core: Core) -> APIRouter:
    router = APIRouter(tags=["status"])

    @router.get("/healthz", responses={503: {"model": Health}}, openapi_extra={"security": []})
    async def get_health(response: Response) -> Health:
        health = Health(healthy=core.loops.healthy)
        response.status_code = 200 if health.healthy else 503
        return health

    @router.get("/api/status")
    async def get_status(principal: Caller) -> Status:
        loops = {
            name: LoopView(
                last_beat=loop.last_beat,
                stale=loop.stale,
                crashes=loop.crashes,
                error=loop.error if principal.sees(None) else None,
            )
            for name, loop in core.loops.all.items()
        }
        parts = {}
        for name, part in core.status.items():
            try:
                parts[name] = await part(principal)
            except Unavailable:
                parts[name] = None  # the loops must still be reported while the database is down
        return Status(healthy=core.loops.healthy, loops=loops, **parts)

    return router
