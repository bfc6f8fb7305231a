"""Statistics and Prometheus metrics of the watches that a token may see."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import Connection, func, select

from tilldawn.config.watches import WatchesSettings
from tilldawn.core.clock import DAY
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.db.tables.watches import polls, watches
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches.failure import Reason
from tilldawn.triggers.watches.records import PollStatus

_CHANGES = [status for status in PollStatus if status.startswith(PollStatus.CHANGED)]


class EffectiveWatchSettings(Model):
    """The `[watches]` settings that the server uses, without secrets."""

    cooldown: float
    daily_cap: int
    retention: float
    pass_budget: float
    parse_budget: float
    host_gap: float
    allow: list[str]
    proxy: str
    """`direct`, `env` or `url`; the URL itself may hold a password."""


class WatchStats(Model):
    """Counts of watches and of their recent polls."""

    watches: dict[TriggerState, int]
    failing: int
    """Active watches whose last poll failed."""
    due: int
    longest_overdue: float
    polls_24h: dict[PollStatus, int]
    failures_24h: dict[Reason, int]
    changes_24h: int
    """Polls that saw a change, reported or not."""
    cards_24h: int
    """Cards that were made or followed up."""
    settings: EffectiveWatchSettings


def watch_stats(db: Connection, principal: Principal, settings: WatchesSettings, now: float) -> WatchStats:
    visible, active = principal.filter(watches.c.project), watches.c.state == TriggerState.ACTIVE
    states = db.execute(select(watches.c.state, func.count()).where(visible).group_by(watches.c.state))
    overdue = select(func.count(), func.min(watches.c.due_at)).where(visible, active, watches.c.due_at <= now)
    due, oldest = db.execute(overdue).one()

    recent = select().select_from(polls.join(watches)).where(visible, polls.c.at > now - DAY)
    outcome = (polls.c.status, polls.c.reason)
    statuses, reasons = Counter[str](), Counter[str]()
    for status, reason, count in db.execute(recent.add_columns(*outcome, func.count()).group_by(*outcome)):
        statuses[status] += count
        reasons[reason] += count
    return WatchStats(
        watches=dict.fromkeys(TriggerState, 0) | {TriggerState(state): count for state, count in states},
        failing=db.scalar(select(func.count()).where(visible, active, watches.c.failures > 0)) or 0,
        due=due,
        longest_overdue=0 if oldest is None else now - oldest,
        polls_24h={status: statuses[status] for status in PollStatus},
        failures_24h={reason: reasons[reason] for reason in Reason},
        changes_24h=sum(statuses[status] for status in _CHANGES),
        cards_24h=db.scalar(recent.add_columns(func.count(polls.c.card.distinct()))) or 0,
        settings=_effective_settings(settings),
    )


def as_metrics(stats: WatchStats) -> Iterator[Metric]:
    numbers = stats.settings.model_dump(exclude={"allow", "proxy"})
    for name, help_text, label, values in (
        ("watches", "Watches by status.", "status", stats.watches),
        ("watch_polls_24h", "Polls in the last 24 hours.", "status", stats.polls_24h),
        ("watch_failures_24h", "Failed polls in the last 24 hours.", "reason", stats.failures_24h),
        ("watch_setting", "The settings in force; durations are in seconds.", "name", numbers),
    ):
        family = GaugeMetricFamily(f"tilldawn_{name}", help_text, labels=[label])
        for key, value in values.items():
            family.add_metric([key], value)
        yield family
    for name, help_text, number in (
        ("watches_failing", "Active watches whose last poll failed.", stats.failing),
        ("watches_due", "Watches that wait for their poll.", stats.due),
        ("watch_longest_overdue_seconds", "The longest that one has waited.", stats.longest_overdue),
        ("watch_changes_24h", "Polls that saw a change in the last 24 hours.", stats.changes_24h),
        ("watch_cards_24h", "Cards made or followed up in the last 24 hours.", stats.cards_24h),
    ):
        yield GaugeMetricFamily(f"tilldawn_{name}", help_text, number)


def _effective_settings(settings: WatchesSettings) -> EffectiveWatchSettings:
    proxy = settings.proxy if settings.proxy in ("direct", "env") else "url"
    return EffectiveWatchSettings(
        **settings.model_dump(mode="json", exclude={"proxy", "ca_file"}), proxy=proxy
    )
