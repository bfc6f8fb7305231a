"""Routes under /api/webhooks, and the one that senders post to."""

from collections.abc import Callable

from fastapi import APIRouter, Request
from sqlalchemy import Connection
from starlette.requests import ClientDisconnect

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId, page
from tilldawn.api.page_size import page_of_triggers
from tilldawn.core.errors import Invalid, TooLarge
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.journal import Tx
from tilldawn.triggers.watches.parsing.pool import ParserPool
from tilldawn.triggers.webhooks import commands
from tilldawn.triggers.webhooks.receiver import MAX_PAYLOAD, WebhookReceiver
from tilldawn.triggers.webhooks.records import NewWebhook, Webhook, WebhookEdit
from tilldawn.triggers.webhooks.views import (
    PATH,
    DeliveryOrder,
    DeliveryView,
    WebhookView,
    delivery_views,
    webhook_views,
)


class DeliveryAck(Model):
    """What a sender is told. It has no token, so it learns nothing about the board."""

    delivery: int
    status: str
    repeated: bool
    detail: str | None


def inbound_routes(receiver: WebhookReceiver) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post(PATH + "{webhook_id}")
    async def deliver(request: Request, webhook_id: PathId) -> DeliveryAck:
        delivery, repeated = await receiver.receive(webhook_id, request.headers, await _payload(request))
        return DeliveryAck(
            delivery=delivery.id, status=delivery.status, repeated=repeated, detail=delivery.detail
        )

    return router


def routes(core: Core, parsers: ParserPool) -> APIRouter:
    router = APIRouter(prefix="/api/webhooks", tags=["webhooks"])
    journal = core.journal

    def views(db: Connection, request: Request, found: list[Webhook]) -> list[WebhookView]:
        origin = core.settings.public_url or str(request.base_url).rstrip("/")
        return webhook_views(db, core.clock.now(), origin, found)

    async def change(principal: Principal, request: Request, job: Callable[[Tx], Webhook]) -> WebhookView:
        return await journal.write(lambda tx: views(tx.db, request, [job(tx)])[0], principal)

    @router.post("")
    async def add_webhook(principal: Caller, request: Request, body: NewWebhook) -> WebhookView:
        draft = await commands.prepare(core.validator, parsers, principal, body)
        added = await change(
            principal, request, lambda tx: commands.add(tx, draft, name_was_given=bool(body.name))
        )
        return added if body.secret else added.model_copy(update={"secret": draft.secret})

    @router.get("")
    async def list_webhooks(
        principal: Caller, request: Request, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[WebhookView]:
        def read(db: Connection) -> Page[WebhookView]:
            return page_of_triggers(
                db, Webhook, principal, after, limit, lambda found: views(db, request, found)
            )

        return await journal.read(read)

    @router.get("/{webhook_id}")
    async def get_webhook(principal: Caller, request: Request, webhook_id: PathId) -> WebhookView:
        return await journal.read(lambda db: views(db, request, [Webhook.find(db, principal, webhook_id)])[0])

    @router.patch("/{webhook_id}")
    async def edit_webhook(
        principal: Caller, request: Request, webhook_id: PathId, body: WebhookEdit
    ) -> WebhookView:
        seen = await journal.read(lambda db: Webhook.find(db, principal, webhook_id))
        wanted = commands.with_changes(seen, body)
        draft = await commands.prepare(core.validator, parsers, seen.rights_for_edit(principal), wanted)
        edited = await change(
            principal, request, lambda tx: commands.edit(tx, seen, draft, name_was_given=bool(body.name))
        )
        return edited if wanted.secret else edited.model_copy(update={"secret": draft.secret})

    @router.post("/{webhook_id}/pause")
    async def pause_webhook(
        principal: Caller, request: Request, webhook_id: PathId, body: Empty | None = None
    ) -> WebhookView:
        return await change(principal, request, lambda tx: commands.pause(tx, webhook_id))

    @router.post("/{webhook_id}/resume")
    async def resume_webhook(
        principal: Caller, request: Request, webhook_id: PathId, body: Empty | None = None
    ) -> WebhookView:
        return await change(principal, request, lambda tx: commands.resume(tx, webhook_id))

    @router.delete("/{webhook_id}")
    async def remove_webhook(principal: Caller, request: Request, webhook_id: PathId) -> WebhookView:
        return await change(principal, request, lambda tx: commands.remove(tx, webhook_id))

    @router.get("/{webhook_id}/deliveries")
    async def list_deliveries(
        principal: Caller,
        webhook_id: PathId,
        order: DeliveryOrder = "oldest",
        limit: Limit = DEFAULT_LIMIT,
        after: After = 0,
    ) -> Page[DeliveryView]:
        def read(db: Connection) -> list[DeliveryView]:
            return delivery_views(db, Webhook.find(db, principal, webhook_id), order, after, limit + 1)

        return page(await journal.read(read), limit)

    return router


async def _payload(request: Request) -> bytes:
    """Anyone can send one, so no more than the limit is read."""
    body, too_large = (
        bytearray(),
        TooLarge("body_too_large", f"A payload can have at most {MAX_PAYLOAD >> 20} MiB."),
    )
    if int(request.headers.get("content-length", 0)) > MAX_PAYLOAD:
        raise too_large
    try:
        async for part in request.stream():
            body += part
            if len(body) > MAX_PAYLOAD:
                raise too_large
    except ClientDisconnect:
        raise Invalid("invalid", "The request was cut short.") from None
    return bytes(body)
