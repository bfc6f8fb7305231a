"""The `[presence]`, `[relay]` and `[fleet]` settings."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fields import Duration, Integer, Line, Model, Name, Period


class PresenceSettings(Model):
    """The times that decide when a runner or a server counts as offline."""

    heartbeat: Period = 15
    grace: Duration = 10
    debounce: Duration = 30
    batch: Duration = 1
    ttl: Period | None = None
    """Three heartbeats unless set."""

    @property
    def longest_silence(self) -> float:
        return self.ttl or 3 * self.heartbeat

    @property
    def longest_absence(self) -> float:
        return self.grace + self.debounce

    @model_validator(mode="after")
    def _outlives_a_heartbeat(self) -> Self:
        if self.longest_silence <= self.heartbeat:
            raise ValueError("ttl must be longer than heartbeat, or every connection expires")
        return self


class RelaySettings(Model):
    """The relay that this process runs, built in or standalone."""

    host: Name | None = None
    port: Integer | None = Field(default=None, ge=0, le=65535)
    advertise: list[Line] = Field(default=[], max_length=16)
    """The URLs by which others reach it; this machine's addresses unless set."""
    certificate: Path | None = None
    key: Path | None = None
    auth_timeout: Period = 10
    max_connections: Integer = Field(default=20_000, ge=1)
    max_subscriptions: Integer = Field(default=64, ge=0)
    """Per network."""


class FailoverSettings(Model):
    """When a runner gives up on a relay and tries another."""

    attempts: Integer = Field(default=3, ge=1)
    after: Period = 15
    attempt_timeout: Period = 12
    switch_timeout: Period = 30
    cooldown: Period = 300
    restart_window: Duration = 15


class FleetSettings(Model):
    """A server's relays, invites and leases."""

    relays: list[Line] = Field(default=[], max_length=16)
    """Standalone relays, to use in place of the built-in one."""
    invite_ttl: Period = DAY
    poll: Period = 5
    """How often a relay's /status is polled while there is no subscription to it."""
    lease: Period = 10 * MINUTE
    """How long a runner keeps working without hearing from a server."""
    lease_margin: Period = MINUTE
    """The time after a lease's end, for stopping runs and saving work, before the cards move."""
    failover: FailoverSettings = FailoverSettings()
