"""Host names and ports, in the one spelling in which they are stored and compared."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple, Self

LOCALHOST = "localhost"
WEB_PORTS = (80, 443)
_AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]{1,253}))(?::(?P<port>[0-9]{1,5}))?")


class Host(NamedTuple):
    """A network destination. Without a port, it stands for ports 80 and 443."""

    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` unless `text` is NAME or NAME:PORT."""
        found = _AUTHORITY.fullmatch(text.lower()) if text.isascii() else None
        if found is None or not 0 < int(found["port"] or 1) < 1 << 16:
            raise ValueError("give a host as NAME or NAME:PORT, such as example.org or localhost:5432")
        name = str(ipaddress.IPv6Address(found["v6"])) if found["v6"] else found["name"].removesuffix(".")
        return cls(LOCALHOST if name in ("127.0.0.1", "::1") else name, int(found["port"] or 0) or None)

    def covers(self, other: "Host") -> bool:
        return self.name == other.name and other.port in ((self.port,) if self.port else WEB_PORTS)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def short(self) -> str:
        """As it is shown and granted: without a port that is implied."""
        is_implied = self.port in WEB_PORTS and self.name != LOCALHOST
        return str(Host(self.name, None) if is_implied else self)


def is_link_local(address: str) -> bool:
    """Such addresses lead to a cloud's metadata service, and so to the machine's credentials."""
    with suppress(ValueError):
        parsed = ipaddress.ip_address(address)
        return (getattr(parsed, "ipv4_mapped", None) or parsed).is_link_local or str(
            parsed
        ) == "fd00:ec2::254"
    return False


def grantable(text: str) -> str:
    host = Host.parse(text)
    if is_link_local(host.name):
        raise ValueError("a link-local address cannot be granted")
    if host == (LOCALHOST, None):
        raise ValueError("name one port of this machine, such as localhost:5432")
    return str(host)
