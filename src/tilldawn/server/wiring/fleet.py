"""Wires the fleet."""

from typing import TYPE_CHECKING

from tilldawn.api.routes.fleet import ports, runners
from tilldawn.board.runners import leases
from tilldawn.board.runs import log_copies
from tilldawn.core.clock import HOUR
from tilldawn.core.principal import Principal
from tilldawn.fleet.grace_period import GracePeriod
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

    async def status(principal: Principal) -> dict[str, object] | None:
        return fleet.status() if principal.sees(None) else None

    _keep_leases(server)
    _drop_old_logs(server)
    fleet.on_start.append(prepare)
    core.status["relay"] = status
    server.routers += [runners.routes(core, fleet), ports.routes(core, fleet)]


def _open_for_runs(server: Assembly, network: "Network") -> None:
    from tilldawn.fleet.gateway import Gateway
    from tilldawn.fleet.git_transfer import GitTransfer
    from tilldawn.fleet.remote_workspaces import RemoteWorkspaces

    core, handlers = server.core, network.handlers
    gateway = Gateway(server.name, core.journal, server.dispatcher, core.settings, lambda: server.url)
    git_transfer = GitTransfer(core.home, core.journal, server.git)
    remote_workspaces = server.fleet.remote_workspaces = RemoteWorkspaces(
        network.end.paths, git_transfer, server.fleet.deliver
    )
    remote_workspaces.follow(server.fleet.workspaces)
    gateway.on_seen, handlers.on_path = remote_workspaces.accept, remote_workspaces.brief
    handlers.on_message, handlers.on_lost = gateway.receive, gateway.lose
    handlers.services |= {"lease": gateway.lease, "log": gateway.log, "tool": gateway.tool}
    handlers.services |= {
        "manifest": git_transfer.manifest,
        "bundle": git_transfer.bundle,
        "commits": git_transfer.commits,
    }


def _keep_leases(server: Assembly) -> None:
    core, fleet, lease = server.core, server.fleet, server.core.settings.fleet.lease
    grace_period = GracePeriod(core.journal, grace=lease, every=min(15, lease / 10))

    async def step() -> float | None:
        if fleet.network is None:
            return None
        if fleet.network.is_blind:
            grace_period.interrupt()
        await grace_period.keep(lambda tx: leases.expire(tx, core.settings))
        return grace_period.every

    loop = core.loops.add("leases", step, every=60)
    fleet.on_start.append(loop.wake)


def _drop_old_logs(server: Assembly) -> None:
    journal, keep = server.core.journal, server.core.settings.oversight.log_retention
    server.core.loops.add(
        "log_copies", lambda: journal.write(lambda tx: log_copies.drop_old(tx, tx.now - keep)), every=HOUR
    )
