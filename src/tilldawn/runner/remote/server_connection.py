"""The server that a runner works for. If it fails to renew the lease, the runner tries the next."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from tilldawn.core.clock import backoff
from tilldawn.core.errors import UserError
from tilldawn.core.fields import Model
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.relay.errors import ConnectionLost
from tilldawn.runner.remote.lease import Lease, Timestamp
from tilldawn.runner.remote.wire import read_all

T = TypeVar("T")
log = logging.getLogger(__name__)

RENEWALS = 10
"""Renewals per lease period."""
MAX_TIMEOUT = 30.0
_TRANSIENT_CODES = frozenset({"path_lost", "database_unavailable", "too_many_streams"})


class ServerConnection:
    """Holds a lease from one server at a time, and makes requests to that server."""

    def __init__(self, lease: Lease, on_server_lost: Callable[[], None]) -> None:
        self._lease, self._on_server_lost = lease, on_server_lost
        self._channels: list[Channel] = []
        """One for each reachable server, oldest first."""
        self.channel: Channel | None = None
        self._has_lease = asyncio.Event()
        self._changed = asyncio.Event()
        self._timeout = MAX_TIMEOUT
        self._is_closed = False
        self._requests: dict[asyncio.Timeout, Channel] = {}

    @property
    def has_lease(self) -> bool:
        return self._has_lease.is_set()

    def on_open(self, channel: Channel) -> None:
        self._channels.append(channel)
        if self.channel is None:
            self._changed.set()

    def on_lost(self, channel: Channel) -> None:
        self._channels.remove(channel)
        if self.channel in (None, channel):
            self._changed.set()

    async def run(self) -> None:
        failures = 0
        while True:
            self._changed.clear()
            if not self._channels:
                await self._changed.wait()
                continue
            self.channel = self._channels[failures % len(self._channels)]
            try:
                await self._renew(self.channel, "take")
                self._has_lease.set()
                self._abandon_requests_to_others()
                failures = 0
                while True:
                    await self._sleep(self._timeout / 3)
                    await self._renew(self.channel, "renew")
            except (ConnectionLost, OSError) as error:
                if not (isinstance(error, ConnectionLost) and error.code == "path_lost"):
                    log.warning("The lease was not renewed: %s", str(error) or "the server did not answer")
            self.channel, failures = None, failures + 1
            self._has_lease.clear()
            self._on_server_lost()
            await self._sleep(backoff(failures, 0.05, min(5, self._timeout / 3)))

    async def wait_until_renewed(self) -> None:
        """Renews at once, since after a sleep the next regular renewal may be seconds away."""
        while self._lease.has_expired() and not self._is_closed:
            if self._has_lease.is_set():
                self._changed.set()
            await asyncio.sleep(0.1)

    def close(self) -> None:
        """Makes all pending and future requests fail."""
        self._is_closed = True
        self._has_lease.set()

    async def call(self, service: str, argument: Model, exchange: Callable[[Stream], Awaitable[T]]) -> T:
        """Retries through disconnections, so `exchange` may run again. Raises the server's errors."""
        while True:
            await self._has_lease.wait()
            if self._is_closed:
                raise UserError("not_a_member", "This runner is no longer part of the network.")
            try:
                if channel := self.channel:
                    async with self._until_abandoned(channel):
                        with channel.open(service, argument.model_dump_json()) as stream:
                            return await exchange(stream)
            except ConnectionLost as why:
                if why.code not in _TRANSIENT_CODES:
                    raise UserError(why.code, why.detail) from None
            await asyncio.sleep(0.5)

    async def ask(self, service: str, argument: Model, body: bytes = b"") -> bytes:
        async def exchange(stream: Stream) -> bytes:
            await stream.write(body)
            stream.end()
            return await read_all(stream)

        return await self.call(service, argument, exchange)

    @asynccontextmanager
    async def _until_abandoned(self, channel: Channel) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as request:
                self._requests[request] = channel
                yield
        except TimeoutError:
            if not request.expired():
                raise
        finally:
            self._requests.pop(request, None)

    def _abandon_requests_to_others(self) -> None:
        """A server that failed to renew the lease may never answer them, so they go to the new one."""
        for request in [each for each, channel in self._requests.items() if channel is not self.channel]:
            del self._requests[request]
            request.reschedule(0)

    async def _renew(self, channel: Channel, how: str) -> None:
        asked_at = Timestamp.now()
        async with asyncio.timeout(self._timeout):
            with channel.open("lease", how) as stream:
                seconds = float(await stream.read())
        self._lease.extend(asked_at, seconds)
        self._timeout = min(MAX_TIMEOUT, 3 * seconds / RENEWALS)

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()
