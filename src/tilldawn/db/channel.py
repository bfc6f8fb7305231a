"""PostgreSQL's LISTEN and NOTIFY, on a connection of their own."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine

from tilldawn.core.errors import Unavailable
from tilldawn.db.postgres import CONNECT_ARGUMENTS, give_up, time_limited

T = TypeVar("T")
TIMEOUT = 5.0


class _ListeningConnection(psycopg.AsyncConnection[Any]):
    async def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return await super().wait(time_limited(gen, TIMEOUT, give_up), *arguments, **options)


class NotifyChannel:
    """Carries hints between servers. One that is sent while a server is not connected never reaches it."""

    def __init__(self, engine: Engine) -> None:
        _, arguments = engine.dialect.create_connect_args(engine.url)
        self._arguments = {**arguments, **CONNECT_ARGUMENTS, "application_name": "tilldawn wake-ups"}
        self._connection: _ListeningConnection | None = None
        self._sender = secrets.token_hex(8)
        """Marks this server's hints. Behind a pooler, the database's process id would not."""
        self._watched: int | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    async def exchange(self, hint: str, on_message: Callable[[], None]) -> list[str]:
        """Sends `hint` unless it is empty, and returns those of others. Calls `on_message` when more come."""
        self._stop_watching()
        async with self._connected() as connection:
            if hint:
                await connection.execute("SELECT pg_notify('tilldawn', %s)", [f"{self._sender} {hint}"])
            heard = [notify.payload.partition(" ") async for notify in connection.notifies(timeout=0)]
            self._watch(connection.fileno(), on_message)
            return [text for sender, _, text in heard if sender != self._sender]

    async def close(self) -> None:
        self._stop_watching()
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[_ListeningConnection]:
        try:
            if self._connection is None:
                self._connection = await _ListeningConnection.connect(autocommit=True, **self._arguments)
                await self._connection.execute("LISTEN tilldawn")
            yield self._connection
        except psycopg.Error as error:
            await self.close()
            raise Unavailable(
                "database_unavailable", f"The database's notification channel failed: {error}"
            ) from None

    def _watch(self, socket: int, on_message: Callable[[], None]) -> None:
        def readable() -> None:
            self._stop_watching()
            on_message()

        self._watched = socket
        asyncio.get_running_loop().add_reader(socket, readable)

    def _stop_watching(self) -> None:
        if self._watched is not None:
            asyncio.get_running_loop().remove_reader(self._watched)
            self._watched = None
