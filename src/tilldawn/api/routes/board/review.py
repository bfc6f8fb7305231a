from typing import Annotated

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Limit, Page, PathId, page
from tilldawn.api.routes.board.cards import change_card
from tilldawn.board.cards.views import CardView
from tilldawn.board.records import Card
from tilldawn.board.review import merges
from tilldawn.board.states import State
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import MAX_LIST, Id, Line, Model, Name, Shape
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.review import merges as table
from tilldawn.git.process import Git, GitError
from tilldawn.review.candidate import Candidate, CardDiff, Take
from tilldawn.review.cleanup import Cleaned, Cleaner


class MergeRequest(Model):
    take: Take | None = None
    """By default the best commit of a scored card, and otherwise the latest."""
    into: Name | None = None
    """A local branch, in place of the card's base."""
    commit: Annotated[str, Shape(r"^[0-9a-f]{7,64}$", "give 7 or more digits of its hash")] | None = None
    """The commit that was reviewed. The merge is refused if the card offers another by now."""


class QueuedMerge(Model):
    id: int
    card: int
    into: str
    commit: str
    taken: Take
    why: str | None


class CleanRequest(Model):
    cards: Annotated[list[Id], Field(max_length=MAX_LIST)] | None = None
    """By default every done or cancelled card."""
    discard: bool = False
    """Also remove what cannot be saved."""


class CleanReport(Model):
    items: list[Cleaned]


def routes(core: Core, git: Git, cleaner: Cleaner) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["review"])
    journal = core.journal

    @router.get("/cards/{card_id}/diff")
    async def get_diff(
        principal: Caller, card_id: PathId, take: Take | None = None, file: Line | None = None
    ) -> CardDiff:
        try:
            return await (await Candidate.of(journal, git, principal, card_id, take)).diff(file)
        except GitError as error:
            raise Conflict("git_failed", f"The changes of card {card_id} cannot be read: {error}") from None

    @router.post("/cards/{card_id}/merge")
    async def merge_card(principal: Caller, card_id: PathId, body: MergeRequest | None = None) -> CardView:
        asked, card = body or MergeRequest(), await journal.read(lambda db: Card.find(db, principal, card_id))
        merges.require_mergeable(principal, card)  # also here, to spare git the work
        try:
            merge = await (await Candidate.of(journal, git, principal, card_id, asked.take)).as_merge(
                asked.into
            )
        except GitError as error:
            raise Conflict("git_failed", f"Card {card_id} cannot be merged: {error}") from None
        if not merge.commit.startswith(asked.commit or ""):
            raise Conflict("changed_meanwhile", f"Card {card_id} now offers {merge.commit}. Review it again.")
        return await change_card(core, principal, lambda tx: merges.enqueue(tx, merge))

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
