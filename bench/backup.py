"""How fast a board is backed up and moved, and how soon one server hears of another's commit."""

import time
from contextlib import closing

from bench import Figure, p95
from tests.support.postgres import Postgres
from tests.support.server import Server
from tilldawn.core.home import Home
from tilldawn.db import Database
from tilldawn.db.backup import back_up
from tilldawn.db.dialects import dialect_for
from tilldawn.db.tables.journal import events
from tilldawn.db.transfer import transfer


def measure(folder, scale):
    postgres = Postgres()
    try:
        yield from copies(folder, postgres, int(50_000 * scale))
        yield wake_up(folder, postgres.new_database())
    finally:
        postgres.remove()


def copies(folder, postgres, count):
    home = Home(folder / "home")
    home.create()
    event = {"at": 1e9, "kind": "card.moved", "actor": "owner", "data": {"from": "ready", "to": "starting"}}
    with closing(Database(f"sqlite:///{home.database}")) as board:
        with board.dialect.writer.begin() as db:
            db.exec_driver_sql(board.dialect.begin_write)
            db.execute(events.insert(), [event] * count)
        began = time.perf_counter()
        back_up(home, board.dialect, folder / "backup.zip")
        yield Figure(f"backup of {count:,} events", time.perf_counter() - began, "s")
        with closing(dialect_for(postgres.new_database())) as target:
            began = time.perf_counter()
            transfer(board.dialect, target)
            yield Figure("db copy with verification", count / (time.perf_counter() - began), "rows/s")


def wake_up(folder, url):
    writing, reading = servers = [Server(folder / name) for name in ("writing", "reading")]
    try:
        for server in servers:
            server.start("--db", url, "--slots", 0)
        stream, times = filter(None, reading.api.stream(after=0)), []
        for _ in range(40):
            time.sleep(0.05)
            began = time.perf_counter()
            card = writing.add(run="true", draft=True)
            next(event for event in stream if event["card"] == card)
            times.append(time.perf_counter() - began)
        return Figure("request on one server to event on another, p95", p95(times) * 1000, "ms", at_most=250)
    finally:
        for server in servers:
            server.remove()
