"""Fetching one URL, behind the address guard. Nothing else in the watches opens a connection."""

import asyncio
import os
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from ipaddress import ip_address
from typing import Any
from urllib import request as environment

import aiohttp
from yarl import URL

from tilldawn.config.watches import WatchesSettings
from tilldawn.core.clock import DAY, Clock, format_duration
from tilldawn.triggers.watches.failure import PollFailure, Reason, Throttled
from tilldawn.triggers.watches.fetching.address_guard import AddressGuard, host_of, ip_literal, parse_url
from tilldawn.triggers.watches.fetching.resolver import GuardedResolver
from tilldawn.triggers.watches.fetching.responses import read_page
from tilldawn.triggers.watches.records import FetchedPage, FetchTarget, Validators

MAX_REDIRECTS = 10
MAX_HEADER = 64 << 10
"""Content security policies outgrow the default."""
MAX_RETRY_AFTER = DAY
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpFetcher:
    """The HTTP client of the watches. It checks every URL, redirect and connection with the guard."""

    def __init__(self, settings: WatchesSettings, clock: Clock) -> None:
        self._clock, self._guard = clock, AddressGuard(settings.allow)
        self._resolver = GuardedResolver(self._guard)
        self._proxies = _proxies(settings.proxy)
        # An idle connection to each of a thousand hosts would use up the files that a process may open.
        reuse = {"force_close": True} if settings.host_gap else {"keepalive_timeout": 1}
        shared = {"ssl": _ssl_context(settings), **reuse}
        self._direct = _session(**shared, resolver=self._resolver, socket_factory=self._guarded_socket)
        # It connects only to the proxy, which the owner chose and which is usually private.
        self._proxied = _session(**shared)
        self._waiting_since: dict[object, float] = {}

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._resolver.close()

    def checked_host(self, url: str) -> str:
        return host_of(self._checked_url(url))

    def count_stalled(self, seconds: float) -> int:
        """How many requests have waited that long for response headers."""
        since = time.monotonic() - seconds
        return sum(began <= since for began in self._waiting_since.values())

    async def fetch(self, source: FetchTarget, known: Validators | None = None) -> FetchedPage | None:
        """None if the server answers 304 Not Modified to the `known` validators."""
        try:
            async with asyncio.timeout(source.fetch_timeout):
                return await self._follow_redirects(source, known)
        except TimeoutError:
            limit = format_duration(source.fetch_timeout)
            raise PollFailure(Reason.TIMEOUT, f"No complete answer came within {limit}.") from None
        except aiohttp.ClientError as error:
            raise _as_poll_failure(error) from None

    def _checked_url(self, text: str) -> URL:
        url = parse_url(text)
        self._guard.check_url(url)
        return url

    async def _follow_redirects(self, source: FetchTarget, known: Validators | None) -> FetchedPage | None:
        url, secrets = self._checked_url(source.url), source.headers
        for _ in range(MAX_REDIRECTS + 1):
            conditions = known.conditions() if known and known.url == str(url) else {}
            with self._waiting():
                response = await self._request(url, {**secrets, **conditions})
            async with response:
                if response.status == 200:
                    return await read_page(url, response)
                if response.status == 304 and conditions:
                    return None
                if response.status not in _REDIRECTS:
                    raise self._status_failure(url, response)
                target = self._redirect_target(url, response.headers.get("Location"))
            if (target.scheme, host_of(target)) != (url.scheme, host_of(url)):
                secrets = {}  # permanently: another origin must not choose which URL gets them
            url = target
        raise PollFailure(Reason.REDIRECT, f"The server redirected more than {MAX_REDIRECTS} times.")

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiting_since[request := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._waiting_since[request]

    async def _request(self, url: URL, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        proxy, host = self._proxies.get(url.scheme), url.raw_host or ""
        if not proxy or environment.proxy_bypass_environment(host_of(url), self._proxies):  # type: ignore[attr-defined]
            return await self._direct.get(url, headers=headers, allow_redirects=False)
        if not ip_literal(host):
            await self._resolver.resolve(host)
        try:
            return await self._proxied.get(url, headers=headers, allow_redirects=False, proxy=proxy)
        except aiohttp.ClientHttpProxyError as error:
            raise PollFailure(Reason.PROXY, f"The proxy answered {_status(error.status)}.") from None
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientConnectorDNSError, aiohttp.InvalidURL):
            raise PollFailure(Reason.PROXY, "The proxy cannot be reached.") from None

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """A final check of the address being connected to, because IP literals bypass the resolver."""
        family, kind, protocol, _, (address, *_) = target
        self._guard.check_addresses(address, [ip_address(address)])
        return socket.socket(family, kind, protocol)

    def _redirect_target(self, url: URL, location: str | None) -> URL:
        if not location:
            raise PollFailure(Reason.REDIRECT, "The server redirected without saying where to.")
        try:
            target = url.join(parse_url(location))
            self._guard.check_url(target)
        except PollFailure as failure:
            if failure.reason is Reason.INVALID_URL:
                raise PollFailure(Reason.REDIRECT, "The redirect is not to a valid http(s) URL.") from None
            raise
        return target

    def _status_failure(self, url: URL, response: aiohttp.ClientResponse) -> PollFailure:
        if response.status == 407:
            return PollFailure(Reason.PROXY, f"The proxy answered {_status(407)}.")
        detail, now = f"The server answered {_status(response.status)}.", self._clock.now()
        if response.status in (429, 503) and (
            wait := _parse_retry_after(response.headers.get("Retry-After", ""), now)
        ):
            return Throttled(
                f"{detail} The host is not polled for {format_duration(wait)}.", host_of(url), now + wait
            )
        return PollFailure(Reason.HTTP_STATUS, detail)


def _session(**connector: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, use_dns_cache=False, **connector),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "Mozilla/5.0 (compatible; tilldawn)", "Accept-Encoding": "gzip"},
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),
        max_field_size=MAX_HEADER,
    )


