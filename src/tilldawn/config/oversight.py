"""The `[notify]` and `[oversight]` settings."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from tilldawn.clock import DAY, HOUR, MINUTE
from tilldawn.fields import Line, Model, Period

TimeOfDay = Annotated[str, StringConstraints(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")]
WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://[!-~]+$")]


class NotifySettings(Model):
    urls: list[Line] = Field(default=[], max_length=20, repr=False)
    resolved: bool = False
    """Also say when an alert is over."""
    daily_report: TimeOfDay | Literal[False] = "08:00"
    heartbeat_url: WebAddress | None = Field(default=None, repr=False)


class OversightSettings(Model):
    idle_shift: Period = 10 * MINUTE
    min_free_mb: int = Field(default=500, ge=0)
    audit_every: Period = HOUR
    event_retention: Annotated[Period, Field(ge=2 * DAY)] = 90 * DAY
    log_retention: Period = 30 * DAY
