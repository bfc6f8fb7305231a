import asyncio
from collections.abc import Callable

from fastapi import APIRouter

from tilldawn.api.common import Asker, Core
from tilldawn.oversight.audit import Audit, audit


def routes(core: Core, on_whole_audit: Callable[[Audit], None]) -> APIRouter:
    router = APIRouter(prefix="/api/audit", tags=["oversight"])
    # One at a time, so that audits of a long journal cannot take up every reader.
    turn = asyncio.Lock()

    @router.get("")
    async def get_audit(asker: Asker) -> Audit:
        async with turn:
            found = await core.journal.read(lambda db: audit(db, asker))
        if asker.sees(None):
            on_whole_audit(found)
        return found

    return router
