import asyncio
import http.client
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilldawn.core.principal import OWNER
from tilldawn.journal.feed import MAX_BACKLOG, Notice


@pytest.mark.contract
def test_the_stream_skips_no_event_under_concurrent_writes(new_server, db_url):
    server = new_server().start("--db", db_url)
    stream = server.api.stream(after=0)
    next(stream)
    with ThreadPoolExecutor(8) as pool:
        cards = list(pool.map(lambda _: server.add(run=":"), range(60)))
    for card in cards:
        server.settled(card)
    stored = list(server.api.each("/api/events"))

    events = filter(None, stream)
    assert [next(events) for _ in stored] == stored


def test_the_stream_resumes_from_last_event_id(server):
    for _ in range(2):
        server.add(run=":", draft=True)
    first, second = server.api.get("/api/events", kind="card.added")["items"]
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {server.token}", "Last-Event-ID": str(second["id"] - 1)}
    connection.request("GET", "/api/stream", headers=headers)

    assert first["id"] < second["id"]
    assert (
        next(line for line in connection.getresponse() if line.startswith(b"id:"))
        == b"id: %d\r\n" % second["id"]
    )


@pytest.mark.contract
def test_a_reader_that_falls_behind_is_dropped(night):
    feed = night.server.core.feed

    async def fall_behind():
        reader = feed.follow(OWNER, after=0)
        await anext(reader)
        for _ in range(MAX_BACKLOG + 1):
            feed.publish(Notice("snapshot", None, "{}"))
        async with asyncio.timeout(60):
            return [item async for batch in reader for item in batch]

    assert not [item for item in night.do(fall_behind()) if isinstance(item, Notice)]
    assert feed.dropped == 1
