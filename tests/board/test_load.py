"""Work that must not grow with the board, counted in rows, statements and bytes."""

import asyncio
import json
from contextlib import AsyncExitStack, aclosing

import pytest
from alembic import command
from sqlalchemy import event, select, text

from tilldawn.board.cards import scores
from tilldawn.board.records import Card, Run
from tilldawn.cli.output import MAX_WRAPPED_ROWS, print_table
from tilldawn.core.errors import TooManyRequests
from tilldawn.core.principal import OWNER, Principal
from tilldawn.db import schema
from tilldawn.db.tables import board as tables
from tilldawn.journal import feed as feeds
from tilldawn.runner.steps.score import ScoreResult


def follow(night, principals, then):
    """Opens a stream for each, calls `then`, and returns what each gets up to the event `last`."""
    feed = night.server.core.feed

    async def read(stream):
        seen = []
        while '"last"' not in "".join(seen[-1:]):
            seen += [item.json for item in await anext(stream)]
        return seen

    async def run():
        await night.journal.write(lambda tx: tx.emit("first", "shop"))
        async with asyncio.timeout(60), AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(aclosing(feed.follow(each, 0))) for each in principals]
            await asyncio.gather(*map(anext, streams))
            await then()
            await night.journal.write(lambda tx: tx.emit("last", "shop"))
            return await asyncio.gather(*map(read, streams))

    return night.do(run())


def test_streams_share_their_queries_but_not_their_projects(night):
    limited, queries = Principal("ann", projects=frozenset({"shop"})), []

    async def commit():
        engine = night.journal.database.dialect.reader
        event.listen(engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
        for project in ("shop", "secret", None) * 3:
            await night.journal.write(lambda tx, project=project: tx.emit("tick", project))

    seen = follow(night, [OWNER, limited] * 100, commit)
    assert [len(each) for each in seen] == [10, 4] * 100
    assert all('"project":"shop"' in line for line in seen[1])
    assert sum("events.data" in query for query in queries) <= 11


def test_a_stream_that_is_further_behind_than_memory_reaches_misses_nothing(night):
    count = 2 * feeds.RECENT

    async def commit():
        await night.journal.write(lambda tx: [tx.emit("tick", number=n) for n in range(count)])
        while night.server.core.feed._recent_after < feeds.PAGE:
            await asyncio.sleep(0.01)

    [seen] = follow(night, [OWNER], commit)
    assert [json.loads(line)["data"].get("number") for line in seen] == [*range(count), None]


def test_streams_are_limited_in_all_and_for_each_token(night, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_READERS", 3)
    monkeypatch.setattr(feeds, "MAX_READERS_OF_TOKEN", 2)
    feed, ann = night.server.core.feed, Principal("ann")

    async def refuse_ann():
        feed.require_room(OWNER)
        with pytest.raises(TooManyRequests):
            feed.require_room(ann)

    async def refuse_everyone():
        answer = await night._http.get(
            "/api/stream", headers={"Authorization": f"Bearer {night.server.token}"}
        )
        assert (answer.status_code, answer.json()["code"]) == (429, "too_many_streams")

    follow(night, [ann, ann], refuse_ann)
    follow(night, [OWNER] * 3, refuse_everyone)


@pytest.mark.contract
@pytest.mark.parametrize("path", ["/api/cards", "/api/plans", "/api/schedules"])
def test_a_page_of_long_prompts_ends_early_and_the_next_goes_on(night, repo, monkeypatch, path):
    monkeypatch.setattr("tilldawn.api.page_size.MAX_PAGE_BYTES", 25_000)
    for length in (10_000, 10_000, 10_000, 30_000, 1, 1):
        card = {"prompt": "x" * length, "agent": "claude", "repo": str(repo)}
        night.post(path, {"cron": "0 3 * * *", "card": card} if "schedules" in path else card)
    pages, after = [], 0
    while after is not None:
        page = night.get(f"{path}?after={after}")
        pages, after = [*pages, [item["id"] for item in page["items"]]], page["next"]
    assert pages == [[1, 2], [3], [4], [5, 6]]
    assert len(night.get("/api/cards?brief=true")["items"]) == (0 if "schedules" in path else 6)


def score(night, card_id, values):
    def record(tx):
        card = Card.get(tx.db, card_id)
        run = Run.latest(tx.db, card)
        for value in values:
            scores.record(tx, card, run, ScoreResult(value=value))

    night.write(record)


@pytest.mark.contract
def test_an_agent_is_told_the_best_of_each_card_with_its_command(night):
    night.runner.slots = 5
    night.restart()
    high, low, rival = (night.add(run=":", score="m", lower_is_better=flag) for flag in (False, True, False))
    others = night.add(run=":", score="other"), night.add(run=":", score="m", project="other")
    for card, values in {
        high: [3, 9, None, *[4] * 10],
        low: [5, 1],
        rival: [9],
        **dict.fromkeys(others, (99, -99)),
    }.items():
        score(night, card, values)

    def told(card):
        lines = night.read(lambda db: scores.standing(db, Card.get(db, card))).splitlines()
        return [line.partition(", at")[0] for line in lines if not line.startswith("- ")][1:]

    board = "The leaderboard:"
    assert told(high) == [
        "Your best is 9.0",
        board,
        "1. card 1 (you): 9.0",
        "2. card 3: 9.0",
        "3. card 2: 5.0",
    ]
    assert told(low) == [
        "Your best is 1.0",
        board,
        "1. card 2 (you): 1.0",
        "2. card 1: 3.0",
        "3. card 3: 9.0",
    ]


def test_the_work_of_a_scored_start_does_not_grow_with_the_scores(night):
    def steps(db):
        """Of SQLite's virtual machine, which takes some for each row that it looks at."""
        card, taken, driver = Card.get(db, cards[0]), [], db.connection.driver_connection
        driver.set_progress_handler(lambda: taken.append(1), 1)
        assert scores.first(db, card) and "The leaderboard" in scores.standing(db, card)
        driver.set_progress_handler(None, 1)
        return len(taken)

    night.runner.slots = 30
    night.restart()
    cards = [night.add(run=":", score="m") for _ in range(30)]
    for card in cards[:12]:
        score(night, card, range(12))
    night.read(steps)
    few = night.read(steps)
    for card in cards:
        score(night, card, range(100))
    assert night.read(steps) <= few * 1.2


def test_a_long_table_looks_like_a_short_one(capsys):
    rows = [[7, ("ready", "green"), "日本 [b]x[/b] \x1b[2J", None, "why"], [1234, "", "a", "b", ""]]
    print_table(list("ABCDE"), rows)
    heading, *short = capsys.readouterr().out.splitlines()
    print_table(list("ABCDE"), rows * MAX_WRAPPED_ROWS)
    assert capsys.readouterr().out.splitlines() == [heading, *short * MAX_WRAPPED_ROWS]


@pytest.mark.contract
def test_scores_from_before_the_rankings_are_ranked(night):
    def rankings(db):
        return sorted(db.execute(select(tables.rankings)).all())

    def migrate(db):
        tables.rankings.drop(db)
        db.execute(text("UPDATE alembic_version SET version_num = '0012'"))
        command.upgrade(schema.alembic_config(db), "0013")

    for values in ([3, 9, None, 9, 3], [-1.5]):
        score(night, night.add(run=":", score="métrique"), values)
    recorded = night.read(rankings)
    with night.journal.database.dialect.writer.begin() as db:
        migrate(db)
    assert len(recorded) == 4 and night.read(rankings) == recorded