def _ssl_context(settings: WatchesSettings) -> ssl.SSLContext | bool:
    if not settings.ca_file:
        return True
    context = ssl.create_default_context()
    context.load_verify_locations(settings.ca_file)
    return context


def _proxies(setting: str) -> dict[str, str]:
    """By scheme, and the exceptions under "no"."""
    if setting == "direct":
        return {}
    found = environment.getproxies_environment()
    chosen = {kind: found.get(kind) if setting == "env" else setting for kind in ("http", "https")}
    named = {kind: url if "://" in url else f"http://{url}" for kind, url in chosen.items() if url}
    return named | {"no": found.get("no", "")}


def _parse_retry_after(retry_after: str, now: float) -> float | None:
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return min(float(retry_after), MAX_RETRY_AFTER)
        return max(0, min(parsedate_to_datetime(retry_after).timestamp() - now, MAX_RETRY_AFTER))
    return None


def _status(number: int) -> str:
    return f"{number} {responses.get(number, '')}".strip()


def _as_poll_failure(error: aiohttp.ClientError) -> PollFailure:
    """Uses fixed messages, because aiohttp's messages quote what the server sent."""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as why):
            return PollFailure(Reason.TLS, f"The certificate was refused: {why.verify_message.rstrip('.')}.")
        case aiohttp.ClientSSLError():
            return PollFailure(Reason.TLS, f"The TLS handshake with {error.host} failed.")
        case aiohttp.InvalidURL():
            return PollFailure(Reason.INVALID_URL, "The URL cannot be fetched as it is written.")
        case aiohttp.ClientOSError(errno=int(number)):
            return PollFailure(Reason.NETWORK, f"The connection failed: {os.strerror(number)}.")
        case aiohttp.ClientConnectionError():
            return PollFailure(Reason.NETWORK, "The connection failed, or was closed without an answer.")
    return PollFailure(Reason.NETWORK, "The answer was cut short, or is not valid HTTP.")
