from fastapi import APIRouter

from tilldawn import demo
from tilldawn.api.common import Caller, Core, Empty
from tilldawn.runner.machine import Machine


def routes(core: Core, machine: Machine) -> APIRouter:
    router = APIRouter(prefix="/api/demo", tags=["oversight"])

    @router.post("")
    async def start_demo(principal: Caller, body: Empty | None = None) -> demo.Demo:
        """Adds four cards of plain commands in a scratch repository, and starts a short shift."""
        return await demo.start(machine, core.journal, core.validator, principal)

    return router
