"""Relay addresses, and the invite that gives them to a new runner."""

import base64
import ipaddress
import re
import socket
from typing import Annotated, Self
from urllib.parse import urlsplit

import psutil
from pydantic import AfterValidator, Field, StringConstraints, ValidationError

from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Name, describe
from tilldawn.core.sockets import EVERY_ADDRESS
from tilldawn.relay.frames import FrameBody, HostName, UrlSafeText

MAX_URLS = 16
_INVITE = "tdi_"
_Key = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{43}$")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError("a relay's URL looks like wss://HOST:PORT")
    if parts.scheme == "ws" and not is_loopback(parts.hostname):
        raise ValueError("ws:// is for loopback only; use wss://")
    return url


class Address(FrameBody):
    """The URLs of one relay, and how to authenticate it."""

    urls: tuple[Annotated[str, AfterValidator(_validate_url)], ...] = Field(min_length=1, max_length=MAX_URLS)
    pin: UrlSafeText = ""
    """The digest of its certificate. Without one, the certificate is verified by the system's CAs."""
    token: UrlSafeText = Field(default="", repr=False)
    """Lets a server use the relay. Runners never get it."""

    @classmethod
    def of(cls, urls: list[str], pin: str, token: str) -> Self:
        try:
            return cls(urls=tuple(urls), pin=pin, token=token)
        except ValidationError as error:
            # A bad URL is also reported as a missing one.
            first = error.errors()[0]
            message = describe([{**first, "loc": () if first["type"] == "value_error" else first["loc"]}])
            raise Invalid("bad_relay", f"Bad relay address: {message}.") from None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `wss://TOKEN@HOST:PORT#PIN`."""
        url, _, pin = text.strip().partition("#")
        scheme, slashes, rest = url.partition("://")
        token, _, place = rest.rpartition("@")
        address = cls.of([scheme + slashes + place], pin, token)
        if not token:
            message = f"{address.urls[0]} lacks its token. Use the whole URL that `tilldawn relay up` prints."
            raise Invalid("bad_relay", message)
        return address

    def connection_urls(self) -> list[str]:
        """Each URL in the form that `parse` takes."""
        pin = f"#{self.pin}" if self.pin else ""
        return [url.replace("://", f"://{self.token}@", 1) + pin for url in self.urls]

    def for_runners(self) -> Self:
        return self.model_copy(update={"token": ""})


class Invite(FrameBody):
    """All that a new runner needs to join a network."""

    name: HostName
    is_pool: bool = False
    """Any number of machines can use it. `name` is then the pool's, and each runner names itself."""
    labels: list[Name] = []
    network: _Key
    """The public key of the servers."""
    secret: _Key = Field(repr=False)
    """The seed of a key that signs one machine's key."""
    relays: list[Address] = Field(min_length=1)

    def text(self) -> str:
        packed = self.model_dump_json(exclude_defaults=True).encode()
        return _INVITE + base64.urlsafe_b64encode(packed).rstrip(b"=").decode()

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            packed = "".join(text.split()).removeprefix(_INVITE)
            return cls.model_validate_json(base64.urlsafe_b64decode(packed + "=="))
        except ValueError:
            message = "The invite is incomplete. Copy all that `tilldawn runner invite` printed."
            raise Invalid("bad_invite", message) from None


def reachable_hosts(host: str) -> list[str]:
    """The host names, in URL form, under which a socket bound to `host` can be reached."""
    hosts = [host]
    if host in EVERY_ADDRESS:
        families = (socket.AF_INET, socket.AF_INET6) if host == "::" else (socket.AF_INET,)
        interfaces = psutil.net_if_addrs().values()
        found = [ipaddress.ip_address(a.address) for card in interfaces for a in card if a.family in families]
        outer = [str(ip) for ip in found if not ip.is_loopback and not ip.is_link_local]
        # The host name still works if the machine's address changes.
        hosts = [*outer[: MAX_URLS - 2], socket.gethostname(), "127.0.0.1"]
    return [f"[{host}]" if ":" in host else host for host in dict.fromkeys(hosts)]
