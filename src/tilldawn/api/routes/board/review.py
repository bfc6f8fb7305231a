from typing import Annotated

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId, page
from tilldawn.api.routes.board.cards import change_card
from tilldawn.board.cards.views import CardView
from tilldawn.board.review import merges, pull_requests
from tilldawn.board.states import State
from tilldawn.core.fields import MAX_LIST, Id, Line, Model
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.review import merges as table
from tilldawn.git.process import Git
from tilldawn.review.candidate import CardDiff, MergeRequest, Take, card_diff, prepare_merge
from tilldawn.review.cleanup import Cleaned, Cleaner


class QueuedMerge(Model):
    """An entry of the merge queue."""

    id: int
    card: int
    into: str
    commit: str
    taken: Take
    why: str | None


class CleanRequest(Model):
    """Which cards' folders to remove."""

    cards: Annotated[list[Id], Field(max_length=MAX_LIST)] | None = None
    """By default every done or cancelled card."""
    discard: bool = False
    """Also remove what cannot be saved."""


class CleanReport(Model):
    """What was done with each folder."""

    items: list[Cleaned]


def routes(core: Core, git: Git, cleaner: Cleaner) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["review"])
    journal = core.journal

    @router.get("/cards/{card_id}/diff")
    async def get_diff(
        principal: Caller, card_id: PathId, take: Take | None = None, file: Line | None = None
    ) -> CardDiff:
        return await card_diff(journal, git, principal, card_id, take, file)

    @router.post("/cards/{card_id}/merge")
    async def merge_card(principal: Caller, card_id: PathId, body: MergeRequest | None = None) -> CardView:
        request = body or MergeRequest()
        merge = await prepare_merge(journal, git, principal, card_id, request)
        return await change_card(core, principal, lambda tx: merges.enqueue(tx, merge, request.accept))

    @router.post("/cards/{card_id}/accept")
    async def accept_flags(principal: Caller, card_id: PathId, body: Empty | None = None) -> CardView:
        """Lets a flagged card be pushed and merged."""
        return await change_card(core, principal, lambda tx: pull_requests.accept_and_push(tx, card_id))

    @router.delete("/cards/{card_id}/merge")
    async def withdraw_merge(principal: Caller, card_id: PathId) -> CardView:
        return await change_card(core, principal, lambda tx: merges.withdraw(tx, card_id))

    @router.get("/merges")
    async def list_merges(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[QueuedMerge]:
        query = (
            select(*table.c["id", "card", "commit", "taken"], table.c.target.label("into"), cards.c.why)
            .join(cards, cards.c.id == table.c.card)
            .where(cards.c.state == State.REVIEW, table.c.id > after, principal.filter(cards.c.project))
            .order_by(table.c.id)
        )

        def read(db: Connection) -> list[QueuedMerge]:
            return [QueuedMerge(**row) for row in db.execute(query.limit(limit + 1)).mappings()]

        return page(await journal.read(read), limit)

    @router.post("/clean")
    async def clean_folders(principal: Caller, body: CleanRequest | None = None) -> CleanReport:
        asked = body or CleanRequest()
        return CleanReport(
            items=await cleaner.clean(principal, asked.cards, "discard" if asked.discard else "keep")
        )

    return router
