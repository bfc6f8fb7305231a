import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from sqlalchemy import Connection, func, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Asker, Core, Empty, Limit, OneOrList, Page, PathId, page
from tilldawn.board import breaker, cards, commands
from tilldawn.board.intake import require_grants
from tilldawn.board.records import Card
from tilldawn.board.states import State
from tilldawn.board.views import CardView, card_views, full_views
from tilldawn.db.tables.board import cards as table
from tilldawn.dispatch.dispatcher import Dispatcher
from tilldawn.errors import Unavailable
from tilldawn.fields import LARGEST_LIST, Id, Model, Name
from tilldawn.journal import Tx
from tilldawn.options import CardEdit, NewCard, Prompt
from tilldawn.scope import Scope

STOP_PATIENCE = 8.0
WRITE_TIMEOUT = 10.0
"""After this a run is stopped without the database."""
_BRIEF = select(*(func.substr(c, 1, 200).label(c.name) if c is table.c.prompt else c for c in table.c))


class Reset(Model):
    force: bool = False


class Resume(Model):
    over_budget: bool = False
    """Also free it from the budget of the latest shift."""


class Unrecorded(Model):
    """The card's run was told to stop, but the database cannot be written."""

    id: int
    state: Literal["stopping"] = "stopping"
    why: str = (
        "the database cannot be written, so this is recorded once it can. "
        "If the server ends before that, give the command again"
    )


class Say(Model):
    text: Prompt


async def show_card(core: Core, asker: Scope, card_id: int) -> CardView:
    def read(db: Connection) -> CardView:
        return full_views(db, core.clock.now(), core.settings, [Card.find(db, asker, card_id)])[0]

    return await core.journal.read(read)


async def change_card(core: Core, asker: Scope, job: Callable[[Tx], Card]) -> CardView:
    return await core.journal.write(lambda tx: full_views(tx.db, tx.now, core.settings, [job(tx)])[0], asker)


def routes(core: Core, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter(prefix="/api/cards", tags=["cards"])
    journal, settings = core.journal, core.settings

    async def stop(asker: Scope, card_id: int, command: Callable[[Tx, int], Card]) -> CardView | Response:
        """Answers once the card's processes are dead, unless its runner is slow to say so."""
        try:
            changing = change_card(core, asker, lambda tx: command(tx, card_id))
            view = await asyncio.wait_for(changing, WRITE_TIMEOUT)
        except (Unavailable, TimeoutError):
            if not dispatcher.stop_unrecorded(card_id, lambda tx: command(tx, card_id), asker):
                raise Unavailable(
                    "database_unavailable", "The database failed; see the server's log."
                ) from None
            return JSONResponse(Unrecorded(id=card_id).model_dump(), 202)
        if view.open_run is None:
            return view
        await journal.until(lambda db: Card.find(db, asker, card_id).run != view.open_run, STOP_PATIENCE)
        return await show_card(core, asker, card_id)

    stops: dict[str, Any] = {"response_model": CardView, "responses": {202: {"model": Unrecorded}}}

    @router.post("")
    async def add_cards(asker: Asker, body: OneOrList[NewCard]) -> CardView | list[CardView]:
        prepared = await core.intake.prepare(asker, body if isinstance(body, list) else [body])

        def add(tx: Tx) -> list[CardView]:
            return full_views(tx.db, tx.now, settings, [cards.add(tx, each) for each in prepared])

        added = await journal.write(add, asker)
        if error := core.reloader.error:
            warning = (
                error if asker.is_owner else "The server's settings are invalid; older ones are in force."
            )
            added = [card.model_copy(update={"warnings": [warning]}) for card in added]
        return added if isinstance(body, list) else added[0]

    @router.get("")
    async def list_cards(
        asker: Asker,
        state: Annotated[list[State] | None, Query(max_length=len(State))] = None,
        ids: Annotated[list[Id] | None, Query(alias="id", max_length=LARGEST_LIST)] = None,
        project: Name | None = None,
        brief: Annotated[bool, Query(description="Only the beginning of each prompt.")] = False,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[CardView]:
        query = (_BRIEF if brief else select(table)).where(table.c.id > after, asker.filter(table.c.project))
        for column, wanted in (
            (table.c.state, state),
            (table.c.id, ids),
            (table.c.project, project and [project]),
        ):
            query = query.where(column.in_(wanted)) if wanted else query

        def read(db: Connection) -> list[CardView]:
            found = Card.fetch(db, query.order_by(table.c.id).limit(limit + 1))
            return card_views(db, core.clock.now(), settings, found)

        return page(await journal.read(read), limit)

    @router.get("/{card_id}")
    async def get_card(asker: Asker, card_id: PathId) -> CardView:
        return await show_card(core, asker, card_id)

    @router.patch("/{card_id}")
    async def edit_card(asker: Asker, card_id: PathId, body: CardEdit) -> CardView:
        await core.intake.reload()
        seen = await journal.read(lambda db: Card.find(db, asker, card_id))
        core.intake.require_rights_over(asker, seen)
        require_grants(asker, body)
        recipe = await core.intake.complete(asker, cards.edited_recipe(seen, body))
        confined = core.intake.is_confined(asker, recipe)
        return await change_card(core, asker, lambda tx: cards.edit(tx, seen, body, recipe, confined))

    @router.post("/{card_id}/pause", **stops)
    async def pause_card(asker: Asker, card_id: PathId, body: Empty | None = None) -> CardView | Response:
        return await stop(asker, card_id, commands.pause)

    @router.post("/{card_id}/cancel", **stops)
    async def cancel_card(asker: Asker, card_id: PathId, body: Empty | None = None) -> CardView | Response:
        return await stop(asker, card_id, commands.cancel)

    @router.post("/{card_id}/done", **stops)
    async def close_card(asker: Asker, card_id: PathId, body: Empty | None = None) -> CardView | Response:
        return await stop(asker, card_id, commands.done)

    @router.post("/{card_id}/resume")
    async def resume_card(asker: Asker, card_id: PathId, body: Resume | None = None) -> CardView:
        resume = commands.resume_over_budget if body and body.over_budget else commands.resume
        return await change_card(core, asker, lambda tx: resume(tx, card_id))

    @router.post("/{card_id}/reset")
    async def reset_card(asker: Asker, card_id: PathId, body: Reset | None = None) -> CardView:
        force = body is not None and body.force
        return await change_card(core, asker, lambda tx: breaker.reset(tx, card_id, force=force))

    @router.post("/{card_id}/say")
    async def say_to_card(asker: Asker, card_id: PathId, body: Say) -> CardView:
        def say(tx: Tx) -> Card:
            core.intake.require_rights_over(asker, Card.find(tx.db, asker, card_id))
            return commands.say(tx, card_id, body.text)

        return await change_card(core, asker, say)

    return router
