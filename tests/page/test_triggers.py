"""Watches, schedules and webhooks: whatever the page creates, it shows and edits."""

import hashlib
import hmac
import re
import time
from datetime import datetime

import httpx2
from playwright.sync_api import expect

from tests.page.browser import button, choose, dialog, expect_refusals, field, go, region, sign_in
from tests.support import eventually
from tests.support.clocks import JumpingClock
from tests.watches.site import Reply
from tilldawn.core.clock import DAY

SHELL_TEXT = "Prompt, which is run as a shell command"


def test_a_watch_is_previewed_created_edited_and_ended(shared, tab, site, repo, check_access):
    price = ["12 euros"]

    def shop(request):
        is_known = request.headers.get("x-key") == "made-up: key"
        return Reply(f"<nav>Menu</nav><p id=price>{price[0]}</p>", 200 if is_known else 401)

    site["/"] = shop
    tab.get_by_role("link", name="Watches").click()
    button(tab, "Add watch").click()
    field(tab, "Address").fill(site.url())
    field(tab, "Part to compare").fill("#price")
    field(tab, "Every").fill("90m")
    tab.get_by_text("Filters and headers").click()
    field(tab, "Secret headers").fill("X-Key: made-up: key")
    button(tab, "Preview").click()
    expect(region(tab, "Preview")).to_have_text("12 euros")
    expect(dialog(tab)).to_contain_text(re.compile(r"two fetches <?\d+s apart"))
    field(tab, "Address").fill(site.url("/other"))
    expect(region(tab, "Preview")).to_have_count(0)
    field(tab, "Address").fill(site.url())
    field(tab, "Agent").select_option("A shell command")
    field(tab, SHELL_TEXT).fill("echo old")
    field(tab, "Repository").fill(str(repo))
    button(tab, "Add").click()
    expect(region(tab, "History")).to_contain_text("baseline")
    expect(tab.get_by_role("main")).to_contain_text("1h 30m")

    moved = repo.path.rename(repo.path.with_name("moved"))
    choose(tab, "More actions", "Edit")
    button(tab, "Preview").click()
    expect(region(tab, "Preview")).to_have_text("12 euros")
    check_access(tab)
    field(tab, "Every").fill("")
    field(tab, SHELL_TEXT).fill("echo new-$((6 * 7))")
    field(tab, "Repository").fill(str(moved))
    button(tab, "Save").click()
    expect(tab.get_by_role("main")).to_contain_text("Every1h")
    assert shared.api.get("/api/watches/1")["every"] == 3600

    price[0] = "".join(f"<br>offer {n} " + "cheap " * 10 for n in range(400))
    button(tab, "Poll now").click()
    expect(tab.locator("[data-kind=removed]")).to_contain_text("12 euros")
    region(tab, "History").get_by_role("link").click()
    expect(region(tab, "Transcript")).to_contain_text("new-42")
    button(tab, "change.diff").click()
    expect(dialog(tab)).to_contain_text("offer 399")
    button(tab, "Close").click()
    tab.get_by_role("link", name="Watch 1").click()

    choose(tab, "More actions", "Pause")
    expect(button(tab, "Resume")).to_be_visible()
    expect(button(tab, "Poll now")).to_have_count(0)
    choose(tab, "More actions", "End")
    button(tab, "End it").click()
    go(tab, "watches")
    expect(field(tab, "Ended (1)")).to_be_visible()
    expect(tab.get_by_role("row")).to_have_count(0)
    field(tab, "Ended (1)").check()
    expect(tab.get_by_role("row", name="ended")).to_be_visible()


def test_a_watch_whose_answer_changes_kind_gets_a_new_baseline_from_its_alert(shared, tab, site):
    site["/"] = Reply('{"price": 12}', type="application/json")
    card = {"prompt": "Look", "run": ":"}
    path = f"/api/watches/{shared.api.post('/api/watches', {'url': site.url(), 'card': card})['id']}"
    shared.api.post(f"{path}/poll")
    site["/"] = "<p>A page now</p>"
    eventually(lambda: shared.api.post(f"{path}/poll") and shared.api.get("/api/alerts")["items"])

    go(tab, "alerts")
    alert = tab.get_by_role("listitem").filter(has_text="watch failing")
    expect(alert).not_to_contain_text("tilldawn ")
    alert.get_by_role("link", name=re.compile(r"^Watch \d")).click()
    button(region(tab, "History"), "Take a new baseline").first.click()
    expect(region(tab, "History").locator(".pill", has_text="baseline")).to_have_count(2)


