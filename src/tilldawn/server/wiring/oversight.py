"""Wires heartbeats, alerts, notifications, reports, the audit and metrics."""

from contextlib import ExitStack, suppress

from tilldawn.alerts.evaluator import AlertEvaluator
from tilldawn.alerts.loop_alerts import LoopAlerts
from tilldawn.api.routes.oversight import alerts, audit, demo, doctor, metrics, report
from tilldawn.background.loops import Step
from tilldawn.board.shifts.shifts import current_shift
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.errors import Unavailable
from tilldawn.core.principal import Principal
from tilldawn.doctor.doctor import Doctor
from tilldawn.monitoring.audit import Auditor
from tilldawn.monitoring.keep_awake import KeepAwake, inhibitor
from tilldawn.monitoring.metrics import Metrics
from tilldawn.monitoring.retention import Retention
from tilldawn.monitoring.uptime import PULSE_EVERY, UptimeMonitor
from tilldawn.notifications import notifier, outbox, scheduled_reports
from tilldawn.notifications.heartbeat import HeartbeatSender
from tilldawn.reports.report import Reporter
from tilldawn.reports.summary import summary
from tilldawn.server.assembly import Assembly


async def install(server: Assembly) -> None:
    core = server.core
    uptime = UptimeMonitor(core.journal, core.settings, core.home.work, server.name)
    reporter = Reporter(core.journal, server.git, core.settings, uptime)
    collector = Metrics(core.journal, core.loops)
    await _add_notification_loops(server, reporter)
    await _add_alert_loops(server, uptime)
    _add_retention_and_audit(server)
    _add_keep_awake(server)
    core.metrics += [collector.of_events, collector.of_board, collector.of_loops]
    core.status["board"] = lambda principal: core.journal.read(lambda db: summary(db, principal))
    server.routers += [alerts.routes(core), metrics.routes(core), report.routes(core, reporter)]
    machine = server.runner.machine
    server.routers += [
        doctor.routes(Doctor(server.runner, core.journal, core.reloader, core.validator)),
        demo.routes(core, machine),
    ]


async def _add_alert_loops(server: Assembly, uptime: UptimeMonitor) -> None:
    core, journal = server.core, server.core.journal
    loop_alerts = LoopAlerts(journal, core.loops, server.name)
    evaluator = AlertEvaluator(journal, core.settings, core.loops.waker("alerts"))

    async def pulse() -> float | None:
        await uptime.step()
        return await loop_alerts.step()

    async def evaluate() -> float | None:
        delays = await loop_alerts.step(), await evaluator.step()
        return min((delay for delay in delays if delay is not None), default=None)

    async def record_shutdown() -> None:
        with suppress(Unavailable):
            await uptime.pulse()

    await uptime.pulse()
    server.stack.push_async_callback(record_shutdown)
    core.loops.add("pulse", pulse, every=PULSE_EVERY)
    core.loops.add("alerts", evaluate, every=MINUTE)
    server.on_commit(evaluator.on_commit)


async def _add_notification_loops(server: Assembly, reporter: Reporter) -> None:
    """Adds the loops, and replaces them whenever the [notify] settings are reloaded."""
    core, journal = server.core, server.core.journal
    current, applied = server.stack.enter_context(ExitStack()), None

    def add(name: str, step: Step, *wake_on: str, timeout: float = 30) -> None:
        loop = core.loops.add(name, step, every=MINUTE, timeout=timeout)
        current.callback(core.loops.remove, name)
        current.enter_context(
            journal.listening(lambda kinds: None if kinds.isdisjoint(wake_on) else loop.wake())
        )

    async def apply() -> None:
        nonlocal applied
        if (settings := core.settings.notify) == applied:
            return
        await journal.write(lambda tx: outbox.register_channels(tx, settings.urls))
        if settings.urls:
            await journal.write(scheduled_reports.create_bookmarks)
        current.close()
        kinds = frozenset({"alert.raised", outbox.REPORT, *(["alert.resolved"] if settings.resolved else [])})
        # A loop each, so that a channel that hangs delays no other.
        for number, url in enumerate(settings.urls, 1):
            sender = outbox.Outbox(journal, core.settings, server.name, number, url, kinds)
            add(f"notify_{number}", sender.step, *kinds, timeout=2 * notifier.TIMEOUT)
        if settings.urls:
            reports = scheduled_reports.ScheduledReports(journal, reporter, settings)
            add("reports", reports.step, "shift.ended")
        if settings.heartbeat_url:
            add("heartbeat", HeartbeatSender(journal, core.loops, settings.heartbeat_url, server.name).step)
        applied = settings

    await apply()
    server.reload.listeners.append(apply)


def _add_retention_and_audit(server: Assembly) -> None:
    core, settings = server.core, server.core.settings.oversight
    retention, auditor = Retention(core.journal, settings, core.home.logs), Auditor(core.journal)
    core.loops.add("retention", retention.step, every=HOUR, timeout=10 * MINUTE)
    loop = core.loops.add("audit", auditor.step, every=settings.audit_every, timeout=10 * MINUTE)
    # If an audit on request gets a different result, update the alert at once.
    server.routers.append(
        audit.routes(core, lambda found: loop.wake() if found.ok != auditor.was_ok else None)
    )


def _add_keep_awake(server: Assembly) -> None:
    core = server.core
    if (found := inhibitor()) is None:
        return

    async def has_work() -> bool:
        wanted = core.settings.shifts.keep_awake
        return wanted and bool(server.runner.held or await core.journal.read(current_shift))

    async def state(principal: Principal) -> str:
        return awake.state

    awake = KeepAwake(found[0], has_work, found[1])
    server.stack.push_async_callback(awake.release)
    core.status["sleep"] = state
    server.wake_on(core.loops.add("awake", awake.step, every=30), "shift.started", "shift.ended")
