import asyncio
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from sqlalchemy import Connection, func, select

from tilldawn.api.common import (
    DEFAULT_LIMIT,
    After,
    Caller,
    Core,
    Empty,
    Limit,
    OneOrList,
    Page,
    PathId,
    page,
)
from tilldawn.api.page_size import fitting, size_of
from tilldawn.board.breaker import breaker
from tilldawn.board.cards import commands, editing, takeover
from tilldawn.board.cards.views import CardView, card_views, full_views
from tilldawn.board.records import Card
from tilldawn.board.scheduling import steering
from tilldawn.board.scheduling.dispatcher import Dispatcher
from tilldawn.board.scheduling.placement import PLACEMENT_QUERIES
from tilldawn.board.states import State
from tilldawn.core.errors import Unavailable
from tilldawn.core.fields import MAX_LIST, Id, Line, Model, Name
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import brief_cards, scores
from tilldawn.db.tables.board import cards as table
from tilldawn.db.transaction import read_ahead
from tilldawn.journal import Tx
from tilldawn.options.models import CardEdit, NewCard, Prompt

STOP_TIMEOUT = 8.0
WRITE_TIMEOUT = 10.0
"""If a write takes longer, the run is stopped first and the change is recorded later."""
_SCORES = select(func.count()).where(scores.c.card == table.c.id).scalar_subquery()
_SCORE_BYTES = 200


class ResetRequest(Model):
    """Options for resetting a tripped card."""

    force: bool = False


class ResumeRequest(Model):
    """Options for resuming a paused card or a draft."""

    over_budget: bool = False
    """Also free it from the budget of the latest shift."""


class UnrecordedStop(Model):
    """The card's run was told to stop, but the database cannot be written."""

    id: int
    state: Literal["stopping"] = "stopping"
    why: str = (
        "the database cannot be written, so this is recorded once it can. "
        "If the server ends before that, repeat the command"
    )


class SayRequest(Model):
    """A follow-up for a card's agent."""

    text: Prompt
    now: bool = False
    """Interrupt a working agent for it. The agent goes on in the same session."""


class SayAnswer(CardView):
    """The card after a follow-up."""

    delivery: str
    """When the agent will hear it, as a sentence."""


class AttachRequest(Model):
    """Where the person is who takes over a card."""

    work_folder: Line
    """The folder that holds the cards' folders on that person's machine."""


class DetachRequest(Model):
    """How taking over a card has ended."""

    was_opened: bool = True
    """False if its session could not be opened. The card then goes back to where it was."""


class AttachAnswer(Model):
    """What the command line needs to open a card's session."""

    job: dict[str, Any] | None
    """Null while the card's last run is still stopping."""


async def show_card(core: Core, principal: Principal, card_id: int) -> CardView:
    def read(db: Connection) -> CardView:
        return full_views(db, core.clock.now(), core.settings, [Card.find(db, principal, card_id)])[0]

    return await core.journal.read(read)


async def change_card(core: Core, principal: Principal, change: Callable[[Tx], Card]) -> CardView:
    return await core.journal.write(
        lambda tx: full_views(tx.db, tx.now, core.settings, [change(tx)])[0], principal
    )


