"""The cooldown and the daily cap, which bound how many cards others can cause."""

from dataclasses import dataclass

from tilldawn.config.watches import WatchesSettings
from tilldawn.core.clock import DAY


@dataclass(frozen=True)
class Delay:
    """Until when the next card is held back."""

    until: float
    is_capped: bool
    """By the daily cap, and not only by the cooldown."""


@dataclass(kw_only=True)
class CardRateLimit:
    """Mixin for a trigger that outside events fire."""

    reported_at: float | None = None
    """When it last made a card or a follow-up."""
    reports_that_day: int = 0

    def reports_today(self, now: float) -> int:
        is_today = self.reported_at is not None and self.reported_at // DAY >= now // DAY
        return self.reports_that_day if is_today else 0

    def delay(self, settings: WatchesSettings, now: float) -> Delay | None:
        if self.reported_at is None:
            return None
        cooled = self.reported_at + settings.cooldown
        if self.reports_today(now) >= settings.daily_cap:
            return Delay(max(cooled, (now // DAY + 1) * DAY), is_capped=True)
        return Delay(cooled, is_capped=False) if now < cooled else None
