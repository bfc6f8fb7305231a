"""When a watch is next due, and when a 304 is trusted."""

from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.triggers.rate_limit import Delay
from tilldawn.triggers.watches.records import NOT_ACCEPTED, PollStatus, Validators, Watch

RETRY_AFTER = 5 * MINUTE
CONFIRM_WITHIN = HOUR
MAX_NOT_MODIFIED = 9
"""Some servers answer 304 whatever has changed, so after this many in a row the body is fetched."""


def next_due(watch: Watch, delayed: Delay | None, now: float) -> float:
    """A held change is reported as soon as it may be, and a failure is soon confirmed or cleared."""
    if 0 < watch.failures < watch.failures_to_alert:
        return now + min(watch.every, RETRY_AFTER)
    if watch.status == PollStatus.UNCONFIRMED:
        return now + min(watch.every, CONFIRM_WITHIN)
    return min(now + watch.every, delayed.until) if delayed else now + watch.every


def trusted_validators(watch: Watch, now: float) -> Validators | None:
    if not watch.validated_url or watch.not_modified >= MAX_NOT_MODIFIED or now - watch.fetched_at >= DAY:
        return None
    # The server has something that was not accepted. If it kept its validators, a 304 would hide that.
    if watch.status in NOT_ACCEPTED:
        return None
    return Validators(watch.validated_url, watch.etag, watch.last_modified)
