"""The migrations of triggers, on rows that an earlier schema stored."""

from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import JSON, Boolean, MetaData, String, select, text

from tilldawn.db import schema
from tilldawn.db.dialects import dialect_for
from tilldawn.db.tables import whole_schema
from tilldawn.notifications.outbox import ChannelCursor
from tilldawn.triggers.schedules.records import Schedule
from tilldawn.triggers.watches import baselines
from tilldawn.triggers.watches.parsing import compare
from tilldawn.triggers.watches.parsing.content import ResponseBody
from tilldawn.triggers.watches.records import Watch

TEMPLATE = {"prompt": "x", "project": "shop"}
WATCH = {"project": "shop", "state": "active", "card": TEMPLATE}
SCHEDULE = {"project": "shop", "template": TEMPLATE, "next_at": 5}
CARD = {"project": "shop", "state": "done", "created_at": 10}
ROWS = {
    "cards": [
        CARD | {"id": 1, "created_by": "watch old name"},
        CARD | {"id": 2, "created_by": "watch removed"},
        CARD | {"id": 3, "created_by": "watch news"},
        CARD | {"id": 4, "created_by": "schedule removed"},
        CARD | {"id": 5, "created_by": "schedule twin"},
        CARD | {"id": 6, "created_by": "schedule twin"},
        CARD | {"id": 7, "added_by_card": 4},
        CARD | {"id": 8, "added_by_card": 7},
        CARD | {"id": 9, "created_by": "owner"},
        CARD | {"id": 10, "added_by_card": 9},
        CARD | {"id": 11, "created_by": "watch news", "project": "other"},
    ],
    "watches": [
        WATCH | {"id": 1, "name": "new name", "claim": "server:1", "claimed_until": 99, "failures": 2},
        WATCH | {"id": 2, "name": "news", "limited": True},
    ],
    "polls": [{"watch": 1, "card": 1}, {"watch": 1}],
    "schedules": [
        SCHEDULE | {"id": 1, "name": "twin", "last_card": 5},
        SCHEDULE | {"id": 2, "name": "twin", "next_at": None},
    ],
    "events": [
        {"kind": "watch.polled", "card": 2, "data": {"watch": 7}},
        {"kind": "schedule.made_up", "card": 4, "data": {"schedule": 9}},
        {"kind": "schedule.made", "data": {"schedule": 3}},
    ],
    "channels": [{"digest": "d", "cursor": 3, "not_before": 50, "failures": 4}],
    "resting_hosts": [{"host": "site.test:80", "until": 60}],
}


def blank_row(table):
    blanks = {JSON: {}, Boolean: False, String: ""}
    return {
        column.name: next((blank for kind, blank in blanks.items() if isinstance(column.type, kind)), 0)
        for column in table.c
        if not column.nullable and column.name != "id"
    }


@pytest.mark.contract
def test_stored_triggers_channels_and_cards_are_migrated(db_url):
    with closing(dialect_for(db_url)) as dialect:
        with dialect.writer.begin() as db:
            whole_schema().drop_all(db)
            db.execute(text("DROP TABLE alembic_version"))
            command.upgrade(schema.alembic_config(db), "0003")
            (old := MetaData()).reflect(db)
            for name, rows in ROWS.items():
                for row in rows:
                    db.execute(old.tables[name].insert(), blank_row(old.tables[name]) | row)

        schema.upgrade(dialect)

        with dialect.reader.connect() as db:
            origins = dict(db.execute(text("SELECT id, origin FROM cards WHERE origin IS NOT NULL")).all())
            unlimited, limited = Watch.get(db, 1), Watch.get(db, 2)
            states = [Schedule.get(db, number).state for number in (1, 2)]
            channel = ChannelCursor.get(db, "d")
            delays = db.execute(select(whole_schema().tables["host_delays"])).all()

    of_watches = {1: "watch:1", 2: "watch:7", 3: "watch:2"}
    assert origins == of_watches | {4: "schedule:9", 5: "schedule:1", 7: "schedule:9", 8: "schedule:9"}
    assert (unlimited.principal.projects, limited.principal.projects) == (None, {"shop"})
    assert (unlimited.template, unlimited.failures) == (TEMPLATE, 2)
    assert (unlimited.holder, unlimited.held_until) == (None, 0)
    assert states == ["active", "paused"]
    assert (channel.cursor, channel.due_at, channel.failures, channel.held_until) == (3, 50, 4, 0)
    assert delays == [("site.test:80", 60)]


@pytest.mark.contract
def test_text_that_an_old_baseline_left_out_is_no_change(db_url):
    def read(price):
        page = f"<p>Price {price} today</p><noscript>Enable scripts</noscript>".encode()
        return compare.read(ResponseBody(page, "text/html", ""), watch.selector, baseline)

    with closing(dialect_for(db_url)) as dialect:
        with dialect.writer.begin() as db:
            whole_schema().drop_all(db)
            db.execute(text("DROP TABLE alembic_version"))
            command.upgrade(schema.alembic_config(db), "0001")
            (old := MetaData()).reflect(db)
            watches = old.tables["watches"]
            db.execute(watches.insert(), blank_row(watches) | WATCH | {"id": 1, "ignore": ["today"]})
            db.execute(old.tables["baselines"].insert(), {"watch": 1, "document": b"page\nPrice 10"})
        schema.upgrade(dialect)
        with dialect.reader.connect() as db:
            watch = Watch.get(db, 1)
            baseline = baselines.load(db, watch)

    assert (read(10).change, read(10).baseline) == (None, b"page\nPrice 10\nEnable scripts")
    assert read(12).change.diff == "-Price 10\n+Price 12"
