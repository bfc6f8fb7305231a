"""Wires the fleet."""

from typing import TYPE_CHECKING

from tilldawn.api.routes import ports, runners
from tilldawn.board import leases, log_copies
from tilldawn.clock import HOUR
from tilldawn.fleet.vigil import Vigil
from tilldawn.scope import Scope
from tilldawn.server.assembly import Assembly

if TYPE_CHECKING:
    from tilldawn.fleet.network import Network


async def install(server: Assembly) -> None:
    core, fleet = server.core, server.fleet
    loop = core.loops.add("fleet", fleet.step, every=60)
    fleet.wake = loop.wake
    server.wake_on(loop, "runner.invited", "runner.joined", "runner.revoked", "relay.registered")
    relay_loop = core.loops.add("relay", fleet.tick, every=60)

    def prepare(network: "Network") -> None:
        network.hub.wake = relay_loop.wake
        _open_for_runs(server, network)

    async def status(asker: Scope) -> dict[str, object] | None:
        return fleet.status() if asker.sees(None) else None

    _keep_leases(server)
    _drop_old_logs(server)
    fleet.on_start.append(prepare)
    core.status["relay"] = status
    server.routers += [runners.routes(core, fleet), ports.routes(core, fleet)]


def _open_for_runs(server: Assembly, network: "Network") -> None:
    from tilldawn.fleet.afar import Afar
    from tilldawn.fleet.depot import Depot
    from tilldawn.fleet.gateway import Gateway

    core, handlers = server.core, network.handlers
    gateway = Gateway(server.name, core.journal, server.dispatcher, core.settings, lambda: server.url)
    depot = Depot(core.home, core.journal, server.git)
    afar = server.fleet.afar = Afar(network.end.paths, depot, server.fleet.deliver)
    afar.follow(server.fleet.workspaces)
    gateway.on_seen, handlers.on_path = afar.accept, afar.brief
    handlers.on_message, handlers.on_lost = gateway.receive, gateway.lose
    handlers.services |= {"lease": gateway.lease, "log": gateway.log, "tool": gateway.tool}
    handlers.services |= {"manifest": depot.manifest, "bundle": depot.bundle, "commits": depot.commits}


def _keep_leases(server: Assembly) -> None:
    core, fleet, lease = server.core, server.fleet, server.core.settings.fleet.lease
    vigil = Vigil(core.journal, grace=lease, every=min(15, lease / 10))

    async def step() -> float | None:
        if fleet.network is None:
            return None
        if fleet.network.is_blind:
            vigil.interrupt()
        await vigil.keep(lambda tx: leases.expire(tx, core.settings))
        return vigil.every

    loop = core.loops.add("leases", step, every=60)
    fleet.on_start.append(loop.wake)


def _drop_old_logs(server: Assembly) -> None:
    journal, keep = server.core.journal, server.core.settings.oversight.log_retention
    server.core.loops.add(
        "log_copies", lambda: journal.write(lambda tx: log_copies.drop_old(tx, tx.now - keep)), every=HOUR
    )
