"""A server under load: a distant sibling, many streams, long lists, many scores and many parents."""

import resource
import selectors
import socket
import statistics
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from bench import NO_OP, Figure, post_all
from tests.support import eventually
from tests.support.database_link import DatabaseLink
from tests.support.ports import serving
from tests.support.postgres import Postgres
from tests.support.repos import Repo
from tests.support.server import Server


def measure(folder, scale):
    for part in (round_trips, distant_server, streams, long_prompts, long_list, many_parents):
        yield from part(folder / part.__name__, scale)


@contextmanager
def running(folder, *flags):
    server = Server(folder)
    try:
        yield server.start(*flags)
    finally:
        server.remove()


@contextmanager
def new_database():
    postgres = Postgres()
    try:
        yield postgres.new_database()
    finally:
        postgres.remove()


def cpu(server):
    """With that of the git processes which it has waited for."""
    return sum(psutil.Process(server.process.pid).cpu_times()[:4])


def own_children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def round_trips(folder, scale):
    def for_each(card, count):
        ended, before = server.log.count("run.ended"), link.round_trips
        post_all(server, "/api/cards", [card] * count)
        eventually(lambda: server.log.count("run.ended") == ended + count, 3600)
        return (link.round_trips - before) / count

    with (
        new_database() as url,
        serving(DatabaseLink(url)) as link,
        running(folder, "--db", link.url) as server,
    ):
        server.settled(server.add(run=":"))
        committing = {"prompt": "x", "run": "echo > file", "repo": str(Repo.create(folder / "repo"))}
        for kind, card, count in (("no-op", NO_OP, 200), ("committing", committing, 50)):
            name = f"round trips to PostgreSQL for each of {int(count * scale)} {kind} cards"
            yield Figure(name, for_each(card, int(count * scale)), "", at_most=25)


def distant_server(folder, scale):
    """Both servers have slots, and the distant one gets the cards that the near one has no room for."""

    def add_times():
        times = []
        for _ in range(int(100 * scale)):
            began = time.perf_counter()
            near.add(run="sleep 0.5")
            times.append(time.perf_counter() - began)
            time.sleep(0.1)
        return times

    with new_database() as url, running(folder / "near", "--db", url) as near:
        alone = add_times()
        with serving(DatabaseLink(url, delay=0.1)) as link, running(folder / "far", "--db", link.url) as far:
            beside = add_times()
            assert "run.ended" in far.log
    yield Figure("add on a server alone, median", statistics.median(alone) * 1000, "ms")
    for name, average in (("median", statistics.median), ("mean", statistics.mean)):
        ratio = average(beside) / average(alone)
        yield Figure(f"the same beside a server 100 ms from PostgreSQL, {name}", ratio, "times", at_most=2)


def streams(folder, scale):
    def cpu_per_card():
        before, count = cpu(server), int(100 * scale)
        for _ in range(count):
            server.settled(server.add(run=":"))
        return (cpu(server) - before) / count

    def connect():
        stream = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(server.url).port)))
        head = f"GET /api/stream HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n\r\n"
        stream.sendall(head.encode())
        assert stream.recv(12) == b"HTTP/1.1 200"
        return stream

    def read_all():
        while not done.is_set():
            for key, _ in readers.select(0.1):
                key.fileobj.recv(1 << 16)

    done = threading.Event()
    with running(folder) as server, ExitStack() as stack, closing(selectors.DefaultSelector()) as readers:
        alone = cpu_per_card()
        for _ in range(300):
            readers.register(connect(), selectors.EVENT_READ)
            connect()
        (reading := threading.Thread(target=read_all)).start()
        try:
            ratio = cpu_per_card() / alone
        finally:
            done.set()
            reading.join()
    yield Figure("server CPU for a card without streams", alone * 1000, "ms")
    yield Figure("the same with 300 streams that read and 300 that do not", ratio, "times", at_most=2)


def long_prompts(folder, scale):
    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    count = int(300 * min(scale, 3))
    with running(folder) as server:
        for _ in range(count):
            server.add("x" * (1 << 20), run=":", draft=True)
        before = peak()
        assert sum(len(card["prompt"]) for card in server.api.each("/api/cards")) == count << 20
        yield Figure(f"memory to list {count} cards with 1 MiB prompts", peak() - before, "MB", at_most=150)


def long_list(folder, scale):
    count = int(5000 * scale)
    with running(folder, "--slots", 0) as server:
        post_all(server, "/api/cards", [NO_OP] * count)
        before = cpu(server) + own_children_cpu()
        assert len(server.cli("ls").stdout.splitlines()) == count + 1
        used = cpu(server) + own_children_cpu() - before
    yield Figure(
        f"CPU for ls with {count} cards waiting, server and command", used, "s", at_most=1.5 * max(scale, 1)
    )


def many_parents(folder, scale):
    def child_of(parents):
        before = cpu(server)
        assert (
            server.settled(server.add(run="echo > child", repo=repo, after=parents), 3600)["state"]
            == "review"
        )
        return cpu(server) - before

    count = int(200 * min(scale, 5))
    with running(folder) as server:
        repo = Repo.create(folder / "repo")
        card = {"prompt": "x", "run": "echo > file$TILLDAWN_CARD", "repo": str(repo)}
        parents = [
            server.settled(each["id"], 3600)["id"] for each in post_all(server, "/api/cards", [card] * count)
        ]
        few, many = child_of(parents[: count // 10]), child_of(parents)
    yield Figure(f"CPU for a child of {count // 10} parents, server and git", few, "s")
    yield Figure("the same for ten times as many", many / few, "times", at_most=10)
