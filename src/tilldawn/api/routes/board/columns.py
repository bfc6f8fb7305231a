from typing import Annotated

from fastapi import APIRouter, Query

from tilldawn.api.common import Caller, Core
from tilldawn.board.cards.columns import Board, BoardQuery, Choices, board, choices, load


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/board", tags=["page"])

    @router.get("")
    async def get_board(principal: Caller, query: Annotated[BoardQuery, Query()]) -> Board:
        return await core.journal.read(
            lambda db: board(db, principal, query, core.clock.now(), core.settings)
        )

    @router.get("/choices")
    async def get_choices(principal: Caller) -> Choices:
        return await core.journal.read(lambda db: choices(db, principal))

    @router.get("/load")
    async def get_load(principal: Caller) -> dict[str, list[int]]:
        """The cards with an open run, by runner."""
        return await core.journal.read(lambda db: load(db, principal))

    return router
