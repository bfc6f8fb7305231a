"""Fetching one URL, behind the address guard. Nothing else in the watches opens a connection."""

import asyncio
import os
import socket
import ssl
import time
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from ipaddress import ip_address
from typing import Any
from urllib import request as environment

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from tilldawn.clock import DAY, Clock, format_duration
from tilldawn.config.watches import WatchesSettings
from tilldawn.watches.content import Body
from tilldawn.watches.failure import Failure, Reason, Throttled
from tilldawn.watches.guard import Guard, host_of, literal, parse_url
from tilldawn.watches.records import Answer, Source, Validators

LARGEST_BODY = 10 << 20
MOST_REDIRECTS = 10
LONGEST_PAUSE = DAY
_REDIRECTS = (301, 302, 303, 307, 308)
_PACKED = ("gzip", "x-gzip", "deflate")
_UNASKED = ("br", "zstd", "compress")
_LOOKUPS_AT_ONCE = 500


class GuardedResolver(AbstractResolver):
    """The connection goes to the very addresses that were checked, so a second answer cannot differ."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # A lookup cannot be cancelled, and slow ones must not fill the threads that the server shares.
        self._threads = ThreadPoolExecutor(_LOOKUPS_AT_ONCE, "dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        lookup = self._threads.submit(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        try:
            found = await asyncio.wrap_future(lookup)
        except socket.gaierror as error:
            raise Failure(Reason.DNS, f"{host} cannot be looked up: {error.strerror}.") from None
        except UnicodeError:
            raise Failure(Reason.INVALID_URL, "The URL's host is no valid name.") from None
        addresses = [(kind, str(address[0])) for kind, *_, address in found]
        self._guard.check_addresses(host, [ip_address(address) for _, address in addresses])
        return [
            ResolveResult(
                hostname=host, host=address, port=port, family=kind, proto=0, flags=socket.AI_NUMERICHOST
            )
            for kind, address in addresses
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Fetcher:
    def __init__(self, settings: WatchesSettings, clock: Clock) -> None:
        self._clock, self._guard = clock, Guard(settings.allow)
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

    async def fetch(self, source: Source, known: Validators | None = None) -> Answer | None:
        """None if the server says that what is `known` still holds."""
        try:
            async with asyncio.timeout(source.fetch_timeout):
                return await self._follow(source, known)
        except TimeoutError:
            limit = format_duration(source.fetch_timeout)
            raise Failure(Reason.TIMEOUT, f"No complete answer came within {limit}.") from None
        except aiohttp.ClientError as error:
            raise _explained(error) from None

    def _vetted(self, text: str) -> URL:
        url = parse_url(text)
        self._guard.check_url(url)
        return url

    async def _follow(self, source: Source, known: Validators | None) -> Answer | None:
        url, secrets = self._vetted(source.url), source.headers
        for _ in range(MOST_REDIRECTS + 1):
            conditions = known.conditions() if known and known.url == str(url) else {}
            with self._waiting():
                response = await self._request(url, {**secrets, **conditions})
            async with response:
                if response.status == 200:
                    return await _answer(url, response)
                if response.status == 304 and conditions:
                    return None
                if response.status not in _REDIRECTS:
                    raise self._refusal(url, response)
                target = self._redirected(url, response.headers.get("Location"))
            if (target.scheme, host_of(target)) != (url.scheme, host_of(url)):
                secrets = {}  # for good: a stranger must not choose which of our URLs gets them
            url = target
        raise Failure(Reason.REDIRECT, f"The server redirected more than {MOST_REDIRECTS} times.")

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
            raise Failure(Reason.PROXY, f"The proxy answered {_status(error.status)}.") from None
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientConnectorDNSError, aiohttp.InvalidURL):
            raise Failure(Reason.PROXY, "The proxy cannot be reached.") from None

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """The last word, on what is really dialled: literals never reach the resolver."""
        family, kind, protocol, _, (address, *_) = target
        self._guard.check_addresses(address, [ip_address(address)])
        return socket.socket(family, kind, protocol)

    def _redirected(self, url: URL, location: str | None) -> URL:
        if not location:
            raise Failure(Reason.REDIRECT, "The server redirected without saying where to.")
        try:
            target = url.join(parse_url(location))
            self._guard.check_url(target)
        except Failure as failure:
            if failure.reason is Reason.INVALID_URL:
                raise Failure(Reason.REDIRECT, "The server redirected to no plain http(s) URL.") from None
            raise
        return target

    def _refusal(self, url: URL, response: aiohttp.ClientResponse) -> Failure:
        if response.status == 407:
            return Failure(Reason.PROXY, f"The proxy answered {_status(407)}.")
        said, now = f"The server answered {_status(response.status)}.", self._clock.now()
        if response.status in (429, 503) and (wait := _wait(response.headers.get("Retry-After", ""), now)):
            return Throttled(
                f"{said} It is left alone for {format_duration(wait)}.", host_of(url), now + wait
            )
        return Failure(Reason.HTTP_STATUS, said)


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


async def _answer(url: URL, response: aiohttp.ClientResponse) -> Answer:
    data = await _body(response)
    headers = response.headers
    modified = _plain(headers.get("Last-Modified"))
    # A page can change again within the second that it was served in, and keep its date.
    trusted = None if modified == headers.get("Date") else modified
    validators = Validators(str(url), _plain(headers.get("ETag")), trusted)
    return Answer(Body(data, headers.get("Content-Type"), validators.url), validators)


async def _body(response: aiohttp.ClientResponse) -> bytes:
    packing = response.headers.get("Content-Encoding", "").lower()
    if packing in _UNASKED:
        raise Failure(Reason.NETWORK, f"The answer is compressed with {packing}, which was not asked for.")
    parts, size = [], 0
    while size <= LARGEST_BODY and (part := await response.content.readany()):
        parts.append(part)
        size += len(part)
    data = b"".join(parts)
    if size <= LARGEST_BODY and packing in _PACKED:
        data = _inflated(data)
    if len(data) > LARGEST_BODY:
        raise Failure(Reason.TOO_LARGE, f"The answer is larger than {LARGEST_BODY >> 20} MiB.")
    return data


def _inflated(data: bytes) -> bytes:
    """Up to one byte past the limit. aiohttp would take a stream that was cut short for the whole."""
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        plain = stream.decompress(data, LARGEST_BODY + 1)
        if len(plain) > LARGEST_BODY or (stream.eof and not stream.unused_data):
            return plain
    raise Failure(Reason.NETWORK, "The compressed answer is damaged, or was cut short.")


def _plain(value: str | None) -> str | None:
    """A header's value, if it is fit to be stored and sent back."""
    return value if value and len(value) <= 1000 and value.isascii() and value.isprintable() else None


def _wait(retry_after: str, now: float) -> float | None:
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return min(float(retry_after), LONGEST_PAUSE)
        return max(0, min(parsedate_to_datetime(retry_after).timestamp() - now, LONGEST_PAUSE))
    return None


def _status(number: int) -> str:
    return f"{number} {responses.get(number, '')}".strip()


def _explained(error: aiohttp.ClientError) -> Failure:
    """In our own words, since aiohttp's quote what the server sent."""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as why):
            return Failure(Reason.TLS, f"The certificate was refused: {why.verify_message.rstrip('.')}.")
        case aiohttp.ClientSSLError():
            return Failure(Reason.TLS, f"No TLS connection to {error.host} could be agreed.")
        case aiohttp.InvalidURL():
            return Failure(Reason.INVALID_URL, "The URL cannot be fetched as it is written.")
        case aiohttp.ClientOSError(errno=int(number)):
            return Failure(Reason.NETWORK, f"The connection failed: {os.strerror(number)}.")
        case aiohttp.ClientConnectionError():
            return Failure(Reason.NETWORK, "The connection failed, or was closed without an answer.")
    return Failure(Reason.NETWORK, "The answer was cut short, or is not valid HTTP.")
