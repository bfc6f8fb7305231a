"""Wires the fleet: its loops, its routes and the expiry of leases."""

from prometheus_client import Metric

from tilldawn.api.routes.fleet import ports, runners
from tilldawn.board.runners import leases
from tilldawn.board.runs import log_copies
from tilldawn.core.clock import HOUR
from tilldawn.core.principal import Principal
from tilldawn.fleet import demand, pools
from tilldawn.fleet.grace_period import GracePeriod
from tilldawn.journal import Tx
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core, fleet = server.core, server.fleet
    loop = core.loops.add("fleet", fleet.step, every=60)
    server.wake_on(loop, "runner.invited", "runner.joined", "runner.revoked", "relay.registered")
    core.loops.add("relay", fleet.tick, every=60)
    _expire_leases(server)
    _drop_old_logs(server)
    core.status["relay"] = fleet.status

    async def metrics(principal: Principal) -> list[Metric]:
        counts = await core.journal.read(
            lambda db: demand.waiting_by_label(db, principal, core.clock.now(), core.settings)
        )
        return [demand.as_metric(counts)]

    core.metrics.append(metrics)
    server.routers += [runners.routes(core, fleet), ports.routes(core, fleet)]


def _expire_leases(server: Assembly) -> None:
    core, fleet, lease = server.core, server.fleet, server.core.settings.fleet.lease
    grace_period = GracePeriod(core.journal, grace=lease, every=min(15, lease / 10))

    def expire(tx: Tx) -> None:
        leases.expire(tx, core.settings)
        pools.forget_vanished(tx, core.settings)

    async def step() -> float | None:
        if fleet.network is None:
            return None
        if fleet.network.sees_no_relay:
            grace_period.restart()
        await grace_period.run(expire)
        return grace_period.every

    core.loops.add("leases", step, every=60)


def _drop_old_logs(server: Assembly) -> None:
    journal, keep = server.core.journal, server.core.settings.oversight.log_retention
    server.core.loops.add(
        "log_copies", lambda: journal.write(lambda tx: log_copies.drop_old(tx, tx.now - keep)), every=HOUR
    )
