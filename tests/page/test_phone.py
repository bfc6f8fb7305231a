"""The page with one thumb."""

import pytest
from playwright.sync_api import expect

from tests.page.browser import button, choose, expect_refusals, field, open_card, region, sign_in

UPRIGHT, SIDEWAYS = {"width": 390, "height": 720}, {"width": 720, "height": 390}
TRACEBACK = (
    "echo 'Traceback (most recent call last):'; seq -f '  File \"deploy.py\", line %.0f, in main' 40; "
    "echo 'KeyError: no such region'"
)


@pytest.fixture
def phone(new_context):
    return new_context(viewport=UPRIGHT, has_touch=True, is_mobile=True)


def expect_near_the_thumb(control):
    box = control.bounding_box()
    assert box["y"] > UPRIGHT["height"] * 0.8 and box["height"] >= 44, box
    expect(control).to_be_in_viewport(ratio=1)


def test_a_link_leads_to_a_question_its_diff_and_the_merge(shared, phone, repo, check_access):
    run = "grep -q Blue && echo blue > colour || echo unsure > colour"
    card = shared.add("Paint the shed", run=run, repo=repo, check="grep blue colour")
    shared.until(card, lambda found: found["state"] == "asking")
    page = phone.new_page()
    page.goto(f"{shared.url}/#/cards/{card}")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(shared.api.post("/api/sign-in")["url"])

    expect(region(page, "Standing")).to_contain_text("It needs your answer")
    field(page, "Answer").fill("Blue")
    expect_near_the_thumb(button(page, "Send"))
    button(page, "Send").tap()
    expect(button(page, "Merge")).to_be_visible()
    page.get_by_role("link", name="Diff").tap()
    expect(region(page, "Diff").get_by_text("blue")).to_be_in_viewport()
    check_access(page)
    expect_near_the_thumb(button(page, "Merge"))
    button(page, "Merge").tap()
    shared.until(card, lambda found: found["state"] == "done")


def test_the_inbox_is_cleared_with_a_comment_and_a_selection(shared, phone, repo):
    run = "cat >> {0}; echo done"
    first, *others = (shared.add(name, run=run.format(name), repo=repo, check="true") for name in "abc")
    for card in (first, *others):
        shared.settled(card)
    page = sign_in(phone, shared.api)
    page.get_by_role("link", name="Inbox").tap()
    page.get_by_role("link", name=f"#{first} a").tap()
    button(page, "Comment on line 1 of a").tap()
    page.keyboard.type("Shorter, please")
    expect(field(page, "Your comment on line 1 of a")).to_be_in_viewport(ratio=1)
    expect_near_the_thumb(button(page, "Send 1 comment"))
    button(page, "Send 1 comment").tap()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"#{others[0]} b")

    page.get_by_role("link", name="Back to the inbox").tap()
    shared.until(first, lambda found: found["state"] == "review" and len(found["runs"]) == 2)
    expect(region(page, "Ready to merge").get_by_role("listitem")).to_have_count(3)
    expect(region(page, "Ready to merge").locator(".lines")).to_have_count(3)
    field(page, "Select all: Ready to merge").tap()
    expect_near_the_thumb(button(page, "Merge 3 cards"))
    button(page, "Merge 3 cards").tap()
    for card in (first, *others):
        shared.until(card, lambda found: found["state"] == "done")
    assert "Shorter, please" in repo.show("main", "a")


def test_a_traceback_leaves_every_button_and_column_within_reach(shared, phone, errors):
    card = shared.add("Deploy", run=f"({TRACEBACK}) >&2; exit 127")
    shared.api.post("/api/cards", [{"prompt": f"Chore {n}", "run": ":", "draft": True} for n in range(12)])
    page = sign_in(phone, shared.api)
    expect(region(page, "Needs you").locator(".why")).to_contain_text("KeyError: no such region")
    page.get_by_role("navigation", name="Columns").get_by_role("button", name="Closed").tap()
    expect(region(page, "Closed").get_by_role("heading", level=2)).to_be_in_viewport()
    choose(page, "More", "Runners")
    expect(page.get_by_role("row", name="local")).to_be_visible()

    open_card(page, card)
    button(page, "Reset").tap()
    shared.until(card, lambda found: found["totals"]["trips"] == 2)
    expect(page.get_by_role("link", name="Runs 2")).to_be_visible()
    button(page, "Reset").click()  # a second tap this soon would be ignored as a double tap
    expect(page.get_by_role("alert")).to_contain_text("Wait until then")
    expect(page.get_by_role("alert")).not_to_contain_text("--force")
    expect_refusals(errors, 409)
    expect(button(page, "Force the reset")).to_be_in_viewport(ratio=1)

    page.set_viewport_size(SIDEWAYS)
    page.mouse.move(5, 70)
    page.mouse.wheel(0, 2000)
    expect(region(page, "Transcript")).to_be_in_viewport(ratio=0.95)
    assert region(page, "Transcript").bounding_box()["height"] > 200
