"""Polls per second of processor time in a real server and its parsers, beside a bare fetch loop."""

import asyncio
import multiprocessing
import random
import resource
import time
from functools import partial

import aiohttp
import psutil
from aiohttp import web

from bench import Figure, post_all
from tests.support import eventually
from tests.support.server import Server

PAGE_SIZE = 50_000
HOSTS = 1000
"""Ports, which the gap between requests takes for separate hosts."""
DEFAULTS = '[watches]\nallow = ["127.0.0.1/32"]\n'
NO_GAP = f"{DEFAULTS}host_gap = 0\n"


def measure(folder, scale):
    ours, theirs = multiprocessing.Pipe()
    site = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    site.start()
    try:
        hosts, count = [f"http://127.0.0.1:{port}" for port in ours.recv()], int(1000 * scale)
        base, apart = hosts[0], [f"{host}/{number}" for number, host in enumerate(hosts)]
        yield Figure("bare aiohttp loop, no parsing or storage", asyncio.run(bare(base, count)), "per CPU-s")
        first, same = rates(folder / "few", pages(base, count), NO_GAP)
        yield Figure(f"first polls, {count} pages of 50 kB", first, "per CPU-s", at_least=360)
        yield Figure("unchanged polls, same bytes", same, "per CPU-s", at_least=1500)
        _, tagged = rates(folder / "304", pages(f"{base}/tagged", count), NO_GAP)
        yield Figure("unchanged polls, 304", tagged, "per CPU-s")
        apart_first, apart_same = rates(folder / "apart", apart, DEFAULTS)
        yield Figure(f"first polls, {HOSTS} hosts, default gap", apart_first, "per CPU-s", at_least=360)
        yield Figure(f"unchanged polls, {HOSTS} hosts, default gap", apart_same, "per CPU-s", at_least=1500)
        many_first, many_same = rates(folder / "many", pages(base, count * 10), NO_GAP)
        yield Figure(f"cost of a first poll, {count * 10} watches", first / many_first, "times", at_most=1.25)
        yield Figure(
            f"cost of an unchanged poll, {count * 10} watches", same / many_same, "times", at_most=1.25
        )
    finally:
        site.kill()


def pages(base, count):
    return [f"{base}/{number}" for number in range(count)]


def rates(folder, urls, config):
    """Of first polls, which pay for adding the watches too, and of the three rounds that follow."""
    server, count = Server(folder, config).start(), len(urls)
    try:
        # Imports happen once in a server's life, so one watch goes ahead.
        ahead = server.api.post("/api/watches", watch(urls[0]))["id"]
        server.api.post(f"/api/watches/{ahead}/poll")
        server.api.post(f"/api/watches/{ahead}/end")
        began = spent(server)
        last = post_all(server, "/api/watches", [watch(url) for url in urls])[-1]
        await_polls(server, last["id"], 1)
        between = spent(server)
        for number in (2, 3, 4):
            server.api.post("/api/watches/poll")
            await_polls(server, last["id"], number)
        ended = spent(server)
        polls = server.api.get("/api/watches/metrics")["polls_24h"]
        assert (polls["baseline"], polls["failed"]) == (count + 1, 0), polls
        assert polls["unchanged"] - 3 * count in (0, 1), polls
        return count / (between - began), 3 * count / (ended - between)
    finally:
        server.remove()


def watch(url):
    return {"url": url, "card": {"prompt": "x", "run": ":"}}


def await_polls(server, last, number):
    """The last watch is cheap to ask about; the figures of all are not."""
    eventually(lambda: len(server.api.get(f"/api/watches/{last}/polls")["items"]) >= number, timeout=3600)
    eventually(lambda: not server.api.get("/api/watches/metrics")["due"], timeout=3600)


def spent(server):
    """By the server, and by its children whether they live or not."""
    process = psutil.Process(server.process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


async def bare(base, count):
    async def fetch(number):
        async with session.get(f"{base}/{number}") as response:
            assert len(await response.read()) >= PAGE_SIZE

    async with aiohttp.ClientSession() as session:
        began = time.process_time()
        await asyncio.gather(*map(fetch, range(count)))
        return count / (time.process_time() - began)


def page():
    """Like a changelog: a script, a menu, and sections of headings, prose with links, and lists."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]

    def prose(length):
        return " ".join(chance.choices(words, k=length))

    menu = "".join(f'<li class="item"><a href="/{word}">{word}</a></li>' for word in words[:30])
    html = f"<!doctype html><title>Changes</title><script>// {prose(600)}</script><nav><ul>{menu}</ul></nav>"
    while len(html) < PAGE_SIZE:
        items = "".join(f"<li>{prose(10)} <code>{prose(1)}</code></li>" for _ in range(3))
        link = f'<a href="/issues/{len(html)}">{prose(2)}</a>'
        html += f'<div class="release"><h2>{prose(3)}</h2><p>{prose(40)} {link}</p><ul>{items}</ul></div>\n'
    return html.encode()


def serve(report):
    html, hard = page(), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    async def answer(request):
        headers = {"Content-Type": "text/html; charset=utf-8"}
        if "tagged" in request.path:
            headers["ETag"] = '"1"'
        if "If-None-Match" in request.headers:
            return web.Response(status=304, headers=headers)
        return web.Response(body=html + f"<p>{request.path}</p>".encode(), headers=headers)

    async def run():
        listen = partial(
            asyncio.get_running_loop().create_server, web.Server(answer), "127.0.0.1", backlog=1024
        )
        servers = [await listen() for _ in range(HOSTS)]
        report.send([server.sockets[0].getsockname()[1] for server in servers])
        await servers[0].serve_forever()

    asyncio.run(run())
