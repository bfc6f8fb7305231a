"""The inbox and merging."""

import re

from playwright.sync_api import expect

from tests.page.browser import button, dialog, field, go, open_card, region
from tests.support.repos import Repo
from tests.support.shell import until_exists


def in_review(server, repo, title, run, **options):
    return server.add(title, run=run, repo=repo, **options)


def test_a_nights_work_is_cleared_from_the_inbox(shared, tab, tmp_path, check_access):
    repo = Repo.create(tmp_path / "shop", {"tests/test_price.sh": "grep -q 1 price\n", "price": "1\n"})
    (gate := tmp_path / "gate").touch()
    check = f"{until_exists(gate)}; sh tests/test_price.sh"
    ready = [in_review(shared, repo, f"Add {name}", f"echo {name} > {name}", check=check) for name in "ab"]
    bent = in_review(
        shared, repo, "Bend the test", "echo 2 > price; echo true > tests/test_price.sh", check=check
    )
    wanted, unwanted, unsure = (in_review(shared, repo, name, f"echo 1 >> {name}") for name in "cde")
    broken = shared.add("Broken", run="no-such-tool")
    for card in (*ready, bent, wanted, unwanted, unsure, broken):
        shared.settled(card)
    shared.api.post("/api/shift/start", {"until": "8h"})
    go(tab, "night")
    expect(tab.locator(".figures")).to_contain_text("6 to review")
    expect(region(tab, "Needs you")).to_contain_text(f"To review: #{ready[0]}")
    shared.api.post("/api/shift/end")

    tab.get_by_role("link", name="Open the inbox").click()
    groups = ["Questions and trips 1", "Ready to merge 2", "Needs a look 1", "Unchecked 3"]
    expect(tab.get_by_role("main").get_by_role("heading", level=2)).to_have_text(groups)
    expect(region(tab, "Needs a look")).to_contain_text("tests changed")
    gate.unlink()
    tab.keyboard.type("jjxjx")
    expect(button(tab, "Merge 2 cards")).to_be_visible()
    tab.keyboard.press("m")
    expect(region(tab, "Merge queue").get_by_role("listitem")).to_have_count(2)
    check_access(tab)
    button(region(tab, "Merge queue"), "Withdraw").last.click()
    button(region(tab, "Ready to merge"), "Merge all").click()
    expect(region(tab, "Ready to merge")).to_have_count(0)
    tab.keyboard.press("?")
    expect(dialog(tab)).to_contain_text("Drop: cancel the card")
    check_access(tab)
    tab.keyboard.press("Escape")
    gate.touch()
    expect(region(tab, "Merge queue")).to_have_count(0)
    assert {"a", "b"} <= set(repo.files("main"))

    tab.get_by_role("link", name="Bend the test").click()
    expect(region(tab, "tests changed")).to_contain_text("tests/test_price.sh")
    expect(region(tab, "Standing").get_by_text("The check passes only")).to_have_count(1)
    expect(tab.locator(".file", has_text="defines the check")).to_contain_text("tests/test_price.sh")
    check_access(tab)
    tab.keyboard.press("m")
    expect(dialog(tab)).to_contain_text(f"Merge card {bent}?")
    button(tab, "Go back").click()

    def arrive_at(card):
        expect(tab.get_by_role("heading", level=1)).to_contain_text(f"#{card} ")
        expect(region(tab, "Diff")).to_be_visible()

    tab.keyboard.press("n")
    arrive_at(wanted)
    tab.get_by_text("Commit message").first.click()
    field(tab, "Commit message").fill("Say it in my own words")
    button(tab, "Merge").dblclick()
    arrive_at(unwanted)
    tab.keyboard.press("#")
    button(tab, "Cancel card").press("Enter")
    arrive_at(unsure)
    tab.keyboard.type("sOnce more\n")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("Broken")

    shared.until(wanted, lambda card: card["state"] == "done")
    assert repo.git("log", "-1", "--format=%s") == "Say it in my own words"
    assert shared.card(unwanted)["state"] == "cancelled" and "d" not in repo.files("main")
    assert shared.ran(unsure, 2) and shared.card(bent)["state"] == "review"


def test_a_changed_protected_path_is_named_and_accepted_by_the_merge(shared, tab, repo):
    shared.api.post("/api/shift/start", {"until": "8h"})
    card = in_review(shared, repo, "Unlock", "echo new > lock", protect=["lock"], keep_going=True)
    shared.ran(card)
    shared.api.post("/api/shift/end")
    open_card(tab, card)
    expect(region(tab, "protected paths changed")).to_contain_text("lock")
    tab.get_by_text("Commit message").first.click()
    field(tab, "Skip the commit-msg hook").check()
    expect(tab.locator(".commit summary")).to_contain_text("without its hook")
    button(tab, "Accept its flags and merge").click()

    shared.until(card, lambda found: found["state"] == "done")
    assert repo.show("main", "lock") == "new"


