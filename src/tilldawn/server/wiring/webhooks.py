"""Wires the webhooks."""

from tilldawn.api.routes.webhooks import inbound_routes, routes
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.server.assembly import Assembly
from tilldawn.triggers.watches.parsing.pool import ParserPool
from tilldawn.triggers.webhooks.deliveries import prune
from tilldawn.triggers.webhooks.receiver import WebhookReceiver


async def install(server: Assembly) -> None:
    core, settings = server.core, server.core.settings.watches
    # Its own, so that a sender never waits behind the watches' pages.
    parsers = ParserPool(settings.parse_budget)
    server.stack.push_async_callback(parsers.close)
    receiver = WebhookReceiver(core.journal, core.validator, parsers, settings)

    async def prune_history() -> float | None:
        return 1 if await core.journal.write(lambda tx: prune(tx, settings.retention)) else None

    loop = core.loops.add("webhooks", receiver.step, every=MINUTE, timeout=120)
    server.wake_on(loop, "webhook.received", "webhook.edited", "webhook.resumed")
    core.loops.add("webhook_history", prune_history, every=HOUR)
    server.routers += [routes(core, parsers), inbound_routes(receiver)]
