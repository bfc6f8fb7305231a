"""Accepts deliveries, and makes their cards in a loop.

The loop needs no claim: a card is made in one write, which first checks that the webhook is unchanged.
"""

from collections.abc import Callable, Mapping
from functools import partial

from sqlalchemy import Connection, select

from tilldawn.board.cards.validation import CardValidator
from tilldawn.config.watches import WatchesSettings
from tilldawn.core.errors import NotFound, TooManyRequests, UserError
from tilldawn.db.tables.webhooks import webhooks
from tilldawn.git.process import GitError
from tilldawn.journal import Journal, Tx
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.parsing.pool import ParserPool
from tilldawn.triggers.webhooks import deliveries, signatures
from tilldawn.triggers.webhooks.records import Delivery, DeliveryStatus, Webhook

MAX_PAYLOAD = 1 << 20
_FIRST = select(webhooks).where(webhooks.c.due_at.is_not(None)).order_by(webhooks.c.due_at).limit(1)


class WebhookReceiver:
    """Stores each signed request at once, and makes cards as the cooldown and the cap allow."""

    def __init__(
        self, journal: Journal, validator: CardValidator, parsers: ParserPool, settings: WatchesSettings
    ) -> None:
        self._journal, self._validator, self._parsers, self._settings = journal, validator, parsers, settings

    async def receive(
        self, webhook_id: int, headers: Mapping[str, str], body: bytes
    ) -> tuple[Delivery, bool]:
        """Returns the delivery, and whether it had arrived before. An unsigned request writes nothing."""
        webhook = await self._journal.read(lambda db: _find(db, webhook_id))
        delivery = signatures.verified(webhook.secret, headers, body)
        if reason := await self._reason_to_ignore(webhook, delivery):
            delivery.status, delivery.detail, delivery.payload = DeliveryStatus.IGNORED, reason, None
        write = partial(self._journal.write, principal=webhook.principal)
        try:
            stored = await write(lambda tx: deliveries.receive(tx, _find(tx.db, webhook_id), delivery))
        except TooManyRequests:
            await write(lambda tx: deliveries.alert_of_refusal(tx, _find(tx.db, webhook_id)))
            raise
        return stored, stored is not delivery

    async def step(self) -> float | None:
        """Handles one webhook per pass, so that the heartbeat continues while many are due."""
        webhook = next(iter(await self._journal.read(lambda db: Webhook.fetch(db, _FIRST))), None)
        if webhook is None or webhook.due_at is None:
            return None
        if webhook.due_at > (now := self._journal.clock.now()):
            return webhook.due_at - now
        if delay := webhook.delay(self._settings, now):
            await self._write(webhook, partial(_postpone, until=delay.until))
            return 0
        try:
            validated = await webhook.validate_card(self._validator)
            await self._write(webhook, partial(deliveries.create_card, validated=validated))
        except (UserError, GitError) as error:
            await self._write(webhook, partial(deliveries.fail, problem=webhook.explain(error)))
        return 0

    async def _reason_to_ignore(self, webhook: Webhook, delivery: Delivery) -> str | None:
        if delivery.event == "ping":
            return "A ping only tests the connection."
        if webhook.events and delivery.event not in webhook.events:
            return "Its event is not among the chosen ones."
        try:
            if webhook.require and not await self._parsers.finds(webhook.require, delivery.payload or ""):
                return "The required pattern is not in its payload."
        except PollFailure as failure:
            delivery.detail = f"Accepted untested. {failure.detail}"  # a card too many loses nothing
        return None

    async def _write(self, seen: Webhook, job: Callable[[Tx, Webhook], None]) -> None:
        def unless_changed(tx: Tx) -> None:
            # Another server may have made the card, or a person may have paused or edited the webhook.
            if (webhook := Webhook.get(tx.db, seen.id)) and webhook == seen:
                job(tx, webhook)

        await self._journal.write(unless_changed, seen.principal)


def _find(db: Connection, webhook_id: int) -> Webhook:
    if (webhook := Webhook.get(db, webhook_id)) is None:
        raise NotFound("unknown_webhook", f"There is no webhook {webhook_id}.")
    return webhook


def _postpone(tx: Tx, webhook: Webhook, until: float) -> None:
    webhook.due_at = until
    webhook.save(tx.db)
