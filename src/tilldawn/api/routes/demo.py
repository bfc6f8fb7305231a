from fastapi import APIRouter

from tilldawn.api.common import Asker, Core, Empty
from tilldawn.oversight import demo
from tilldawn.runner.machine import Machine


def routes(core: Core, machine: Machine) -> APIRouter:
    router = APIRouter(prefix="/api/demo", tags=["oversight"])

    @router.post("")
    async def start_demo(asker: Asker, body: Empty | None = None) -> demo.Demo:
        """Adds four cards of plain commands in a scratch repository, and starts a short shift."""
        return await demo.start(machine, core.journal, core.intake, asker)

    return router
