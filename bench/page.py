"""How the page feels with many cards, many workspaces, a long log and a long diff."""

import shutil
import statistics

from bench import Figure, p95, post_all
from tests.page.browser import DESKTOP, chromium, go, sign_in
from tests.page.proxy import CountingProxy
from tests.support.repos import Repo
from tests.support.server import Server
from tilldawn.git import diff

TRIES = 5
FRAMES = 200
SMOOTH = 34
"""Milliseconds: two frames at 60 a second."""

# Resolves to the page's clock, in the frame after the one that draws the text.
_SHOWN = """async ([selector, text]) => {
    const frame = () => new Promise(requestAnimationFrame)
    const holds = element => element.textContent.includes(text)
    for (const end = performance.now() + 60_000; ![...document.querySelectorAll(selector)].some(holds); ) {
        if (await frame() > end) throw new Error(`${selector} never showed ${text}`)
    }
    await frame()
    return performance.now()
}"""
_SCROLL = """async ([selector, frames]) => {
    const pane = document.querySelector(selector), times = []
    pane.scrollTop = pane.scrollHeight / 2
    for (let last = await new Promise(requestAnimationFrame); times.length < frames; ) {
        pane.scrollTop -= 120
        const now = await new Promise(requestAnimationFrame)
        times.push(now - last)
        last = now
    }
    return times
}"""


def measure(folder, scale):
    server, repo = Server(folder).start(), Repo.create(folder / "repo")
    try:
        with chromium() as browser:
            page = sign_in(browser.new_context(viewport=DESKTOP), server.api)
            yield from long_texts(server, page, repo, scale)
            yield from many_cards(server, page, int(5000 * scale))
            page.context.close()
            yield from many_workspaces(server, browser, repo, int(200 * scale))
    finally:
        server.remove()


def main_thread_clock(page):
    """In milliseconds of CPU, which other load on the machine does not stretch."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable")

    def read():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime") * 1000

    return read


def long_texts(server, page, repo, scale):
    logged, changed = int(100_000 * scale), min(int(2500 * scale), diff.MAX_LINES // 4)
    log = f"seq -f 'step %.0f: compiled a module, and found nothing to complain of' {logged}"
    write = f"for n in 1 2 3 4; do seq -f 'total = add(total, %.0f, \"cents\")' {changed} > $n.py; done"
    card = server.settled(server.add(run=f"{write}; {log}", repo=repo))["id"]
    thread_time = main_thread_clock(page)
    for name, tab, pane, text in (
        (f"log of {logged:,} lines", "transcript", ".log", f"step {logged}:"),
        (f"diff of {4 * changed:,} lines", "diff", ".diff", "total"),
    ):
        began = page.evaluate("performance.now()")
        go(page, f"cards/{card}/{tab}")
        yield Figure(f"{name}, opened", page.evaluate(_SHOWN, [pane, text]) - began, "ms")
        used = thread_time()
        frames = page.evaluate(_SCROLL, [pane, FRAMES])
        yield Figure(f"{name}, page's CPU for each frame", (thread_time() - used) / FRAMES, "ms", at_most=16)
        yield Figure(f"{name}, frame while scrolling, p95", p95(frames), "ms", at_most=SMOOTH)


def many_cards(server, page, count):
    cards = [{"prompt": f"Chore number {n}", "run": ":", "shift_only": True} for n in range(count)]
    post_all(server, "/api/cards", cards)
    go(page, "")
    loads = []
    for _ in range(TRIES):
        page.reload(wait_until="commit")
        loads.append(page.evaluate(_SHOWN, [".tile", "Chore"]))
    yield Figure(
        f"board of {count:,} cards, load to drawn, median", statistics.median(loads), "ms", at_most=1000
    )
    began = page.evaluate("performance.now()")
    page.get_by_label("Search cards").fill(f"number {count - 1}")
    yield Figure("search among them", page.evaluate(_SHOWN, [".tile", f"number {count - 1}"]) - began, "ms")


def many_workspaces(server, browser, repo, count):
    checkout = Repo.create(repo.path.with_name("checkout"))
    paths = [shutil.copytree(checkout, f"{checkout}-{n}") for n in range(count)]
    post_all(server, "/api/workspaces", [{"path": str(path)} for path in paths])
    with CountingProxy(server.url) as proxy:
        page = browser.new_page(viewport=DESKTOP)
        page.goto(server.api.post("/api/sign-in")["url"].replace(server.url, proxy.url))
        page.get_by_role("link", name="Workspaces").click()
        page.locator("td").first.wait_for()
        adds = [add_time(page) for _ in range(TRIES)]
        yield Figure(f"connections with {count} workspaces, most at once", proxy.peak, "", at_most=3)
        yield Figure(
            "adding a card beside them, Enter to confirmed, median",
            statistics.median(adds),
            "ms",
            at_most=200,
        )
        page.close()


def add_time(page):
    page.keyboard.press("c")
    page.get_by_label("Agent").select_option("A shell command")
    page.get_by_label("Prompt").fill("true")
    page.evaluate("addEventListener('keydown', event => { window.pressed = event.timeStamp }, {once: true})")
    page.keyboard.press("Enter")
    took = page.evaluate(_SHOWN, [".toast", "Added"]) - page.evaluate("pressed")
    page.get_by_label("Dismiss").click()
    return took