def test_a_schedule_is_added_edited_and_run_and_a_refusal_loses_no_input(shared, tab, repo, errors):
    go(tab, "schedules")
    button(tab, "Add schedule").click()
    field(tab, "Prompt").fill("echo nightly")
    tab.get_by_label("Start a shift").check()
    expect(field(tab, "Until (UTC)")).to_have_value("07:00")
    tab.get_by_label("Start a shift").uncheck()
    field(tab, "Repository").fill(str(repo))
    field(tab, "Name").fill("Weeknights")
    field(tab, "Cron").fill("0 22 * *")
    button(tab, "Add").click()
    expect(field(tab, "Cron")).to_have_accessible_description(re.compile("five fields"))
    expect_refusals(errors, 422)
    field(tab, "Cron").fill("0 22 * * mon-fri")
    button(tab, "Add").click()

    choose(tab, "Actions of Weeknights", "Edit")
    expect(field(tab, "Prompt")).to_have_value("echo nightly")
    field(tab, "Check").fill("test -d .")
    button(tab, "Save").click()
    expect(region(tab, "Its cards")).to_contain_text("Checktest -d .")
    choose(tab, "Actions of Weeknights", "Run now")
    tab.get_by_role("link", name=re.compile(r"^#\d")).click()
    expect(region(tab, "Details")).to_contain_text("Checktest -d .")
    tab.get_by_role("link", name="Schedule 1").click()
    choose(tab, "Actions of Weeknights", "Pause")
    expect(tab.get_by_role("main")).to_contain_text("Nextpaused")


def test_a_failing_schedule_shows_its_retry_and_leads_to_the_field_to_correct(
    new_server, context, repo, tmp_path
):
    clock = JumpingClock(tmp_path / "clock")
    server = new_server(env=clock.env).start()
    card = {"prompt": "Work", "run": ":", "repo": str(repo)}
    server.api.post("/api/schedules", {"name": "Nightly", "cron": "@daily", "card": card})
    server.settled(server.api.post("/api/schedules/1/run")["last_card"])
    moved = repo.path.rename(repo.path.with_name("moved"))
    clock.jump(DAY)
    server.api.post("/api/schedules", {"cron": "@yearly", "shift": {"until": "1h"}})  # wakes the scheduler
    page = sign_in(context, server.api)
    go(page, "alerts")
    page.get_by_role("link", name="Schedule 1").click()
    page.get_by_role("link", name="Back to the schedules").click()

    row = page.get_by_role("row", name="failed")
    retry = row.get_by_text("retry at").get_attribute("datetime")
    assert datetime.fromisoformat(retry).timestamp() > time.time() + DAY
    expect(row.get_by_role("link", name="#1")).to_have_count(0)
    row.get_by_role("link", name="Edit the schedule").click()
    expect(field(page, "Repository")).to_be_focused()
    field(page, "Repository").fill(str(moved))
    button(page, "Save").click()
    expect(page.get_by_role("link", name="#2")).to_be_visible()


def test_a_webhook_shows_its_secret_once_and_its_deliveries(shared, tab, repo, check_access):
    go(tab, "triggers")
    button(tab, "Add webhook").click()
    field(tab, "Name").fill("Crashes")
    field(tab, "Prompt").fill("true")
    field(tab, "Repository").fill(str(repo))
    button(tab, "Add").click()
    expect(tab.locator(".copyable code")).to_have_count(2)
    url, secret = tab.locator(".copyable code").all_inner_texts()

    signature = hmac.new(secret.encode(), b'{"crash": 7}', hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": "crash"}
    httpx2.post(url, content=b'{"crash": 7}', headers=headers, trust_env=False).raise_for_status()
    expect(region(tab, "Deliveries")).to_contain_text("made")
    check_access(tab)
    choose(tab, "Actions of Crashes", "Edit")
    field(tab, "Events").fill("crash, hang")
    button(tab, "Save").click()
    expect(tab.get_by_role("main")).to_contain_text("Eventscrash, hang")
    tab.reload()
    expect(tab.locator(".copyable code")).to_have_text([url])
