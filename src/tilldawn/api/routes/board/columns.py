from typing import Annotated

from fastapi import APIRouter, Query

from tilldawn.api.common import Caller, Core, PathId
from tilldawn.board.cards.earlier_prompts import prompt_of
from tilldawn.board.page.card_context import CardContext, attachment, card_context
from tilldawn.board.page.columns import Board, BoardQuery, Choices, board, choices, load
from tilldawn.board.records import Card
from tilldawn.board.review import evidence
from tilldawn.board.review.evidence import Evidence
from tilldawn.core.fields import Id, Line, Model, Name


class CardText(Model):
    """A prompt or an attached file."""

    text: str


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/board", tags=["page"])

    @router.get("")
    async def get_board(principal: Caller, query: Annotated[BoardQuery, Query()]) -> Board:
        return await core.journal.read(
            lambda db: board(db, principal, query, core.clock.now(), core.settings)
        )

    @router.get("/choices")
    async def get_choices(principal: Caller) -> Choices:
        return await core.journal.read(lambda db: choices(db, principal, core.home.root, core.settings))

    @router.get("/load")
    async def get_load(principal: Caller) -> dict[str, list[int]]:
        """The cards with an open run, by runner."""
        return await core.journal.read(lambda db: load(db, principal))

    @router.get("/cards/{card_id}")
    async def get_card_context(principal: Caller, card_id: PathId) -> CardContext:
        return await core.journal.read(lambda db: card_context(db, principal, card_id, core.settings))

    @router.get("/cards/{card_id}/prompt")
    async def get_prompt(principal: Caller, card_id: PathId, run: Id) -> CardText:
        """The card's prompt as it was when that run started."""
        return CardText(
            text=await core.journal.read(lambda db: prompt_of(db, Card.find(db, principal, card_id), run))
        )

    @router.get("/cards/{card_id}/evidence")
    async def get_evidence(principal: Caller, card_id: PathId, commit: Name) -> Evidence | None:
        """For one of the card's commits, which need not be the one that it offers."""
        return await core.journal.read(
            lambda db: evidence.of(db, Card.find(db, principal, card_id), commit=commit)
        )

    @router.get("/cards/{card_id}/attachment")
    async def get_attachment(principal: Caller, card_id: PathId, name: Line) -> CardText:
        return CardText(text=await core.journal.read(lambda db: attachment(db, principal, card_id, name)))

    return router
