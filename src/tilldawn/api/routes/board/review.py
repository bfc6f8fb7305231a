from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId, page
from tilldawn.api.routes.board.cards import change_card
from tilldawn.board.cards.views import CardView, card_views
from tilldawn.board.records import Card
from tilldawn.board.review import merges, pull_requests
from tilldawn.board.states import State
from tilldawn.core.fields import MAX_LIST, Id, Line, Model, Name
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.review import merges as table
from tilldawn.reports.agent_records import AgentRecords, agent_records
from tilldawn.review.candidate import CardDiff, Part, Take
from tilldawn.review.cleanup import Cleaned, Cleaner
from tilldawn.review.requests import CardConflicts, MergeRequest, ReviewDesk


class Acceptance(Model):
    """Accepts a card's flags."""

    flags: list[Line] | None = Field(default=None, max_length=100)
    """The fingerprints of those that you have read. If the card has another, nothing is accepted."""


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


class ReadyRequest(Model):
    """Which of the cards that are ready to merge."""

    project: Name | None = None


class ReadyReport(Model):
    """The cards that were queued, and why others of that group were not."""

    cards: list[CardView]
    left: dict[int, str]


def routes(core: Core, desk: ReviewDesk, cleaner: Cleaner) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["review"])
    journal = core.journal

    @router.get("/cards/{card_id}/diff")
    async def get_diff(
        principal: Caller,
        card_id: PathId,
        take: Take | None = None,
        file: Line | None = None,
        since_review: bool = False,
        resolution: bool = False,
    ) -> CardDiff:
        part: Part = "resolution" if resolution else "since_review" if since_review else "all"
        return await desk.diff(principal, card_id, take, file, part)

    @router.get("/cards/{card_id}/conflicts")
    async def get_conflicts(principal: Caller, card_id: PathId, with_cards: bool = False) -> CardConflicts:
        return await desk.conflicts(principal, card_id, with_cards)

    @router.post("/cards/{card_id}/merge")
    async def merge_card(principal: Caller, card_id: PathId, body: MergeRequest | None = None) -> CardView:
        request = body or MergeRequest()
        merge = await desk.prepare(principal, card_id, request)
        return await change_card(core, principal, lambda tx: merges.enqueue(tx, merge, request.accept))

    @router.post("/merges/ready")
    async def merge_ready(principal: Caller, body: ReadyRequest | None = None) -> ReadyReport:
        """Queues the cards whose `evidence.triage` is `ready`."""
        queued, left = await desk.merge_ready(principal, body.project if body else None)

        def read(db: Connection) -> list[CardView]:
            found = [Card.find(db, principal, each) for each in queued]
            return card_views(db, core.clock.now(), core.settings, found)

        return ReadyReport(cards=await journal.read(read), left=left)

    @router.post("/cards/{card_id}/try")
    async def try_card(principal: Caller, card_id: PathId, body: Empty | None = None) -> dict[str, Any]:
        """The job that `tilldawn try` carries out, on the server's machine."""
        return (await desk.job_to_try(principal, card_id, core.home.work)).model_dump(mode="json")

    @router.get("/agents/record")
    async def get_record(principal: Caller) -> AgentRecords:
        return await journal.read(lambda db: agent_records(db, principal))

    @router.post("/cards/{card_id}/accept")
    async def accept_flags(principal: Caller, card_id: PathId, body: Acceptance | None = None) -> CardView:
        """Lets a flagged card be pushed and merged."""
        seen = body.flags if body else None
        return await change_card(core, principal, lambda tx: pull_requests.accept_and_push(tx, card_id, seen))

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
            .where((cards.c.state == State.REVIEW) | table.c.sent_back_at.is_not(None))
            .where(table.c.id > after, principal.filter(cards.c.project))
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
