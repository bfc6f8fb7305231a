"""The routes that fill the board: importing a backlog, and plans."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection, func, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId, page
from tilldawn.api.middleware import RUN_ROUTES
from tilldawn.api.page_size import fitting, size_of
from tilldawn.api.routes.board.tools import Reply
from tilldawn.backlog.importing import ImportRequest, ImportResult, import_backlog
from tilldawn.board.cards import plans
from tilldawn.board.cards.plans import ProposedCard
from tilldawn.board.cards.views import CardView, card_views
from tilldawn.board.records import Card
from tilldawn.core.fields import Model
from tilldawn.db.tables.board import cards
from tilldawn.options.models import NewCard


class PlanView(Model):
    """A plan, as the API returns it."""

    id: int
    planner: CardView
    """Its prompt is the goal. It is `asking` once the plan can be started, and `done` after that."""
    cards: list[CardView]
    warnings: list[str] = []
    """Only in the answer to adding it."""


class PlanProposal(Model):
    """All cards of a plan, each after those that it waits for."""

    cards: Annotated[list[ProposedCard], Field(min_length=1, max_length=plans.MAX_CARDS)]


def routes(core: Core) -> APIRouter:
    router, journal = APIRouter(tags=["backlog"]), core.journal

    def views(db: Connection, planners: Sequence[Card]) -> list[PlanView]:
        members = card_views(
            db, core.clock.now(), core.settings, plans.cards_of(db, [each.id for each in planners])
        )
        return [
            PlanView(id=each.id, planner=each, cards=[card for card in members if card.plan == each.id])
            for each in card_views(db, core.clock.now(), core.settings, planners)
        ]

    @router.post("/api/import")
    async def import_cards(principal: Caller, body: ImportRequest) -> ImportResult:
        """Adds a card for each open item that has none yet: all of them, or none."""
        return await import_backlog(journal, core.validator, principal, body)

    @router.post("/api/plans")
    async def add_plan(principal: Caller, body: NewCard) -> PlanView:
        """`prompt` is the goal. The options apply to the planner and to the cards that it proposes."""
        [validated] = await core.validator.prepare(principal, [body])
        [view] = await journal.write(lambda tx: views(tx.db, [plans.add(tx, validated)]), principal)
        return view.model_copy(update={"warnings": validated.warnings})

    @router.get("/api/plans")
    async def list_plans(principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0) -> Page[PlanView]:
        query = select(cards).where(
            cards.c.plan > after, cards.c.plan == cards.c.id, principal.filter(cards.c.project)
        )
        query, members = query.order_by(cards.c.plan), cards.alias("members")

        def read(db: Connection) -> Page[PlanView]:
            size = func.sum(size_of(db, members.c.prompt, members.c.stored_options))
            of_plan = select(size).where(members.c.plan == cards.c.id).scalar_subquery()
            count = fitting(db, query.with_only_columns(of_plan), limit)
            return page(views(db, Card.fetch(db, query.limit(count + 1))), count)

        return await journal.read(read)

    @router.get("/api/plans/{plan_id}")
    async def get_plan(principal: Caller, plan_id: PathId) -> PlanView:
        return await journal.read(lambda db: views(db, [plans.find(db, principal, plan_id)])[0])

    @router.post("/api/plans/{plan_id}/start")
    async def start_plan(principal: Caller, plan_id: PathId, body: Empty | None = None) -> PlanView:
        return await journal.write(lambda tx: views(tx.db, [plans.start(tx, plan_id)])[0], principal)

    @router.post(f"{RUN_ROUTES}propose_plan", tags=["tools"])
    async def propose_plan(principal: Caller, body: PlanProposal) -> Reply:
        return Reply(text=await journal.write(lambda tx: plans.propose(tx, body.cards), principal))

    return router
