"""The other views, and what holds for all of them."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.page.browser import DESKTOP, PHONE, button, field, go, open_card, region, sign_in
from tests.support import eventually
from tests.support.night import Night, Plan
from tests.support.repos import Repo
from tests.watches.site import Reply
from tilldawn.core.clock import HOUR
from tilldawn.protocol.messages import Outcome

MARKUP = "<img src=x onerror=alert(1)>&amp;"


@pytest.fixture
def server(new_server):
    return new_server('[watches]\nallow = ["127.0.0.1/32"]\nhost_gap = 0').start()


def test_times_are_in_the_browsers_zone_which_is_named(new_server, new_context):
    server = new_server(env={"TZ": "Asia/Tokyo"}).start()
    page = sign_in(new_context(timezone_id="America/Bogota"), server.api)
    expect(page.get_by_text("Times in America/Bogota")).to_be_visible()
    card = server.until(server.add(run="exit 1"), lambda found: found["not_before"])
    assert "JST" in card["why"]
    local = datetime.fromisoformat(card["not_before"]).astimezone(ZoneInfo("America/Bogota"))
    expect(region(page, "Waiting")).to_contain_text(re.compile(rf"not before (\w+ \d+, )?{local:%H:%M};"))

    go(page, "night")
    field(page, "Until (America/Bogota)").fill("06:30")
    field(page, "Budget in dollars").fill("12")
    button(page, "Start shift").click()
    expect(region(page, "Shift")).to_contain_text(re.compile(r"06:30.*\$0.00 of \$12.00"))
    assert "T11:30" in server.api.get("/api/shift")["shift"]["deadline"]


def test_the_agents_that_worked_on_a_card_are_named(new_server, context, tmp_path):
    server, now = new_server(), time.time()
    limited = Plan(outcome=Outcome.LIMIT, error="Limit", ending={"resets_at": now})
    (server.home / "state").mkdir()

    def simulate():
        night = Night(
            tmp_path / "night",
            f"sqlite:///{server.home}/state/board.db",
            lambda order: limited if order.agent == "claude" else Plan(),
            now=now - 2 * HOUR,
        )
        with closing(night):
            card = night.add(agent="claude", fallback=["codex"])
            night.pass_time(HOUR, stride=HOUR)
        return card

    # Playwright's event loop has this thread.
    with ThreadPoolExecutor() as pool:
        card = pool.submit(simulate).result()
    page = sign_in(context, server.start().api)
    go(page, "night?last=86400")
    expect(region(page, "Done")).to_contain_text("Worked on by claude, then codex")
    open_card(page, card)
    expect(region(page, "Standing")).to_contain_text("Worked on by claude, then codex")


def test_every_view_keeps_markup_as_text_is_accessible_and_fits_a_phone(
    server, page, site, tmp_path, check_access
):
    repo = Repo.create(tmp_path / MARKUP)
    echo = f"echo '{MARKUP}'"
    written = server.add(MARKUP, run=f"{echo} | tee '{MARKUP}'", repo=repo, check=echo)
    broken = server.add(MARKUP, run=f"{echo} >&2; exit 127", project=MARKUP)
    server.add(MARKUP, run=":", on=[MARKUP])
    card = {"prompt": MARKUP, "run": ":", "draft": True}
    server.api.post("/api/schedules", {"name": MARKUP, "cron": "@daily", "card": card})
    server.api.post("/api/webhooks", {"name": MARKUP, "card": card})
    server.api.post("/api/runners/invites", {"name": "attic", "labels": [MARKUP]})
    site["/"] = Reply("before", type="text/plain")
    server.api.post("/api/watches", {"name": MARKUP, "url": site.url(), "card": card})
    server.api.post("/api/watches/1/poll")
    site["/"] = Reply(MARKUP, type="text/plain")
    server.api.post("/api/watches/1/poll")
    server.settled(written)
    eventually(lambda: any(broken in alert["cards"] for alert in server.api.get("/api/alerts")["items"]))

    holders = {
        "": ".tile .why",
        f"cards/{written}/transcript": "[data-kind=output]",
        f"cards/{written}/diff": ".line",
        f"cards/{written}/details": ".facts",
        f"cards/{broken}/runs": ".table",
        f"cards/{broken}/events": ".events",
        "night": ".timeline-row",
        "workspaces": ".table",
        "watches/1": ".text-diff",
        "watches": ".table a",
        "alerts": ".list",
        "schedules": ".table",
        "schedules/1": ".facts",
        "triggers": ".list",
        "triggers/webhooks/1": ".facts",
        "inbox": ".inbox-row",
        "runners": ".table .pill",
    }
    links = page.get_by_role("navigation", name="Views").get_by_role("link")
    views = set(links.evaluate_all("all => all.map(link => link.hash.slice(2))"))
    assert views - set(holders) == {"agents"}  # checked with a real agent's record
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        for view, holder in holders.items():
            go(page, view)
            expect(page.locator(holder, has_text=MARKUP).first).to_be_visible()
            assert page.locator("img").count() == 0, view
            too_wide = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.className)"
            assert page.locator("html, main, .pane, .board").evaluate_all(too_wide) == [], (size, view)
            check_access(page)


def test_a_reader_is_offered_no_changes_and_is_signed_out_with_its_token(
    server, context, errors, check_access
):
    server.add("Ours", run=":", draft=True, project="shop")
    server.add("Theirs", run=":", draft=True)
    page = sign_in(context, server.client("reader", projects=["shop"], read_only=True))

    expect(page.get_by_text("reader, read-only")).to_be_visible()
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(["Ours"])
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    server.api.request("DELETE", "/api/tokens/reader")
    expect(page.get_by_text("no longer good")).to_be_visible()
    check_access(page)

    link = server.json("open")["url"]
    page.goto(link)
    page.get_by_role("heading", name="Board").wait_for()
    page.goto(f"{server.url}/?from=history#key=00")
    expect(page.get_by_text("Live · owner")).to_be_visible()
    errors[:] = [error for error in errors if "401" not in error]
    button(page, "Settings").click()
    page.get_by_role("menuitem", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert context.cookies() == []
    page.goto(link)
    expect(page.get_by_text("used already")).to_be_visible()
