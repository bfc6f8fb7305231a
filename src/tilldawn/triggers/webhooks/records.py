"""The requests that add and edit a webhook, and the stored records."""

import base64
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from tilldawn.core.fields import Model, Name, Shape
from tilldawn.db import Record
from tilldawn.db.tables.webhooks import webhook_deliveries, webhooks
from tilldawn.options.models import NewCard
from tilldawn.triggers.changes import CardChanges, PartialUpdate
from tilldawn.triggers.rate_limit import CardRateLimit
from tilldawn.triggers.trigger import EDIT_TO_TAKE_OVER, Trigger
from tilldawn.triggers.watches.options import Expression

SECRET_PREFIX = "whsec_"
MIN_SECRET = 16
EVENT_NAME = r"^[A-Za-z0-9_.:/-]{1,100}$"


def signing_key(secret: str) -> bytes:
    """For Standard Webhooks, whose secrets are a prefix and base64. GitHub signs with the text itself."""
    if not secret.startswith(SECRET_PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(SECRET_PREFIX)
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _check_secret(secret: str) -> str:
    try:
        key = signing_key(secret)
    except ValueError:
        raise ValueError(f"after {SECRET_PREFIX} comes base64") from None
    if len(key) < MIN_SECRET:
        raise ValueError(f"a secret needs at least {MIN_SECRET} bytes")
    return secret


Secret = Annotated[
    str,
    Shape(r"^[ -~]{1,1000}$", "use up to 1,000 printable ASCII characters"),
    AfterValidator(_check_secret),
]
EventName = Annotated[str, Shape(EVENT_NAME, "use up to 100 ASCII letters, digits and _ . : / -")]


class _Options(Model):
    name: Name | None = None
    secret: Secret | None = Field(default=None, repr=False)
    """By default, a random one."""
    events: list[EventName] = Field(default=[], max_length=50)
    """Only these make a card; by default, all."""
    require: Expression | None = None
    """A delivery makes a card only if its payload matches."""


class NewWebhook(_Options):
    """A request for a URL that makes a card of each signed POST."""

    card: NewCard

    @model_validator(mode="after")
    def _reject_key(self) -> Self:
        if self.card.key:
            raise ValueError("a webhook's card cannot have a key, since only the first would be made")
        return self


class WebhookEdit(PartialUpdate, _Options):
    """A partial update of a webhook. Null resets a field, so a null `secret` gives a new random one."""

    card: CardChanges | None = None


@dataclass(kw_only=True)
class Webhook(Trigger, CardRateLimit):
    """A trigger that fires when a signed request arrives."""

    table = webhooks
    kind, alert_kind = "webhook", "webhook_failing"
    revoked_message = EDIT_TO_TAKE_OVER

    project: str
    template: dict[str, Any]
    secret: str = field(repr=False)
    events: list[str]
    require: str | None
    due_at: float | None = None
    """When the waiting deliveries are next looked at. None if there are none, and while paused."""
    error: str | None = None
    """Why its card cannot be made."""


class DeliveryStatus(StrEnum):
    """What became of a delivery."""

    WAITING = "waiting"
    MADE = "made"
    IGNORED = "ignored"


@dataclass(kw_only=True)
class Delivery(Record):
    """One request whose signature was valid."""

    table = webhook_deliveries

    id: int = 0
    webhook: int = 0
    at: float = 0
    key: str
    """A digest of the id that its sender gave it."""
    digest: str | None
    """Of the body, if the signature does not cover the id. Anyone could then repeat it under a new one."""
    event: str | None
    status: str = DeliveryStatus.WAITING
    detail: str | None = None
    card: int | None = None
    payload: str | None = field(repr=False)
    """Kept only while it waits."""
