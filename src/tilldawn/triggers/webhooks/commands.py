"""Adding, editing, pausing and removing webhooks."""

import base64
import secrets
from typing import Any

from tilldawn.board.cards.validation import CardValidator
from tilldawn.core.errors import Conflict
from tilldawn.core.principal import Principal
from tilldawn.db.tables.webhooks import webhook_deliveries
from tilldawn.journal import Tx
from tilldawn.triggers.changes import patched, patched_template
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches.parsing.content import Selector
from tilldawn.triggers.watches.parsing.pool import ParserPool
from tilldawn.triggers.webhooks import deliveries
from tilldawn.triggers.webhooks.records import SECRET_PREFIX, NewWebhook, Webhook, WebhookEdit

MAX_WEBHOOKS = 1000
_EDITABLE = ("name", "secret", "events", "require")


async def prepare(
    validator: CardValidator, parsers: ParserPool, principal: Principal, request: NewWebhook
) -> Webhook:
    """Builds the webhook, and rejects now what would fail at its first delivery."""
    [validated] = await validator.prepare(principal, [request.card])
    await parsers.require_valid(Selector(require=request.require))
    return Webhook(
        name=request.name or validated.card.title,
        project=validated.card.project,
        template=request.card.model_dump(exclude_unset=True) | {"project": validated.card.project},
        secret=request.secret or SECRET_PREFIX + base64.b64encode(secrets.token_bytes(24)).decode(),
        events=request.events,
        require=request.require,
    ).with_warnings(validated.warnings)


def add(tx: Tx, webhook: Webhook, *, name_was_given: bool) -> Webhook:
    """A default name need not be unique."""
    if Webhook.count(tx.db) >= MAX_WEBHOOKS:
        raise Conflict("too_many_webhooks", f"The limit is {MAX_WEBHOOKS:,} webhooks. Remove one first.")
    if name_was_given:
        webhook.require_free_name(tx.db)
    webhook.add(tx)
    return webhook


def with_changes(webhook: Webhook, request: WebhookEdit) -> NewWebhook:
    """The request that would have created the edited webhook, so that it is validated like a new one."""
    card = patched_template(webhook.template, request.card)
    return NewWebhook.from_input(patched(definition(webhook), request.changes) | {"card": card})


def edit(tx: Tx, seen: Webhook, draft: Webhook, *, name_was_given: bool) -> Webhook:
    """Stores `draft`, which was prepared from the webhook as it was `seen`."""
    webhook = Webhook.find(tx.db, tx.principal, seen.id)
    before, after = definition(webhook), definition(draft)
    if before != definition(seen):
        raise Conflict("edited_meanwhile", f"Webhook {webhook.id} was edited meanwhile. Try again.")
    if not (changed := {name for name in before if before[name] != after[name]}):
        return webhook
    vars(webhook).update({name: after[name] for name in _EDITABLE}, template=draft.template)
    if "name" in changed and name_was_given:
        webhook.require_free_name(tx.db)
    webhook.take_ownership(tx)
    webhook.due_at = webhook.due_at and tx.now  # the edit may have fixed a failure
    webhook.save_and_emit(tx, "edited", fields=sorted(changed))
    return webhook


def pause(tx: Tx, webhook_id: int) -> Webhook:
    webhook = Webhook.find(tx.db, tx.principal, webhook_id)
    if webhook.state == TriggerState.ACTIVE:
        webhook.due_at = webhook.error = None
        webhook.pause(tx)
    return webhook


def resume(tx: Tx, webhook_id: int) -> Webhook:
    """What arrived during the pause makes a card now."""
    webhook = Webhook.find(tx.db, tx.principal, webhook_id)
    if webhook.state == TriggerState.PAUSED:
        webhook.due_at = tx.now if deliveries.count_waiting(tx.db, [webhook.id]) else None
        webhook.resume(tx)
    return webhook


def remove(tx: Tx, webhook_id: int) -> Webhook:
    webhook = Webhook.find(tx.db, tx.principal, webhook_id)
    tx.db.execute(webhook_deliveries.delete().where(webhook_deliveries.c.webhook == webhook.id))
    webhook.save_and_emit(tx, "removed")
    webhook.clear_failures(tx)
    webhook.delete(tx.db)
    return webhook


def definition(webhook: Webhook) -> dict[str, Any]:
    """The editable fields, under their names in the API."""
    return {name: getattr(webhook, name) for name in _EDITABLE} | {"card": webhook.template}
