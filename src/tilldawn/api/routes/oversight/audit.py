import asyncio
from collections.abc import Callable

from fastapi import APIRouter

from tilldawn.api.common import Caller, Core
from tilldawn.monitoring.audit import Audit, audit


def routes(core: Core, on_whole_audit: Callable[[Audit], None]) -> APIRouter:
    router = APIRouter(prefix="/api/audit", tags=["oversight"])
    # One at a time, so that audits of a long journal cannot use up the database's read connections.
    lock = asyncio.Lock()

    @router.get("")
    async def get_audit(principal: Caller) -> Audit:
        async with lock:
            found = await core.journal.read(lambda db: audit(db, principal))
        if principal.sees(None):
            on_whole_audit(found)
        return found

    return router
