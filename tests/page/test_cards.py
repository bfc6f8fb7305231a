"""A card's life, in Chromium."""

import os

from playwright.sync_api import expect

from tests.page.browser import button, field, go, region, sign_in
from tests.support import eventually


def test_a_card_is_added_watched_reviewed_and_merged(new_server, context, repo, tmp_path, check_access):
    os.mkfifo(gate := tmp_path / "gate")
    agent = tmp_path / "agent"
    agent.write_text(
        f"#!/bin/sh\nif [ -e greet.py ]; then cat > {tmp_path}/heard; echo 'print(2)' > greet.py; exit; fi\n"
        f"printf 'print(1)\\nprint(3)\\n' > greet.py; echo thinking; cat {gate}"
    )
    agent.chmod(0o755)
    server = new_server(f'[agents.helper]\nkind = "command"\nprogram = "{agent}"').start()
    page = sign_in(context, server.api)
    expect(page.get_by_text("helper on local")).to_be_visible()
    check_access(page)

    page.keyboard.press("c")
    page.keyboard.type("Greet the world")
    page.get_by_label("Repository").fill(str(repo))
    check_access(page)
    page.keyboard.press("Enter")
    expect(region(page, "Running")).to_contain_text("+2")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(region(page, "Transcript")).to_contain_text("thinking")
    gate.write_text("the rest\n")
    expect(region(page, "Transcript")).to_contain_text("the rest")

    expect(button(page, "Merge")).to_be_visible()
    page.keyboard.press("d")
    for line, words in ((2, "Drop this"), (1, "Print two")):
        button(page, f"Comment on line {line} of greet.py").click()
        page.keyboard.type(words)
    other_tab = context.new_page()
    other_tab.goto(page.url)
    expect(other_tab.get_by_label("Your comment on line 2")).to_have_value("Drop this")
    check_access(page)
    button(page, "Send 2 comments").click()
    expect(region(page, "Diff")).to_contain_text("print(2)")
    expect(button(other_tab, "Send")).to_be_disabled()
    other_tab.close()
    assert (
        "greet.py:1\n> print(1)\nPrint two\n\ngreet.py:2\n> print(3)\nDrop this"
        in (tmp_path / "heard").read_text()
    )
    assert len(server.api.get("/api/events", kind="card.said")["items"]) == 1

    page.keyboard.press("t")
    expect(region(page, "Transcript")).to_contain_text("Print two")

    button(page, "Merge").click()
    expect(region(page, "Standing")).to_contain_text("merged")
    assert repo.show("main", "greet.py") == "print(2)"
    page.keyboard.press("Escape")
    expect(region(page, "Closed")).to_contain_text("Greet the world")
    expect(page.get_by_role("link", name="Greet the world")).to_be_focused()

    page.keyboard.press("c")
    page.keyboard.type("One key and one line\n")
    expect(region(page, "Closed")).to_contain_text("One key and one line")
    assert server.card(2)["repo"] == str(repo)


def test_an_empty_board_offers_the_demo_whose_repository_is_no_default(page):
    expect(page.get_by_text("No agent was found")).to_be_visible()
    button(page, "Start the demo").click()
    expect(page.get_by_role("article")).to_have_count(4)

    page.keyboard.press("c")
    expect(button(page, "No repository")).to_be_visible()
    field(page, "Agent").select_option("A shell command")
    page.get_by_label("Prompt").fill("true")
    page.get_by_label("Prompt").press("Enter")
    expect(field(page, "Repository")).to_be_focused()
    expect(field(page, "Repository")).to_have_value("")
    button(page, "No repository").click()
    button(page, "Add").click()
    expect(page.get_by_text("Added card 5")).to_be_visible()


def test_a_tripped_card_shows_its_cause_and_is_reset_within_the_bounds(server, page, errors, check_access):
    server.api.post("/api/shift/start", {"until": "8h"})
    card = server.add("Deploy", run="no-such-tool")
    expect(region(page, "Needs you")).to_contain_text("no-such-tool: not found")
    page.get_by_role("link", name="Deploy").click()
    expect(region(page, "Standing")).to_contain_text("no-such-tool: not found")

    button(page, "Reset").click()
    expect(region(page, "Details")).to_contain_text("trips2")
    button(page, "Reset").click()
    expect(page.get_by_role("alert")).to_contain_text("Wait until then")
    assert "409" in errors.pop()
    check_access(page)
    button(page, "Force the reset").click()
    expect(region(page, "Details")).to_contain_text("trips3")

    button(page, "Edit").click()
    field(page, "Command").fill("true")
    button(page, "Save and retry").click()
    server.until(card, lambda found: found["state"] == "done")
    server.api.post("/api/shift/end")
    eventually(lambda: server.api.get("/api/report")["is_final"])
    server.settled(server.add(run=":"))
    go(page, "night")
    expect(page.get_by_text("1 start since the shift ended")).to_be_visible()
    expect(page.locator("details", has_text="Trouble that is over")).to_contain_text("no-such-tool")
    expect(page.locator("[data-mark='card.reset']")).to_have_count(3)
    expect(page.locator(".track [data-tone=bad]")).to_have_count(3)
    expect(page.locator(".figures")).to_contain_text("Costunknown")


