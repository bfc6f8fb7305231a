"""Webhooks and their deliveries as the API shows them."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Connection, select

from tilldawn.core.fields import Model, Time
from tilldawn.db.tables.webhooks import webhook_deliveries as table
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.webhooks.deliveries import count_waiting
from tilldawn.triggers.webhooks.records import DeliveryStatus, Webhook

PATH = "/hooks/"
DeliveryOrder = Literal["oldest", "newest"]


class WebhookView(Model):
    """A webhook, with how many of its deliveries wait for a card."""

    id: int
    project: str
    name: str
    state: TriggerState
    url: str
    """Where senders post."""
    secret: str | None
    """Shown once: in the answer to the request that made a random one."""
    events: list[str]
    require: str | None
    card: dict[str, Any]
    """The options of the cards that it makes."""
    limited: bool
    created_at: Time
    created_by: str
    waiting: int
    due_at: Time | None
    """When those make a card, or it is retried."""
    error: str | None
    cards_today: int
    last_card: int | None
    warnings: list[str]
    """About its cards. Only the answer to adding it has any."""


class DeliveryView(Model):
    """One signed request, and what became of it."""

    id: int
    at: Time
    event: str | None
    status: DeliveryStatus
    detail: str | None
    card: int | None


def webhook_views(db: Connection, now: float, origin: str, found: Sequence[Webhook]) -> list[WebhookView]:
    waiting = count_waiting(db, [webhook.id for webhook in found])

    def view(webhook: Webhook) -> WebhookView:
        derived = {
            "url": f"{origin}{PATH}{webhook.id}",
            "secret": None,
            "card": webhook.template,
            "waiting": waiting[webhook.id],
            "cards_today": webhook.reports_today(now),
        }
        return WebhookView.model_validate(webhook.fields_of(WebhookView) | derived)

    return list(map(view, found))


def delivery_views(
    db: Connection, webhook: Webhook, order: DeliveryOrder, after: int, limit: int
) -> list[DeliveryView]:
    query = select(*(table.c[name] for name in DeliveryView.model_fields)).where(
        table.c.webhook == webhook.id
    )
    if after:
        query = query.where(table.c.id > after if order == "oldest" else table.c.id < after)
    query = query.order_by(table.c.id if order == "oldest" else table.c.id.desc()).limit(limit)
    return [DeliveryView(**row) for row in db.execute(query).mappings()]
