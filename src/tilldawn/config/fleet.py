"""The `[presence]`, `[relay]` and `[fleet]` settings."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fields import Duration, Integer, Line, Model, Name, Period


class PresenceSettings(Model):
    """The times that decide when a runner or a server counts as offline."""

    heartbeat: Period = 15
    """Read by the relay, which tells its clients."""
    grace: Duration = 10
    """With `debounce`, the absence that makes a runner offline."""
    debounce: Duration = 30
    """Added to `grace`."""
    batch: Duration = 1
    """Changes within this time share a frame."""
    ttl: Period | None = None
    """The silence that ends a connection; three heartbeats unless set."""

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
    """The address to listen on; all unless set."""
    port: Integer | None = Field(default=None, ge=0, le=65535)
    """7374 unless set. A server on `--port 0` picks a free one. It keeps the port that it first got."""
    advertise: list[Line] = Field(default=[], max_length=16)
    """The URLs by which others reach it; this machine's addresses unless set."""
    certificate: Path | None = None
    """Your own PEM file. Clients then trust their system's authorities, not a pin."""
    key: Path | None = None
    """That certificate's key."""
    auth_timeout: Period = 10
    """From accepting a socket to admitting its client."""
    max_connections: Integer = Field(default=20_000, ge=1)
    """Including those that are not yet admitted."""
    max_subscriptions: Integer = Field(default=64, ge=0)
    """Servers that follow presence, per network."""


class FailoverSettings(Model):
    """When a runner gives up on a relay and tries another."""

    attempts: Integer = Field(default=3, ge=1)
    """Failed attempts after which a runner tries another relay."""
    after: Period = 15
    """It also does so after this long."""
    attempt_timeout: Period = 12
    """The time for one attempt."""
    switch_timeout: Period = 30
    """The time for one switch."""
    cooldown: Period = 300
    """How long a relay that was given up is avoided; 0 is refused."""
    restart_window: Duration = 15
    """How long retries stay quick after a relay's planned restart."""


class FleetSettings(Model):
    """A server's relays, invites and leases."""

    relays: list[Line] = Field(default=[], max_length=16)
    """Standalone relays, to use in place of the built-in one."""
    invite_ttl: Period = DAY
    """How long an unused invite is valid."""
    poll: Period = 5
    """How often a relay's /status is polled while there is no subscription to it."""
    lease: Period = 10 * MINUTE
    """How long a runner keeps working without hearing from a server."""
    lease_margin: Period = MINUTE
    """The time after a lease's end, for stopping runs and saving work, before the cards move."""
    failover: FailoverSettings = FailoverSettings()