def test_merge_leads_to_the_diff_if_the_one_that_was_read_is_out_of_date(shared, tab, repo):
    card = shared.settled(in_review(shared, repo, "Grow", "echo more >> grown"))["id"]
    open_card(tab, card)
    expect(tab.locator(".strip")).to_contain_text("+1 ")
    tab.keyboard.press("r")
    expect(tab.get_by_role("link", name="Run 1")).to_be_visible()
    shared.api.post(f"/api/cards/{card}/say", {"text": "Go on"})
    expect(tab.get_by_role("link", name="Run 2")).to_be_visible()
    button(tab, "Merge").click()
    button(tab, "Show the diff").click()
    expect(tab.locator(".strip")).to_contain_text("+2 ")
    button(tab, "Merge").click()

    shared.until(card, lambda found: found["state"] == "done")
    assert repo.show("main", "grown") == "more\nmore"


def test_a_failed_merge_says_why_and_what_happens_next(shared, tab, repo):
    check = "! test -e rival || { echo 'rival is in the way'; exit 1; }"
    card = in_review(shared, repo, "Ours", "echo ours > ours; rm -f rival", check=check)
    shared.settled(card)
    repo.commit({"rival": ""})
    open_card(tab, card)
    button(tab, "Merge").click()

    expect(region(tab, "Output of the merge")).to_contain_text("rival is in the way")
    expect(region(tab, "Failed merge")).to_contain_text("Review the card as it is now")
    go(tab, "")
    expect(region(tab, "Review")).to_contain_text("merge failed")


def test_a_message_that_the_hook_refuses_is_corrected_on_the_card(shared, tab, repo):
    card = shared.settled(in_review(shared, repo, "Tidy", "touch tidy"))["id"]
    hook = repo.path / ".git/hooks/commit-msg"
    hook.write_text("#!/bin/sh\ngrep -q ^chore: \"$1\" || { echo 'Begin with a type'; exit 1; }\n")
    hook.chmod(0o755)
    open_card(tab, card)
    button(tab, "Merge").click()

    expect(region(tab, "Output of the merge")).to_contain_text("Begin with a type")
    expect(region(tab, "Standing")).not_to_contain_text("--message")
    field(tab, "Commit message").fill("chore: tidy")
    button(tab, "Merge").click()
    shared.until(card, lambda found: found["state"] == "done")
    assert repo.git("log", "-1", "--format=%s") == "chore: tidy"


def test_a_conflict_is_shown_before_the_merge_and_its_resolution_after(shared, tab, repo):
    resolve = "grep -v '^[<=>|]\\{7\\}' README.md > kept; mv kept README.md"
    run = f"if grep -q ours README.md; then {resolve}; else echo ours >> README.md; fi"
    card = shared.settled(in_review(shared, repo, "Ours", run, check="true"))["id"]
    repo.commit({"README.md": "hello\ntheirs\n"})
    open_card(tab, card)
    expect(region(tab, "Standing")).to_contain_text("conflicts with main in 1 file")
    button(tab, "Merge").click()

    button(tab, "Show the resolution").click()
    expect(tab.locator("[data-kind=removed]").first).to_contain_text("<<<<<<<")
    shared.until(card, lambda found: found["state"] == "done")


def test_a_card_on_a_tag_asks_for_a_branch_and_unsent_words_outlive_the_merge(shared, tab, repo, errors):
    repo.git("tag", "v1")
    card = shared.settled(in_review(shared, repo, "On a tag", "echo new > new", base="v1"))["id"]
    open_card(tab, card)
    button(tab, "Comment on line 1 of new").click()
    tab.keyboard.type("Rename this later")
    button(tab, "Merge").click()
    expect(dialog(tab)).to_contain_text("has not been sent")
    button(tab, "Merge all the same").click()
    field(tab, "Branch").fill("main")
    field(tab, "Branch").press("Enter")

    expect(region(tab, "Not sent")).to_contain_text("Rename this later")
    assert repo.show("main", "new") == "new"
    button(tab, "Make it a card").click()
    expect(field(tab, "Prompt")).to_have_value(re.compile("new:1\n> new\nRename this later"))
    tab.close()
    errors[:] = [error for error in errors if "409" not in error]  # a tag is no target to compare with


def test_a_scored_card_shows_the_facts_of_its_best_commit_everywhere(shared, tab, repo):
    run = "if test -e n; then seq 51 > n; else seq 2 > n; fi"
    score = "test -e n && echo $((100 - $(wc -l < n))) || echo 0"
    card = shared.settled(in_review(shared, repo, "Tune", run, check="true", score=score))["id"]
    shared.api.post(f"/api/cards/{card}/say", {"text": "Go on"})
    shared.until(card, lambda found: found["state"] == "review" and len(found["runs"]) == 2)
    tile = tab.get_by_role("article").filter(has_text="Tune")
    expect(tile).to_contain_text("check passed")
    expect(tile.get_by_title("Score of the commit on offer")).to_have_text("49")
    tile.get_by_role("link").click()
    expect(field(tab, "Commit")).to_have_value("latest")
    expect(tab.locator(".strip")).to_contain_text("+51")
    field(tab, "Commit").select_option("Best commit (98)")
    expect(tab.locator(".strip")).to_contain_text("+2 ")
    expect(region(tab, "Standing")).to_contain_text("check passed")
    button(tab, "Merge").click()

    shared.until(card, lambda found: found["state"] == "done")
    go(tab, "night?last=3600")
    expect(region(tab, "Done").get_by_role("listitem").filter(has_text="Tune")).to_contain_text("+2 ")
    expect(region(tab, "Needs you")).to_have_count(0)
    go(tab, "")
    expect(tile).not_to_contain_text("+51")
