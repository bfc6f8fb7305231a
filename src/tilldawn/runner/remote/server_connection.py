"""The one server that a runner works for. When that one fails to renew the lease, it asks the next."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from tilldawn.core.clock import backoff
from tilldawn.core.errors import UserError
from tilldawn.core.fields import Model
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.relay.client.dial import Lost
from tilldawn.runner.remote.lease import Lease, Moment
from tilldawn.runner.remote.wire import read_all

T = TypeVar("T")
log = logging.getLogger(__name__)

RENEWALS = 10
"""Within one lease."""
MAX_REST = 30.0
_PASSING = frozenset({"path_lost", "database_unavailable", "too_many_streams"})


class ServerConnection:
    def __init__(self, lease: Lease, paths: Callable[[], list[Channel]]) -> None:
        self._lease, self._paths = lease, paths
        self.path: Channel | None = None
        self.on_leaving: Callable[[], None] = lambda: None
        self._has_lease = asyncio.Event()
        self._news = asyncio.Event()
        self._timeout = MAX_REST
        self._is_closed = False

    def notice(self, path: Channel) -> None:
        """That a path has come or gone."""
        if self.path in (None, path):
            self._news.set()

    async def run(self) -> None:
        failures = 0
        while True:
            self._news.clear()
            if not (paths := self._paths()):
                await self._news.wait()
                continue
            self.path = paths[failures % len(paths)]
            try:
                await self._renew(self.path, "take")
                self._has_lease.set()
                failures = 0
                while True:
                    await self._rest(self._timeout / 3)
                    await self._renew(self.path, "renew")
            except (Lost, OSError) as error:
                if not (isinstance(error, Lost) and error.code == "path_lost"):
                    log.warning("The lease was not renewed: %s", str(error) or "the server did not answer")
            self.path, failures = None, failures + 1
            self._has_lease.clear()
            self.on_leaving()
            await self._rest(backoff(failures, 0.05, min(5, self._timeout / 3)))

    async def renewed(self) -> None:
        """Asks at once, since after a sleep the next renewal may still be seconds away."""
        while self._lease.has_lapsed() and not self._is_closed:
            if self._has_lease.is_set():
                self._news.set()
            await asyncio.sleep(0.1)

    def close(self) -> None:
        """Whatever waits for a server is refused."""
        self._is_closed = True
        self._has_lease.set()

    async def call(self, service: str, argument: Model, talk: Callable[[Stream], Awaitable[T]]) -> T:
        """Waits out any disconnection, so `talk` may be called again. Raises what the server refuses."""
        while True:
            await self._has_lease.wait()
            if self._is_closed:
                raise UserError("not_a_member", "This runner is no longer part of the network.")
            try:
                if self.path:
                    with self.path.open(service, argument.model_dump_json()) as stream:
                        return await talk(stream)
            except Lost as why:
                if why.code not in _PASSING:
                    raise UserError(why.code, why.detail) from None
            await asyncio.sleep(0.5)

    async def ask(self, service: str, argument: Model, body: bytes = b"") -> bytes:
        async def talk(stream: Stream) -> bytes:
            await stream.write(body)
            stream.end()
            return await read_all(stream)

        return await self.call(service, argument, talk)

    async def _renew(self, path: Channel, how: str) -> None:
        asked_at = Moment.now()
        async with asyncio.timeout(self._timeout):
            with path.open("lease", how) as stream:
                seconds = float(await stream.read())
        self._lease.extend(asked_at, seconds)
        self._timeout = min(MAX_REST, 3 * seconds / RENEWALS)

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()
