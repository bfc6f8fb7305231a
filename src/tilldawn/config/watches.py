"""The `[watches]` settings."""

import os
import ssl
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fields import Duration, Integer, Model, Period


def _network(given: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(given))
    except ValueError:
        raise ValueError('give an address, or a network by its first address, as in "10.0.0.0/8"') from None


def _certificates(given: Path) -> Path:
    path = Path(os.path.expanduser(given))
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"no PEM certificate can be read from {path}: {error.strerror}") from None
    return path


class WatchesSettings(Model):
    """Rate limits, time budgets and network access for all watches."""

    cooldown: Duration = 5 * MINUTE
    """The wait after each card or follow-up of a watch or a webhook."""
    daily_cap: Integer = Field(default=24, ge=1, le=100_000)
    """Cards and follow-ups for each watch or webhook and UTC day."""
    retention: Period = 90 * DAY
    """How long polls, deliveries and ended watches are kept."""
    pass_budget: Period = 2 * MINUTE
    """The time for one pass of the poller; what is left stays due."""
    parse_budget: Period = 20
    """CPU time for reading and comparing one response."""
    host_gap: Duration = 1
    """The least time between polls of one host and port, over all servers."""
    allow: list[Annotated[IPv4Network | IPv6Network, BeforeValidator(_network)]] = []
    """Private networks that may be fetched, as CIDR. They are open to every token that can add a watch."""
    proxy: str = "direct"
    """Or `"env"`, or a URL. Both honour the hosts and domains in `NO_PROXY`."""
    ca_file: Annotated[Path, AfterValidator(_certificates)] | None = None
    """More certificates to trust, as PEM."""

    @field_validator("proxy")
    @classmethod
    def _known_proxy(cls, proxy: str) -> str:
        # urlsplit's own errors would repeat a part of the URL, which may be its password.
        with suppress(ValueError):
            parts = urlsplit(proxy)
            is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if is_url or proxy in ("direct", "env"):
                return proxy
        raise ValueError('give "direct", "env" or a URL such as http://HOST:PORT')
