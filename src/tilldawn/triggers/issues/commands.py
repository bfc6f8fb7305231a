"""Adding, editing, pausing and removing issue triggers."""

from pathlib import Path

from sqlalchemy import select

from tilldawn.board.cards.validation import CardValidator
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.principal import Principal
from tilldawn.db.tables.issues import issue_triggers, tracked_issues
from tilldawn.forge.forges import Forges
from tilldawn.forge.interface import ForgeError
from tilldawn.git import push
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.journal import Tx
from tilldawn.triggers.changes import patched, patched_template
from tilldawn.triggers.issues.records import IssueTrigger, IssueTriggerEdit, NewIssueTrigger
from tilldawn.triggers.trigger import TriggerState

MAX_ISSUE_TRIGGERS = 100
_NEEDS_OWNER = "set up an issue trigger, which uses the server's GitHub login"


class IssueTriggerValidator:
    """Builds a trigger from a request, and rejects now what would fail at the first issue."""

    def __init__(self, cards: CardValidator, git: Git, forges: Forges) -> None:
        self._cards, self._git, self._forges = cards, git, forges

    async def prepare(self, principal: Principal, request: NewIssueTrigger) -> IssueTrigger:
        trigger = await self._build(principal, request)
        try:
            await self._forges.at(trigger.address).open_issues(trigger.label)
        except ForgeError as error:
            message = f"The issues of {trigger.address} cannot be read: {error}"
            raise Invalid("issues_unreadable", message) from None
        return trigger

    async def prepare_edit(
        self, principal: Principal, seen: IssueTrigger, edit: IssueTriggerEdit
    ) -> IssueTrigger:
        template = patched_template(seen.template or {}, edit.card)
        request = NewIssueTrigger.from_input(patched(seen.definition, edit.changes) | {"card": template})
        draft = await self._build(principal, request)
        if draft.address != seen.address:
            problem = f"That repository is {draft.address}, and this trigger reads {seen.address}."
            raise Invalid("other_repository", f"{problem} Add another trigger.")
        return draft

    async def _build(self, principal: Principal, request: NewIssueTrigger) -> IssueTrigger:
        principal.require_owner(_NEEDS_OWNER)
        given = request.card.model_dump(exclude_unset=True)
        if not request.card.repo:
            raise Invalid("needs_repository", "An issue trigger needs a repository.")
        if request.card.key or request.card.title or given.get("pr") is False:
            raise Invalid(
                "invalid", "An issue's card has no key, takes the issue's title, and always has `pr`."
            )
        [validated] = await self._cards.prepare(principal, [request.card.model_copy(update={"pr": True})])
        card = validated.card
        repository = await Repository.discover(self._git, Path(request.card.repo))
        remote, _ = await push.remote_branch(repository, card.base or "")
        address = (await self._forges.of(repository, remote)).address.lower()
        # The base is fixed now, or it would be whatever is checked out when an issue is labelled.
        fixed = {"prompt": request.card.prompt, "project": card.project, "base": card.base, "pr": True}
        return IssueTrigger(
            name=f"{address.partition('/')[2]}:{request.label}",
            project=card.project,
            template=given | fixed,
            address=address,
            label=request.label,
            every=request.every,
            due_at=None,
        ).with_warnings(validated.warnings)


def add(tx: Tx, trigger: IssueTrigger) -> IssueTrigger:
    tx.principal.require_owner(_NEEDS_OWNER)
    if IssueTrigger.count(tx.db) >= MAX_ISSUE_TRIGGERS:
        limit = f"The limit is {MAX_ISSUE_TRIGGERS} issue triggers."
        raise Conflict("too_many_issue_triggers", f"{limit} Remove one first.")
    _require_free_label(tx, trigger)
    trigger.due_at = tx.now
    trigger.add(tx, address=trigger.address, label=trigger.label)
    _take_over_issues(tx, trigger)
    return trigger


def edit(tx: Tx, seen: IssueTrigger, draft: IssueTrigger) -> IssueTrigger:
    """The cards that it has made keep their options, and still end with their own label."""
    tx.principal.require_owner(_NEEDS_OWNER)
    trigger = IssueTrigger.find(tx.db, tx.principal, seen.id)
    if (before := trigger.definition) != seen.definition:
        raise Conflict("edited_meanwhile", f"Issue trigger {trigger.id} was edited meanwhile. Try again.")
    trigger.name, trigger.label, trigger.every = draft.name, draft.label, draft.every
    trigger.template, trigger.due_at = draft.template, tx.now
    _require_free_label(tx, trigger)
    trigger.take_ownership(tx)
    trigger.save_and_emit(
        tx, "edited", fields=[key for key in before if before[key] != draft.definition[key]]
    )
    _take_over_issues(tx, trigger)
    return trigger


def pause(tx: Tx, trigger_id: int) -> IssueTrigger:
    trigger = IssueTrigger.find(tx.db, tx.principal, trigger_id)
    if trigger.state == TriggerState.ACTIVE:
        trigger.pause(tx)
    return trigger


def resume(tx: Tx, trigger_id: int) -> IssueTrigger:
    """Issues that were labelled during the pause become cards now."""
    trigger = IssueTrigger.find(tx.db, tx.principal, trigger_id)
    trigger.require_valid_token(tx.db)
    if trigger.state == TriggerState.PAUSED:
        trigger.due_at = tx.now
        trigger.resume(tx)
    return trigger


def remove(tx: Tx, trigger_id: int) -> IssueTrigger:
    trigger = IssueTrigger.find(tx.db, tx.principal, trigger_id)
    trigger.save_and_emit(tx, "removed")
    trigger.clear_failures(tx)
    trigger.delete(tx.db)
    return trigger


def _require_free_label(tx: Tx, trigger: IssueTrigger) -> None:
    same = select(issue_triggers.c.id).filter_by(address=trigger.address, label=trigger.label)
    if other := tx.db.scalar(same.where(issue_triggers.c.id != trigger.id)):
        message = f"Issue trigger {other} already takes the label {trigger.label!r} in {trigger.address}."
        raise Conflict("label_taken", message)


def _take_over_issues(tx: Tx, trigger: IssueTrigger) -> None:
    """Those that an earlier trigger for the same label has tracked."""
    same = tracked_issues.update().filter_by(address=trigger.address, label=trigger.label)
    tx.db.execute(same.values(trigger=trigger.id))
