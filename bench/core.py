"""How fast cards start and pass through a real server, and what it costs at rest."""

import http.client
import json
import os
import statistics
import time

import psutil

from bench import Figure, post_all
from tests.support import eventually
from tests.support.repos import Repo
from tests.support.server import Server


def measure(folder, scale):
    server = Server(folder).start()
    try:
        yield from at_rest(server)
        yield Figure("request to process start, median", start_latency(server) * 1000, "ms", at_most=30)
        count = int(1000 * scale)
        yield Figure(
            f"no-op cards on 4 slots, {count} in all", throughput(server, count), "cards/s", at_least=150
        )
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


def throughput(server, count):
    began = time.perf_counter()
    last = post_all(server, "/api/cards", [{"prompt": "x", "run": ":"}] * count)[-1]
    server.settled(last["id"], timeout=3600)
    eventually(lambda: not server.api.get("/api/cards", state=["ready", "starting"], limit=1)["items"])
    seconds = time.perf_counter() - began
    assert {card["state"] for card in server.api.each("/api/cards")} == {"done"}
    return count / seconds


def add_time(server, repo):
    times = []
    for _ in range(20):
        began = time.perf_counter()
        server.cli("add", "x", "--run", ":", "--draft", cwd=repo)
        times.append(time.perf_counter() - began)
    return statistics.median(times)
