"""Wires the fleet."""

from typing import TYPE_CHECKING

from tilldawn.api.routes import runners
from tilldawn.fleet.fleet import Fleet
from tilldawn.scope import Scope
from tilldawn.server.assembly import Assembly

if TYPE_CHECKING:
    from tilldawn.fleet.network import Network

_NEWS = frozenset({"runner.invited", "runner.joined", "runner.revoked", "relay.registered"})


async def install(server: Assembly) -> None:
    core = server.core
    fleet = Fleet(core.home, core.settings, core.journal, server.stack)
    fleet.wake = core.loops.add("fleet", fleet.step, every=60).wake
    relay_loop = core.loops.add("relay", fleet.tick, every=60)
    server.on_commit(lambda kinds: None if _NEWS.isdisjoint(kinds) else fleet.wake())

    def prepare(network: "Network") -> None:
        network.hub.wake = relay_loop.wake

    async def status(asker: Scope) -> dict[str, object] | None:
        return fleet.status() if asker.sees(None) else None

    fleet.on_start.append(prepare)
    core.status["relay"] = status
    server.routers.append(runners.routes(core, fleet))
