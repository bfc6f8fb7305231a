"""The other views, and what holds for all of them."""

import pytest
from playwright.sync_api import expect

from tests.page.browser import PHONE, button, go, region, sign_in
from tests.support import eventually
from tests.support.repos import Repo
from tests.watches.site import Reply, Site

MARKUP = "<img src=x onerror=alert(1)>&amp;"


@pytest.fixture
def site():
    site = Site()
    yield site
    site.close()


@pytest.fixture
def server(new_server):
    return new_server('[watches]\nallow = ["127.0.0.1/32"]\nhost_gap = 0').start()


def test_a_watch_is_previewed_created_and_shows_its_changes(server, page, site, check_access):
    site["/"] = "<nav>Menu</nav><p id=price>12 euros</p>"
    page.get_by_role("link", name="Watches").click()
    button(page, "Add watch").click()
    page.get_by_label("Address").fill(site.url())
    page.get_by_label("Part to compare").fill("#price")
    button(page, "Preview").click()
    expect(region(page, "Preview")).to_have_text("12 euros")
    check_access(page)
    page.get_by_label("Agent").select_option("A shell command")
    page.get_by_label("Prompt").fill("cat")
    button(page, "Add").click()
    expect(region(page, "History")).to_contain_text("baseline")

    site["/"] = "<nav>Menu</nav><p id=price>9 euros</p>"
    button(page, "Poll now").click()
    expect(page.locator("[data-kind=removed]")).to_contain_text("12 euros")
    expect(page.locator("[data-kind=added]")).to_contain_text("9 euros")
    button(page, "More actions").click()
    page.get_by_role("menuitem", name="Edit").click()
    page.get_by_label("Every").fill("90m")
    button(page, "Save").click()
    expect(page.locator(".facts")).to_contain_text("1h 30m")
    region(page, "History").get_by_role("link", name="#1").click()
    expect(region(page, "Transcript")).to_contain_text("9 euros")


def test_schedules_and_runners_are_managed_and_an_error_loses_no_input(server, page, errors):
    go(page, "schedules")
    button(page, "Add schedule").click()
    page.get_by_label("Start a shift").check()
    page.get_by_label("Name").fill("Weeknights")
    page.get_by_label("Cron").fill("0 22 * *")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_contain_text("five fields")
    assert "422" in errors.pop()
    page.get_by_label("Cron").fill("0 22 * * mon-fri")
    button(page, "Add").click()
    button(page, "Actions of Weeknights").click()
    page.get_by_role("menuitem", name="Pause").click()
    expect(page.get_by_role("row", name="Weeknights")).to_contain_text("paused")

    go(page, "runners")
    expect(page.get_by_role("row", name="local")).to_contain_text("online")
    button(page, "Actions of local").click()
    page.get_by_role("menuitem", name="Drain").click()
    expect(page.get_by_role("row", name="local")).to_contain_text("draining")
    button(page, "Invite a runner").click()
    page.get_by_label("Name").fill("attic")
    button(page, "Invite").click()
    expect(page.get_by_role("dialog")).to_contain_text("tilldawn runner up --invite ")
    page.keyboard.press("Escape")
    expect(page.get_by_role("row", name="attic")).to_contain_text("invited")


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
        "runners": ".table .pill",
    }
    for look in ("desktop, light", "phone, dark"):
        if look == "phone, dark":
            page.set_viewport_size(PHONE)
            page.emulate_media(color_scheme="dark")
        for view, holder in holders.items():
            go(page, view)
            expect(page.locator(holder, has_text=MARKUP).first).to_be_visible()
            assert page.locator("img").count() == 0, view
            too_wide = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.className)"
            assert page.locator("html, main, .pane, .board").evaluate_all(too_wide) == [], (look, view)
            check_access(page)


def test_a_reader_is_offered_no_changes_and_is_signed_out_with_its_token(server, context, errors):
    server.add("Ours", run=":", draft=True, project="shop")
    server.add("Theirs", run=":", draft=True)
    page = sign_in(context, server.client("reader", projects=["shop"], read_only=True))

    expect(page.get_by_text("reader, read-only")).to_be_visible()
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(["Ours"])
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    server.api.request("DELETE", "/api/tokens/reader")
    expect(page.get_by_text("no longer good")).to_be_visible()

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
