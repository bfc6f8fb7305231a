"""The `[notify]` and `[oversight]` settings."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.core.fields import Integer, Line, Model, Period, Shape

WebAddress = Annotated[str, Shape(r"^https?://[!-~]+$", "give an http:// or https:// URL, in ASCII")]


def _origin(url: str) -> str:
    """In the form that browsers send as `Origin`."""
    if not (found := re.fullmatch(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+])(:\d{1,5})?/?", url.lower())):
        raise ValueError('give a scheme and a host, without a path, as in "https://board.example.org"')
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}" + ("" if (scheme, port) in (("http", ":80"), ("https", ":443")) else port)


PublicUrl = Annotated[WebAddress, AfterValidator(_origin)]


class NotifySettings(Model):
    """Where alerts and reports are sent."""

    urls: list[Line] = Field(default=[], max_length=20, repr=False)
    """Apprise URLs."""
    resolved: bool = False
    """Also notify when an alert resolves."""
    daily_report: str | Literal[False] = "08:00"
    """The server's local time, or `false`."""
    heartbeat_url: WebAddress | None = Field(default=None, repr=False)
    """Fetched each minute while every loop is healthy."""

    @field_validator("daily_report", mode="before")
    @classmethod
    def _time_or_false(cls, given: object) -> object:
        # The environment has only text.
        if given is False or given == "false":
            return False
        if not (isinstance(given, str) and re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", given)):
            raise ValueError('give a time of day in quotes, such as "08:00", or false')
        return given


class OversightSettings(Model):
    """Thresholds for alerts, and how long events and logs are kept."""

    idle_shift: Period = 10 * MINUTE
    """How long a shift may be without work."""
    min_free_mb: Integer = Field(default=500, ge=0)
    """Below this much disk, starts pause. At half of it, a run that writes is stopped. 0 turns both off."""
    min_free_memory_mb: Integer = Field(default=200, ge=0)
    """At this, a run that is growing is stopped. 0 turns that off."""
    audit_every: Period = HOUR
    """The interval between audits."""
    event_retention: Annotated[Period, Field(ge=2 * DAY)] = 90 * DAY
    """How long events and resolved alerts are kept; at least two days."""
    log_retention: Period = 30 * DAY
    """How long the logs of runs are kept."""
