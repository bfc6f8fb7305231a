"""Connections to PostgreSQL, on which no call waits for ever."""

import select
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import DisconnectionError

T = TypeVar("T")

CONNECT_ARGUMENTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
    # Behind a pooler, the next transaction may get a connection that lacks the prepared statement.
    "prepare_threshold": None,
}
PROBE_AFTER = 2.0
PROBE_TIMEOUT = 3
"""In whole seconds, and at least 2, as libpq wants it."""


def time_limited(exchange: PQGen[T], every: float, check: Callable[[], None]) -> PQGen[T]:
    """Calls `check`, which may raise, each time that the exchange has lasted another `every` seconds."""
    due = time.monotonic() + every
    try:
        wanted = next(exchange)
        while True:
            ready = yield wanted
            if not ready and time.monotonic() >= due:
                check()
                due = time.monotonic() + every
            wanted = exchange.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


def give_up() -> None:
    raise ConnectionTimeout("The database does not answer.")


class WatchedConnection(psycopg.Connection[Any]):
    """Tells a slow query from a stalled link, which TCP cannot see if a proxy is in between."""

    probe: Callable[[], None] | None = None
    """Without one, silence ends a call after `PROBE_TIMEOUT`."""
    limit: float | None = None
    """For each call. None is for migrations and copies, which take as long as the board is large."""

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        began = time.monotonic()

        def check() -> None:
            if self.probe is None or (self.limit and time.monotonic() - began > self.limit):
                give_up()
            else:
                self.probe()

        every = PROBE_AFTER if self.probe else PROBE_TIMEOUT
        try:
            return super().wait(time_limited(gen, every, check), *arguments, **options)
        except ConnectionTimeout:
            self.pgconn.finish()
            raise


def engine(url: URL, connections: int) -> Engine:
    made = create_engine(
        url, pool_size=connections, max_overflow=0, hide_parameters=True, connect_args=CONNECT_ARGUMENTS
    )
    event.listen(made, "do_connect", _connect)
    event.listen(made, "checkout", _require_open)
    return made


def _connect(_dialect: object, _record: object, _: object, arguments: dict[str, Any]) -> WatchedConnection:
    connection = WatchedConnection.connect(**arguments)
    connection.probe = partial(_probe, arguments)
    # A pooler may pass on another client's notifications, which would pile up unread.
    connection.add_notify_handler(lambda _: None)
    return connection


def _probe(arguments: dict[str, Any]) -> None:
    """Raises `ConnectionTimeout` if a new connection gets no answer either."""
    arguments = arguments | {"connect_timeout": PROBE_TIMEOUT}
    try:
        with WatchedConnection.connect(**arguments, autocommit=True) as other:
            other.execute("SELECT 1")
    except ConnectionTimeout:
        give_up()
    except psycopg.Error:
        pass  # a refusal, such as for too many connections, is an answer


def _require_open(connection: WatchedConnection, *_: object) -> None:
    """An idle connection has something to read only if it was ended. A ping would cost a round trip."""
    poll = select.poll()
    if not connection.closed:
        poll.register(connection.fileno(), select.POLLIN)
    if connection.closed or poll.poll(0):
        raise DisconnectionError
