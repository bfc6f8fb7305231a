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
from tilldawn.triggers.watches.fetching.address_guard import AddressGuard, host_of, literal, parse_url
from tilldawn.triggers.watches.fetching.resolver import GuardedResolver
from tilldawn.triggers.watches.fetching.responses import read_answer
from tilldawn.triggers.watches.records import FetchedPage, FetchTarget, Validators

MAX_REDIRECTS = 10
MAX_PAUSE = DAY
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpFetcher:
    def __init__(self, settings: WatchesSettings, clock: Clock) -> None:
        self._clock, self._guard = clock, AddressGuard(settings.allow)
        self._resolver = GuardedResolver(self._guard)
        self._proxies = _proxies(settings.proxy)
        # An idle connection to each of a thousand hosts would use up the files that a process may open.
        reuse = {"force_close": True} if settings.host_gap else {"keepalive_timeout": 1}
        shared = {"ssl": _trust(settings), **reuse}
        self._direct = _session(**shared, resolver=self._resolver, socket_factory=self._guarded_socket)
        # It dials only the proxy, which the owner chose and which is usually private.
        self._proxied = _session(**shared)
        self._unanswered: dict[object, float] = {}

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._resolver.close()

    def vetted_host(self, url: str) -> str:
        return host_of(self._vetted(url))

    def unanswered(self, seconds: float) -> int:
        """How many requests have waited that long for their answer to begin."""
        since = time.monotonic() - seconds
        return sum(began <= since for began in self._unanswered.values())

    async def fetch(self, source: FetchTarget, known: Validators | None = None) -> FetchedPage | None:
        """None if the server says that what is `known` still holds."""
        try:
            async with asyncio.timeout(source.fetch_timeout):
                return await self._follow(source, known)
        except TimeoutError:
            limit = format_duration(source.fetch_timeout)
            raise PollFailure(Reason.TIMEOUT, f"No complete answer came within {limit}.") from None
        except aiohttp.ClientError as error:
            raise _explained(error) from None

    def _vetted(self, text: str) -> URL:
        url = parse_url(text)
        self._guard.check_url(url)
        return url

    async def _follow(self, source: FetchTarget, known: Validators | None) -> FetchedPage | None:
        url, secrets = self._vetted(source.url), source.headers
        for _ in range(MAX_REDIRECTS + 1):
            conditions = known.conditions() if known and known.url == str(url) else {}
            with self._waiting():
                response = await self._request(url, {**secrets, **conditions})
            async with response:
                if response.status == 200:
                    return await read_answer(url, response)
                if response.status == 304 and conditions:
                    return None
                if response.status not in _REDIRECTS:
                    raise self._refusal(url, response)
                target = self._redirected(url, response.headers.get("Location"))
            if (target.scheme, host_of(target)) != (url.scheme, host_of(url)):
                secrets = {}  # for good: a stranger must not choose which of our URLs gets them
            url = target
        raise PollFailure(Reason.REDIRECT, f"The server redirected more than {MAX_REDIRECTS} times.")

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._unanswered[request := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._unanswered[request]

    async def _request(self, url: URL, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        proxy, host = self._proxies.get(url.scheme), url.raw_host or ""
        if not proxy or environment.proxy_bypass_environment(host_of(url), self._proxies):  # type: ignore[attr-defined]
            return await self._direct.get(url, headers=headers, allow_redirects=False)
        if not literal(host):
            await self._resolver.resolve(host)
        try:
            return await self._proxied.get(url, headers=headers, allow_redirects=False, proxy=proxy)
        except aiohttp.ClientHttpProxyError as error:
            raise PollFailure(Reason.PROXY, f"The proxy answered {_status(error.status)}.") from None
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientConnectorDNSError, aiohttp.InvalidURL):
            raise PollFailure(Reason.PROXY, "The proxy cannot be reached.") from None

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """The last word, on what is really dialled: literals never reach the resolver."""
        family, kind, protocol, _, (address, *_) = target
        self._guard.check_addresses(address, [ip_address(address)])
        return socket.socket(family, kind, protocol)

    def _redirected(self, url: URL, location: str | None) -> URL:
        if not location:
            raise PollFailure(Reason.REDIRECT, "The server redirected without saying where to.")
        try:
            target = url.join(parse_url(location))
            self._guard.check_url(target)
        except PollFailure as failure:
            if failure.reason is Reason.INVALID_URL:
                raise PollFailure(Reason.REDIRECT, "The server redirected to no plain http(s) URL.") from None
            raise
        return target

    def _refusal(self, url: URL, response: aiohttp.ClientResponse) -> PollFailure:
        if response.status == 407:
            return PollFailure(Reason.PROXY, f"The proxy answered {_status(407)}.")
        said, now = f"The server answered {_status(response.status)}.", self._clock.now()
        if response.status in (429, 503) and (wait := _wait(response.headers.get("Retry-After", ""), now)):
            return Throttled(
                f"{said} It is left alone for {format_duration(wait)}.", host_of(url), now + wait
            )
        return PollFailure(Reason.HTTP_STATUS, said)


def _session(**connector: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, use_dns_cache=False, **connector),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "Mozilla/5.0 (compatible; tilldawn)", "Accept-Encoding": "gzip"},
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),
        max_field_size=64 << 10,  # content security policies outgrow the default
    )


def _trust(settings: WatchesSettings) -> ssl.SSLContext | bool:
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


def _wait(retry_after: str, now: float) -> float | None:
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return min(float(retry_after), MAX_PAUSE)
        return max(0, min(parsedate_to_datetime(retry_after).timestamp() - now, MAX_PAUSE))
    return None


def _status(number: int) -> str:
    return f"{number} {responses.get(number, '')}".strip()


def _explained(error: aiohttp.ClientError) -> PollFailure:
    """In our own words, since aiohttp's quote what the server sent."""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as why):
            return PollFailure(Reason.TLS, f"The certificate was refused: {why.verify_message.rstrip('.')}.")
        case aiohttp.ClientSSLError():
            return PollFailure(Reason.TLS, f"No TLS connection to {error.host} could be agreed.")
        case aiohttp.InvalidURL():
            return PollFailure(Reason.INVALID_URL, "The URL cannot be fetched as it is written.")
        case aiohttp.ClientOSError(errno=int(number)):
            return PollFailure(Reason.NETWORK, f"The connection failed: {os.strerror(number)}.")
        case aiohttp.ClientConnectionError():
            return PollFailure(Reason.NETWORK, "The connection failed, or was closed without an answer.")
    return PollFailure(Reason.NETWORK, "The answer was cut short, or is not valid HTTP.")
