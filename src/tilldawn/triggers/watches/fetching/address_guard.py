"""The address guard: which URLs and addresses may be fetched."""

import re
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from tilldawn.triggers.watches.failure import PollFailure, Reason

Address = IPv4Address | IPv6Address

# A table of our own: `is_global` lets multicast and site-local addresses through, and varies by release.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT, and overlay networks
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved, broadcast
        "::/3",  # this and the next two: all but global unicast
        "4000::/2",
        "8000::/1",
        "2001::/23",  # Teredo among others
        "2001:db8::/32",
        "3fff::/20",
    )
]
_ESCAPED = re.compile(r"[!-~]+")
_NAT64 = IPv6Network("64:ff9b::/96")


class AddressGuard:
    """Prevents server-side request forgery: only public or explicitly allowed addresses may be fetched."""

    def __init__(self, allow: Sequence[IPv4Network | IPv6Network]) -> None:
        self._allow = allow

    def permits(self, address: Address) -> bool:
        address = _unwrapped(address)
        return any(address in net for net in self._allow) or not any(address in net for net in _NOT_PUBLIC)

    def check_addresses(self, host: str, addresses: Iterable[Address]) -> None:
        """Rejects the host if any of its addresses is private."""
        for address in addresses:
            if not self.permits(address):
                subject = f"{host} is" if host == str(address) else f"{host} leads to {address},"
                raise PollFailure(
                    Reason.SSRF_BLOCKED,
                    f"{subject} a private address. To fetch it, add its network to `allow` under [watches] "
                    "in config.toml, and restart the server.",
                )

    def check_url(self, url: URL) -> None:
        """The checks that need no DNS lookup. Fetch this same `url` object, so it is not parsed twice."""
        if url.scheme not in ("http", "https") or not (host := url.raw_host):
            raise PollFailure(Reason.INVALID_URL, "The URL must begin with http:// or https:// and a host.")
        if address := ip_literal(host):
            self.check_addresses(host, [address])
            if address.version == 4 and host != str(address):
                raise PollFailure(Reason.INVALID_URL, f"Write the address as {address}.")
        if url.raw_user or url.raw_password:
            raise PollFailure(
                Reason.INVALID_URL,
                "A URL is shown to others, so it cannot hold a login. Give an Authorization header instead.",
            )


def parse_url(text: str) -> URL:
    try:
        url = URL(text)
        if any(letter.isspace() for letter in url.host or "") or url.explicit_port == 0:
            raise ValueError
        if "%" not in text or not _ESCAPED.fullmatch(text):
            return url
        # Normalising would undo needless escapes, which a signed URL depends on.
        written = URL(text, encoded=True)
        path, query = written.raw_path, written.raw_query_string
        return URL.build(
            scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
        )
    except ValueError:
        raise PollFailure(Reason.INVALID_URL, "The URL's host or port is malformed.") from None


def host_of(url: URL) -> str:
    """The key for per-host rate limiting."""
    return f"{url.raw_host}:{url.port}"


@lru_cache(maxsize=1024)
def ip_literal(host: str) -> Address | None:
    """Parses an IP address, including legacy forms that resolvers accept, such as 127.1 and 0x7f000001."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.rstrip(".")))
    return None


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
