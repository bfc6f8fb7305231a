from typing import Annotated

from fastapi import APIRouter, Query

from tilldawn.api.common import Asker, Core
from tilldawn.board.columns import Board, BoardQuery, Choices, board, choices, load


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/board", tags=["page"])

    @router.get("")
    async def get_board(asker: Asker, asked: Annotated[BoardQuery, Query()]) -> Board:
        return await core.journal.read(lambda db: board(db, asker, asked, core.clock.now(), core.settings))

    @router.get("/choices")
    async def get_choices(asker: Asker) -> Choices:
        return await core.journal.read(lambda db: choices(db, asker))

    @router.get("/load")
    async def get_load(asker: Asker) -> dict[str, list[int]]:
        """The cards with an open run, by runner."""
        return await core.journal.read(lambda db: load(db, asker))

    return router
