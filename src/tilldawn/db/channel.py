"""PostgreSQL's LISTEN and NOTIFY, on a connection of their own."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import psycopg
from sqlalchemy import Engine

from tilldawn.core.errors import Unavailable
from tilldawn.db.dialects import POSTGRES_TIMEOUTS

_Connection = psycopg.AsyncConnection[tuple[object, ...]]


class NotifyChannel:
    """Carries hints between servers. One that is sent while a server is not connected never reaches it."""

    def __init__(self, engine: Engine) -> None:
        _, arguments = engine.dialect.create_connect_args(engine.url)
        self._arguments = {**arguments, **POSTGRES_TIMEOUTS, "application_name": "tilldawn wake-ups"}
        self._connection: _Connection | None = None
        self._watched: int | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    async def exchange(self, hint: str, on_message: Callable[[], None]) -> list[str]:
        """Sends `hint` unless it is empty, and returns those of others. Calls `on_message` when more come."""
        self._stop_watching()
        async with self._connected() as connection:
            if hint:
                await connection.execute("SELECT pg_notify('tilldawn', %s)", [hint])
            own = connection.info.backend_pid
            hints = [notify.payload async for notify in connection.notifies(timeout=0) if notify.pid != own]
            self._watch(connection.fileno(), on_message)
            return hints

    async def close(self) -> None:
        self._stop_watching()
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[_Connection]:
        try:
            if self._connection is None:
                self._connection = await psycopg.AsyncConnection.connect(autocommit=True, **self._arguments)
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
