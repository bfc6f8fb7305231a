"""When a change may be reported, when a watch is next due, and when a 304 is trusted."""

from dataclasses import dataclass

from tilldawn.config.watches import WatchesSettings
from tilldawn.core.clock import DAY, MINUTE
from tilldawn.triggers.watches.records import PollStatus, Validators, Watch

RETRY_AFTER = 5 * MINUTE
MAX_NOT_MODIFIED = 9
"""Some servers answer 304 whatever has changed, so after this many in a row the body is fetched."""


@dataclass(frozen=True)
class Delay:
    """Why a change is held back, and until when."""

    status: PollStatus
    until: float


def reports_today(watch: Watch, now: float) -> int:
    is_today = watch.reported_at is not None and watch.reported_at // DAY >= now // DAY
    return watch.reports_that_day if is_today else 0


def delay(watch: Watch, settings: WatchesSettings, now: float) -> Delay | None:
    if watch.reported_at is None:
        return None
    cooled = watch.reported_at + settings.cooldown
    if reports_today(watch, now) >= settings.daily_cap:
        return Delay(PollStatus.CAPPED, max(cooled, (now // DAY + 1) * DAY))
    return Delay(PollStatus.COOLDOWN, cooled) if now < cooled else None


def next_due(watch: Watch, delayed: Delay | None, now: float) -> float:
    """A held change is reported as soon as it may be, and a failure is soon confirmed or cleared."""
    if 0 < watch.failures < watch.failures_to_alert:
        return now + min(watch.every, RETRY_AFTER)
    return min(now + watch.every, delayed.until) if delayed else now + watch.every


def trusted_validators(watch: Watch, now: float) -> Validators | None:
    if not watch.validated_url or watch.not_modified >= MAX_NOT_MODIFIED or now - watch.fetched_at >= DAY:
        return None
    # The server has something that was not accepted. If it kept its validators, a 304 would hide that.
    if watch.status in (PollStatus.COOLDOWN, PollStatus.CAPPED, PollStatus.FAILED):
        return None
    return Validators(watch.validated_url, watch.etag, watch.last_modified)