def routes(core: Core, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter(prefix="/api/cards", tags=["cards"])
    journal, settings = core.journal, core.settings

    async def stop(
        principal: Principal, card_id: int, command: Callable[[Tx, int], Card]
    ) -> CardView | Response:
        """Responds once the card's processes have ended, or after STOP_TIMEOUT."""
        try:
            changing = change_card(core, principal, lambda tx: command(tx, card_id))
            view = await asyncio.wait_for(changing, WRITE_TIMEOUT)
        except (Unavailable, TimeoutError):
            if not dispatcher.stop_unrecorded(card_id, lambda tx: command(tx, card_id), principal):
                raise Unavailable(
                    "database_unavailable", "The database failed; see the server's log."
                ) from None
            return JSONResponse(UnrecordedStop(id=card_id).model_dump(), 202)
        if view.open_run is None:
            return view
        await journal.until(lambda db: Card.find(db, principal, card_id).run != view.open_run, STOP_TIMEOUT)
        return await show_card(core, principal, card_id)

    stops: dict[str, Any] = {"response_model": CardView, "responses": {202: {"model": UnrecordedStop}}}

    @router.post("")
    async def add_cards(principal: Caller, body: OneOrList[NewCard]) -> CardView | list[CardView]:
        prepared = await core.validator.prepare(principal, body if isinstance(body, list) else [body])

        def add(tx: Tx) -> list[CardView]:
            read_ahead(tx.db, *PLACEMENT_QUERIES)
            return full_views(tx.db, tx.now, settings, [editing.add(tx, each) for each in prepared])

        added = await journal.write(add, principal, mode=editing.mode_for(prepared))
        shared = []
        if error := core.reloader.error:
            shared.append(
                error if principal.is_owner else "The server's settings are invalid; older ones are in force."
            )
        added = [
            card.model_copy(update={"warnings": warnings}) if (warnings := shared + each.warnings) else card
            for card, each in zip(added, prepared, strict=True)
        ]
        return added if isinstance(body, list) else added[0]

    @router.get("")
    async def list_cards(
        principal: Caller,
        state: Annotated[list[State] | None, Query(max_length=len(State))] = None,
        ids: Annotated[list[Id] | None, Query(alias="id", max_length=MAX_LIST)] = None,
        project: Name | None = None,
        brief: Annotated[bool, Query(description="Only the beginning of each prompt.")] = False,
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[CardView]:
        query = (brief_cards if brief else select(table)).where(
            table.c.id > after, principal.filter(table.c.project)
        )
        for column, wanted in (
            (table.c.state, state),
            (table.c.id, ids),
            (table.c.project, project and [project]),
        ):
            query = query.where(column.in_(wanted)) if wanted else query

        def read(db: Connection) -> Page[CardView]:
            texts = table.c["stored_options", "summary", "why", *([] if brief else ["prompt"])]
            size = size_of(db, *texts) + _SCORES * _SCORE_BYTES
            count = fitting(db, query.with_only_columns(size).order_by(table.c.id), limit)
            found = Card.fetch(db, query.order_by(table.c.id).limit(count + 1))
            return page(card_views(db, core.clock.now(), settings, found), count)

        return await journal.read(read)

    @router.get("/{card_id}")
    async def get_card(principal: Caller, card_id: PathId) -> CardView:
        return await show_card(core, principal, card_id)

    @router.patch("/{card_id}")
    async def edit_card(principal: Caller, card_id: PathId, body: CardEdit) -> CardView:
        validated = await core.validator.prepare_edit(principal, card_id, body)
        return await change_card(core, principal, lambda tx: editing.edit(tx, validated))

    @router.post("/{card_id}/pause", **stops)
    async def pause_card(
        principal: Caller, card_id: PathId, body: Empty | None = None
    ) -> CardView | Response:
        return await stop(principal, card_id, commands.pause)

    @router.post("/{card_id}/cancel", **stops)
    async def cancel_card(
        principal: Caller, card_id: PathId, body: Empty | None = None
    ) -> CardView | Response:
        return await stop(principal, card_id, commands.cancel)

    @router.post("/{card_id}/done", **stops)
    async def close_card(
        principal: Caller, card_id: PathId, body: Empty | None = None
    ) -> CardView | Response:
        return await stop(principal, card_id, commands.done)

    @router.post("/{card_id}/resume")
    async def resume_card(principal: Caller, card_id: PathId, body: ResumeRequest | None = None) -> CardView:
        resume = commands.resume_over_budget if body and body.over_budget else commands.resume
        return await change_card(core, principal, lambda tx: resume(tx, card_id))

    @router.post("/{card_id}/reset")
    async def reset_card(principal: Caller, card_id: PathId, body: ResetRequest | None = None) -> CardView:
        force = body is not None and body.force
        return await change_card(core, principal, lambda tx: breaker.reset(tx, card_id, force=force))

    @router.post("/{card_id}/say")
    async def say_to_card(principal: Caller, card_id: PathId, body: SayRequest) -> SayAnswer:
        def say(tx: Tx) -> SayAnswer:
            card, delivery = steering.say(tx, card_id, body.text, body.now)
            return SayAnswer(**dict(full_views(tx.db, tx.now, settings, [card])[0]), delivery=delivery)

        return await journal.write(say, principal)

    @router.post("/{card_id}/attach")
    async def attach_card(principal: Caller, card_id: PathId, body: AttachRequest) -> AttachAnswer:
        """Pauses the card for `tilldawn attach`. Ask again until the answer has a job."""
        job = await journal.write(lambda tx: takeover.attach(tx, card_id, body.work_folder), principal)
        return AttachAnswer(job=job and job.model_dump(mode="json"))

    @router.post("/{card_id}/detach")
    async def detach_card(principal: Caller, card_id: PathId, body: DetachRequest | None = None) -> CardView:
        """Lets the card go on after `tilldawn attach`."""
        was_opened = body is None or body.was_opened
        return await change_card(core, principal, lambda tx: takeover.detach(tx, card_id, was_opened))

    return router
