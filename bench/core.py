"""How fast cards start and pass through a real server, and what it costs at rest."""

import http.client
import json
import os
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing

import psutil

from bench import NO_OP, Figure, beside, drain
from tests.support.repos import Repo
from tests.support.server import Server


def measure(folder, scale):
    server = Server(folder).start()
    try:
        yield from at_rest(server)
        yield Figure("request to process start, median", start_latency(server) * 1000, "ms", at_most=30)
        count = int(1000 * scale)
        # In turns, since the disk's speed changes from one second to the next.
        rounds = [
            (drain(server, NO_OP, count, "done"), spawn_and_two_commits(folder / f"bare{number}.db", count))
            for number in range(3)
        ]
        rate, bare = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"no-op cards on 4 slots, {count} at a time", rate, "cards/s", at_least=150)
        yield beside("  against a spawn and two commits", rate, bare, "cards/s", "bare", at_least=0.2)
        repo = Repo.create(folder / "repo")
        yield Figure("tilldawn add in a repository, median", add_time(server, repo) * 1000, "ms", at_most=150)
    finally:
        server.remove()


def at_rest(server, seconds=30):
    time.sleep(2)
    processes = [process := psutil.Process(server.process.pid), *process.children()]
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(seconds)
    used = sum(sum(each.cpu_times()[:2]) for each in processes) - before
    yield Figure("idle server and fork server, CPU", used / seconds * 100, "% of core", at_most=0.5)
    memory = sum(each.memory_info().rss for each in processes)
    yield Figure("idle server and fork server, resident memory", memory / 1e6, "MB", at_most=120)


def start_latency(server):
    """Until the card's shell has written to a FIFO."""
    os.mkfifo(fifo := server.folder / "started")
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
    times = []
    for _ in range(50):
        began = time.perf_counter()
        connection.request(
            "POST", "/api/cards", json.dumps({"prompt": "x", "run": f"echo > {fifo}"}), headers
        )
        fifo.read_bytes()
        times.append(time.perf_counter() - began)
        server.settled(json.load(connection.getresponse())["id"])
    return statistics.median(times)


def spawn_and_two_commits(database, count):
    """The least that a durable queue does for a job: it records the start, runs it, and records the end."""
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE jobs (state)")
        began = time.perf_counter()
        for _ in range(count):
            job = db.execute("INSERT INTO jobs VALUES ('running')").lastrowid
            subprocess.run(["sh", "-c", ":"], check=True)
            db.execute("UPDATE jobs SET state = 'done' WHERE rowid = ?", [job])
        return count / (time.perf_counter() - began)


def add_time(server, repo):
    times = []
    for _ in range(20):
        began = time.perf_counter()
        server.cli("add", "x", "--run", ":", "--draft", cwd=repo)
        times.append(time.perf_counter() - began)
    return statistics.median(times)