def test_the_board_is_searched_and_offers_only_what_the_server_allows(server, page):
    server.api.post("/api/cards", [{"prompt": f"Chore {n}", "run": ":", "draft": True} for n in range(39)])
    server.add("Übersicht, abandoned", run=":", shift_only=True)
    server.add("Odd one", run=":", draft=True, project="shop")
    tiles = page.get_by_role("article")
    button(page, "Show more (16 left)").click()
    page.get_by_role("link", name="Chore 38").click()
    page.get_by_role("link", name="Back to the board").click()
    expect(page.get_by_role("link", name="Chore 38")).to_be_in_viewport()
    go(page, "")

    for words, found in {"übersicht": 1, "done": 0, "shop odd": 1, "waiting": 25, "for a shift": 1}.items():
        page.get_by_label("Search cards").fill(words)
        expect(tiles).to_have_count(found)
    page.get_by_label("Search cards").fill("")
    expect(tiles).to_have_count(25)
    field(page, "State").select_option("ready")
    expect(tiles.get_by_role("link")).to_have_text(["Übersicht, abandoned", "the shift form"])
    field(page, "State").select_option("")
    page.get_by_label("Project").select_option("shop")
    expect(tiles).to_have_count(1)
    page.get_by_label("Project").select_option("")

    page.get_by_role("heading", name="Board").click()
    page.keyboard.type("/odd")
    expect(page).to_have_url(f"{server.url}/#/?search=odd")
    expect(tiles).to_have_count(1)
    button(page, "Actions of card 41").click()
    expect(page.get_by_role("menuitem")).to_have_text(["Start", "Mark done", "Cancel card"])
    page.get_by_role("menuitem", name="Start").click()
    expect(region(page, "Closed")).to_contain_text("Odd one")
    expect(button(page, "Actions of card 41")).to_have_count(0)


def test_a_question_is_answered_and_scores_are_plotted(server, page, repo):
    card = server.add(run="echo 1 > n", repo=repo, check="false", score="echo 7", draft=True)
    go(page, "night")
    button(page, "Start shift").click()
    expect(region(page, "Shift")).to_contain_text("A shift is on")
    go(page, f"cards/{card}")
    button(page, "Start").click()

    page.get_by_label("Answer").fill("Skip the check")
    expect(region(page, "Standing")).to_contain_text("It needs your answer")
    page.get_by_role("link", name="Diff").click()
    expect(page.get_by_text("No commit has scored better")).to_be_visible()
    page.get_by_label("Commit").select_option("latest")
    expect(page.get_by_text("check failed")).to_be_visible()
    server.api.request("PATCH", f"/api/cards/{card}", {"check": "true"})
    page.get_by_label("Answer").press("Enter")
    expect(page.get_by_text("check passed")).to_be_visible()
    page.get_by_role("link", name="Details").click()
    expect(page.get_by_role("figure")).to_contain_text("Best score 7")
    page.get_by_role("link", name="Events").click()
    expect(region(page, "Events")).to_contain_text("Skip the check")


def test_an_edit_sends_only_what_was_changed_in_the_form(server, page):
    card = server.add("Two\r\nlines", run=":\r\n:", draft=True)
    go(page, f"cards/{card}")
    button(page, "More actions").click()
    page.get_by_role("menuitem", name="Edit").click()
    field(page, "Time limit").fill("6h")
    page.get_by_label("Runner labels").fill("gpu, linux")
    server.api.request("PATCH", f"/api/cards/{card}", {"priority": 3})
    button(page, "Save").click()

    expect(region(page, "Details")).to_contain_text("Time limit6h")
    edits = server.api.get("/api/events", kind="card.edited")["items"]
    assert [edit["data"]["fields"] for edit in edits] == [["priority"], ["on", "timeout"]]
