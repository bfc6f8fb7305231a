"""Routes under /api/issue-triggers."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from sqlalchemy import Connection, select

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId, page
from tilldawn.api.page_size import page_of_triggers
from tilldawn.board.states import State
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.issues import tracked_issues
from tilldawn.journal import Tx
from tilldawn.triggers.issues import commands
from tilldawn.triggers.issues.commands import IssueTriggerValidator
from tilldawn.triggers.issues.records import IssueTrigger, IssueTriggerEdit, NewIssueTrigger
from tilldawn.triggers.trigger import TriggerState


class IssueTriggerView(Model):
    """An issue trigger, with the result of its last poll."""

    id: int
    name: str
    project: str
    address: str
    """The repository, as `HOST/OWNER/NAME`."""
    label: str
    every: float
    paused: bool
    template: dict[str, Any]
    """The fields of the cards that it makes."""
    created_at: Time
    created_by: str
    polled_at: Time | None
    next_at: Time | None
    failures: int
    error: str | None
    last_card: int | None
    warnings: list[str]
    """About its cards. Only the answer to adding it has any."""

    @classmethod
    def of(cls, trigger: IssueTrigger) -> "IssueTriggerView":
        return cls(
            **trigger.fields_of(cls), paused=trigger.state == TriggerState.PAUSED, next_at=trigger.due_at
        )


class TrackedIssueView(Model):
    """An issue that has or had the label, with its newest card."""

    id: int
    number: int
    url: str
    title: str
    card: int | None
    card_state: State | None
    ignored: str | None
    """Why its latest labelling made no card."""


def routes(core: Core, validator: IssueTriggerValidator) -> APIRouter:
    router = APIRouter(prefix="/api/issue-triggers", tags=["issue triggers"])
    journal = core.journal

    async def find(principal: Principal, trigger_id: int) -> IssueTrigger:
        return await journal.read(lambda db: IssueTrigger.find(db, principal, trigger_id))

    async def change(principal: Principal, job: Callable[[Tx], IssueTrigger]) -> IssueTriggerView:
        return await journal.write(lambda tx: IssueTriggerView.of(job(tx)), principal)

    @router.post("")
    async def add_issue_trigger(principal: Caller, body: NewIssueTrigger) -> IssueTriggerView:
        trigger = await validator.prepare(principal, body)
        return await change(principal, lambda tx: commands.add(tx, trigger))

    @router.get("")
    async def list_issue_triggers(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[IssueTriggerView]:
        return await journal.read(
            lambda db: page_of_triggers(
                db, IssueTrigger, principal, after, limit, lambda found: [*map(IssueTriggerView.of, found)]
            )
        )

    @router.get("/{trigger_id}")
    async def get_issue_trigger(principal: Caller, trigger_id: PathId) -> IssueTriggerView:
        return IssueTriggerView.of(await find(principal, trigger_id))

    @router.get("/{trigger_id}/issues")
    async def list_tracked_issues(
        principal: Caller, trigger_id: PathId, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[TrackedIssueView]:
        await find(principal, trigger_id)
        return page(await journal.read(lambda db: _issues(db, trigger_id, after, limit + 1)), limit)

    @router.patch("/{trigger_id}")
    async def edit_issue_trigger(
        principal: Caller, trigger_id: PathId, body: IssueTriggerEdit
    ) -> IssueTriggerView:
        seen = await find(principal, trigger_id)
        draft = await validator.prepare_edit(principal, seen, body)
        return await change(principal, lambda tx: commands.edit(tx, seen, draft))

    @router.post("/{trigger_id}/pause")
    async def pause_issue_trigger(
        principal: Caller, trigger_id: PathId, body: Empty | None = None
    ) -> IssueTriggerView:
        return await change(principal, lambda tx: commands.pause(tx, trigger_id))

    @router.post("/{trigger_id}/resume")
    async def resume_issue_trigger(
        principal: Caller, trigger_id: PathId, body: Empty | None = None
    ) -> IssueTriggerView:
        return await change(principal, lambda tx: commands.resume(tx, trigger_id))

    @router.delete("/{trigger_id}")
    async def remove_issue_trigger(principal: Caller, trigger_id: PathId) -> IssueTriggerView:
        return await change(principal, lambda tx: commands.remove(tx, trigger_id))

    return router


def _issues(db: Connection, trigger_id: int, after: int, limit: int) -> list[TrackedIssueView]:
    columns = tracked_issues.c
    query = select(tracked_issues, cards.c.state.label("card_state")).outerjoin(cards)
    query = query.where(columns.trigger == trigger_id, columns.id > after).order_by(columns.id).limit(limit)
    return [TrackedIssueView.model_validate(row, from_attributes=True) for row in db.execute(query)]
