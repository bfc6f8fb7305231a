"""The page says when it may be out of date, catches up, and costs the server little."""

import asyncio
import shutil
import signal
import threading
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.page.browser import button, go, region, sign_in
from tests.page.proxy import CountingProxy
from tests.support import eventually
from tests.support.repos import Repo
from tilldawn.client import Client
from tilldawn.config import Settings
from tilldawn.core.clock import HOUR, Clock
from tilldawn.core.home import Home
from tilldawn.journal.alerts import Alert, raise_alert
from tilldawn.server.main import assemble, run


@pytest.mark.parametrize("tabs_share_a_stream", [True, False])
def test_a_lost_server_is_announced_and_caught_up_with(server, context, errors, tabs_share_a_stream):
    if not tabs_share_a_stream:
        context.add_init_script("delete window.SharedWorker")
    server.add("Before", run=":", draft=True)
    page, port = sign_in(context, server.api), urlsplit(server.url).port
    expect(region(page, "Waiting")).to_contain_text("Before")

    server.kill()
    expect(page.get_by_role("alert").first).to_contain_text("What you see is from")
    expect(region(page, "Waiting")).to_contain_text("Before")
    server.start().add("Meanwhile", run=":", draft=True)  # on another port, out of the page's sight
    server.stop()
    server.start("--port", port)

    expect(region(page, "Waiting")).to_contain_text("Meanwhile")
    expect(page.get_by_role("alert")).to_have_count(0)
    errors[:] = [error for error in errors if "net::ERR_" not in error]


def test_a_view_that_was_left_shows_its_true_age(server, page, repo, errors):
    card = {"prompt": "Work", "run": ":", "repo": str(repo)}
    server.api.post("/api/schedules", {"name": "Old name", "cron": "@daily", "card": card})
    go(page, "schedules")
    expect(page.get_by_text("Old name")).to_be_visible()
    go(page, "")
    expect(page.get_by_text("Or watch a demo")).to_be_visible()
    changed_at = datetime.now(UTC)
    server.api.request("PATCH", "/api/schedules/1", {"name": "New name"})
    server.add("Heard after that", run=":", draft=True)
    expect(region(page, "Waiting")).to_contain_text("Heard after that")

    server.kill()
    expect(page.get_by_role("alert").first).to_contain_text("What you see is from")
    go(page, "schedules")
    expect(page.get_by_text("Old name")).to_be_visible()
    age = page.locator(".banner time")
    eventually(lambda: datetime.fromisoformat(age.get_attribute("datetime")) <= changed_at)
    errors[:] = [error for error in errors if "net::ERR_" not in error]


def test_a_frozen_server_is_noticed_by_its_silence(server, page):
    go(page, "alerts")
    expect(region(page, "Heartbeats")).to_contain_text("fresh")
    server.process.send_signal(signal.SIGSTOP)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(region(page, "Heartbeats")).not_to_contain_text("fresh")
    server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_loops_in_trouble_are_announced(tmp_path, context):
    servers, finished = [], threading.Event()
    alert = Alert("low_disk", "attic", "No room")

    async def crash():
        raise OSError("no way")

    async def serve_with_a_stuck_loop():
        async with assemble(Home(tmp_path), Settings(port=0, slots=0), Clock()) as server:
            server.core.loops.add("stuck", server.stopping.wait, every=0.01, timeout=0)
            server.core.loops.add("broken", crash, every=HOUR)
            await server.core.journal.write(lambda tx: raise_alert(tx, alert))
            servers.append(server)
            serving = asyncio.create_task(run(server))
            await asyncio.to_thread(finished.wait)
            server.stopping.set()
            await serving

    thread = threading.Thread(target=asyncio.run, args=(serve_with_a_stuck_loop(),))
    thread.start()
    try:
        page = sign_in(context, Client(eventually(lambda: servers and servers[0].url), servers[0].token))
        expect(page.get_by_role("alert")).to_contain_text("No heartbeat from: stuck")
        go(page, "alerts")
        expect(region(page, "Heartbeats").locator("li", has_text="no way")).to_contain_text("failing")
        go(page, "night")
        expect(region(page, "Open alerts")).to_contain_text("No room")
        page.close()
    finally:
        finished.set()
        thread.join()


def test_200_workspaces_take_three_connections_and_eight_tabs_one_stream(server, context, repo, tmp_path):
    shutil.rmtree(repo.path / ".git/hooks")
    paths = [shutil.copytree(repo, tmp_path / f"copy-{n}") for n in range(200)]
    server.api.post("/api/workspaces", [{"path": str(path)} for path in paths])

    with CountingProxy(server.url) as proxy:
        page = context.new_page()
        page.goto(server.api.post("/api/sign-in")["url"].replace(server.url, proxy.url))
        page.get_by_role("link", name="Workspaces").click()
        expect(page.get_by_role("row")).to_have_count(201)
        page.keyboard.press("c")
        page.get_by_label("Agent").select_option("A shell command")
        page.get_by_label("Prompt").fill("true")
        page.get_by_label("Prompt").press("Enter")
        expect(page.get_by_text("Added card 1")).to_be_visible()
        expect(page.get_by_text("clean", exact=True)).to_have_count(200)
        assert proxy.peak <= 3
        assert proxy.requests.count("/api/snapshots") < 10

        (paths[7] / "new.txt").write_text("one\ntwo\n")
        expect(page.locator("tr", has_text="+2")).to_contain_text("copy-7")
        shutil.rmtree(paths[8] / ".git")
        expect(page.locator("tr", has_text="+?")).to_contain_text("copy-8")

        Repo(paths[9]).git("switch", "-qc", "spring-sale")
        page.get_by_text("spring-sale").wait_for()
        page.get_by_label("Search workspaces").fill("spring")
        expect(page.locator("tbody tr")).to_contain_text(["copy-9"])
        expect(page.locator("tbody tr")).to_have_count(1)
        button(page, "Add workspace").click()
        page.get_by_label("Path").fill(str(repo))
        button(page, "Add").click()
        expect(page.get_by_text(str(repo), exact=True)).to_be_in_viewport()
        card = server.settled(server.add(run="touch made", repo=repo))
        page.get_by_label("Search workspaces").fill(f"#{card['id']}")
        expect(page.locator("tbody .mono.why")).to_have_text([card["worktree"]])

        tabs = [context.new_page() for _ in range(7)]
        for tab in tabs:
            tab.goto(proxy.url)
            expect(region(tab, "Closed")).to_be_visible()
        page.close()
        server.add("Seen by all", run=":", draft=True)
        for tab in tabs:
            expect(region(tab, "Waiting")).to_contain_text("Seen by all")
            tab.close()
        assert proxy.requests.count("/api/stream") == 1
