"""The `[watches]` settings."""

from ipaddress import IPv4Network, IPv6Network
from urllib.parse import urlsplit

from pydantic import Field, FilePath, field_validator

from tilldawn.clock import DAY, MINUTE
from tilldawn.fields import Duration, Model, Period


class WatchesSettings(Model):
    cooldown: Duration = 5 * MINUTE
    daily_cap: int = Field(default=24, ge=1, le=100_000)
    retention: Period = 90 * DAY
    pass_budget: Period = 2 * MINUTE
    parse_budget: Period = 20
    """Processor time for reading and comparing one answer."""
    host_gap: Duration = 1
    allow: list[IPv4Network | IPv6Network] = []
    proxy: str = "direct"
    ca_file: FilePath | None = None

    @field_validator("proxy")
    @classmethod
    def _known_proxy(cls, proxy: str) -> str:
        parts = urlsplit(proxy)
        if proxy not in ("direct", "env") and not (parts.scheme in ("http", "https") and parts.hostname):
            raise ValueError('give "direct", "env" or a URL such as http://HOST:PORT')
        return proxy
