"""The one form for a card's options, and the ways out of a card's dead ends."""

from playwright.sync_api import expect

from tests.page.browser import button, choose, dialog, expect_refusals, field, go, open_card, region, sign_in
from tests.support import eventually
from tests.support.repos import Repo

SHELL_TEXT = "Prompt, which is run as a shell command"


def titled(server, title):
    return [card for card in server.api.each("/api/cards") if card["title"] == title]


def test_add_keeps_all_that_was_typed_asks_for_the_repository_and_adds_once(shared, tab, repo, errors):
    own = Repo.create(shared.folder / "user/shop")
    parent = shared.add(run=":", repo=own, draft=True)
    shared.add(run=":", repo=repo, draft=True)
    expect(tab.get_by_role("article")).to_have_count(2)

    tab.keyboard.press("c")
    tab.keyboard.type("echo kept")
    field(dialog(tab), "Agent").select_option("A shell command")
    expect(field(tab, "Repository")).to_have_attribute("required", "")
    expect(field(tab, "Repository")).to_have_value("")
    field(tab, "Repository").fill("~/shop")
    tab.get_by_text("More options").click()
    field(tab, "Draft").check()
    field(tab, "After cards").fill(f"{parent}, soon")
    tab.keyboard.press("Escape")
    tab.keyboard.press("c")
    expect(dialog(tab)).to_contain_text("More options (Draft, After cards)")
    tab.keyboard.press("Enter")
    expect(field(tab, "After cards")).to_have_accessible_description("Give a whole number.")
    expect(field(tab, "After cards")).to_be_focused()
    expect_refusals(errors, 422)
    field(tab, "After cards").fill("")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tab.route("**/api/cards", lose_the_answer, times=1)
    button(tab, "Add").click()
    expect(dialog(tab).get_by_role("alert")).to_contain_text("answer")
    shared.add("Any event makes it read again", run=":", draft=True)
    expect(dialog(tab).get_by_role("alert")).to_contain_text("The server is back")
    assert "ERR_FAILED" in errors.pop()
    button(tab, "Add").dblclick()
    expect(dialog(tab)).to_have_count(0)
    [card] = titled(shared, "echo kept")
    assert (card["run"], card["repo"], card["state"]) == ("echo kept", str(own), "draft")

    shared.add(run=":", repo=repo, draft=True)
    tab.keyboard.press("c")
    tab.keyboard.type("true child")
    tab.get_by_text("More options").click()
    field(tab, "After cards").fill(f"#{parent}")
    expect(field(tab, "Repository")).to_have_value(str(own))
    button(tab, "Add").click()
    [child] = eventually(lambda: titled(shared, "true child"))
    assert (child["repo"], child["after"]) == (str(own), [parent])


def test_an_edited_command_runs_and_an_earlier_run_keeps_its_text(shared, tab):
    card = shared.settled(shared.add("no-such-tool", run="no-such-tool"))["id"]
    open_card(tab, card)
    button(tab, "Edit").click()
    expect(field(tab, "Command")).to_have_count(0)
    field(tab, SHELL_TEXT).fill("echo mended-$((6 * 7))")
    button(tab, "Save and retry").click()

    expect(region(tab, "Transcript")).to_contain_text("mended-42")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("echo mended")
    field(tab, "Run").select_option(index=0)
    expect(tab.locator("[data-kind=prompt]")).to_have_text("no-such-tool")


def test_edit_keeps_labels_whole_and_asks_for_what_cannot_be_cleared(shared, tab, repo):
    card = shared.add(run=":", repo=repo, on=["big box"], included_files=True, draft=True)
    go(tab, f"cards/{card}?edit=all")
    expect(field(tab, "Included files")).to_be_checked()
    for label in ("Repository", "Base"):
        expect(field(tab, label)).to_have_attribute("required", "")
    field(tab, "Runner labels").fill("big box, gpu")
    button(tab, "Save").click()

    expect(dialog(tab)).to_have_count(0)
    assert shared.card(card)["on"] == ["big box", "gpu"] and shared.card(card)["included_files"]


def test_a_box_that_a_project_switches_on_does_not_look_off(new_server, context):
    tab = sign_in(context, new_server("[projects.shop]\nnetwork = true").start().api)
    tab.keyboard.press("c")
    tab.get_by_text("More options").click()
    expect(field(tab, "Network")).to_be_checked(indeterminate=True)
    expect(dialog(tab)).to_contain_text("On by default in shop.")
    expect(field(tab, "Draft")).to_have_js_property("indeterminate", False)


def test_a_broken_chain_is_mended_with_buttons(shared, tab, repo, errors):
    repo.git("tag", "v1")
    first = shared.add(run=":", repo=repo, draft=True)
    middle = shared.add("Middle", run=":", repo=repo, after=[first])
    last = shared.add(
        "Last of the chain", agent="helper", repo=repo, after=[middle], skills=["tset"], base="v1"
    )
    open_card(tab, middle)
    choose(tab, "More actions", "Mark done")
    expect(dialog(tab)).to_contain_text("Its work stays unmerged")
    button(tab, "Go back").click()
    choose(tab, "More actions", "Cancel card")
    expect(dialog(tab)).to_contain_text("Last of the chain")
    button(tab, "Cancel card").click()

    open_card(tab, last)
    tab.get_by_label("Follow-up").fill("Mind __init__.py\n")
    tab.get_by_label("Follow-up").press("Enter")
    expect(tab.locator("[data-kind=prompt]", has_text="Not heard yet")).to_contain_text("Mind __init__.py")
    go(tab, "alerts")
    alert = tab.get_by_role("listitem").filter(has_text="cancelled parent")
    expect(alert).to_contain_text(f"Edit #{last}")
    expect(alert).not_to_contain_text("--after")
    alert.get_by_role("link", name=f"Edit #{last}").click()
    expect(field(tab, "After cards")).to_be_focused()
    for label, text in {"After cards": str(first), "Skills": "test", "Base": "mian"}.items():
        field(tab, label).fill(text)
    field(tab, "Allowed hosts").fill("example.org, localhost:5432")
    button(tab, "Save").click()
    expect(field(tab, "Base")).to_have_attribute("aria-invalid", "true")
    expect_refusals(errors, 422)
    field(tab, "Base").fill("main")
    button(tab, "Save").click()

    expect(region(tab, "Details")).to_contain_text("example.org, localhost:5432")
    card = shared.card(last)
    assert (card["after"], card["skills"], card["base"]) == ([first], ["test"], "main")


def test_a_mistyped_skill_leads_to_its_field(shared, tab, repo):
    repo.commit({".agents/skills/tidy/SKILL.md": "Tidy up.\n"})
    card = shared.settled(shared.add("touch neat", agent="helper", repo=repo, skills=["tdiy"]))["id"]
    open_card(tab, card)
    button(tab, "Edit “Skills”").click()
    expect(field(tab, "Skills")).to_be_focused()
    field(tab, "Skills").fill("tidy")
    button(tab, "Save and retry").click()
    expect(region(tab, "Transcript")).not_to_contain_text("Unknown skill")
    shared.until(card, lambda found: found["runs"][-1]["outcome"] == "finished")


def test_a_failed_check_is_retried_and_corrected(shared, tab, repo):
    card = shared.add(run="echo 1 > n", repo=repo, check="test -s m")
    starts = shared.until(card, lambda found: found["state"] == "asking")["totals"]["starts"]
    open_card(tab, card)
    button(tab, "Retry").click()
    shared.until(card, lambda found: found["state"] == "asking" and found["totals"]["starts"] > starts)
    button(tab, "Edit “Check”").click()
    expect(field(tab, "Check")).to_be_focused()
    field(tab, "Check").fill("test -s n")
    button(tab, "Save").click()
    expect(region(tab, "Standing")).to_contain_text("check passed")


def test_a_list_is_previewed_and_imported_once(shared, tab, repo, check_access):
    for items, new in (("- [ ] Tea\n- [x] Milk\n- [ ] Cake", 2), ("- Tea\n- Jam", 1)):
        choose(tab, "Add many cards", "Import a list")
        field(tab, "List").fill(items)
        field(tab, "Repository").fill(str(repo))
        tab.get_by_text("More options").click()
        field(tab, "Draft").check()
        button(tab, "Preview").click()
        expect(region(tab, "Preview").get_by_text("new", exact=True)).to_have_count(new)
        assert titled(shared, "Jam") == []
        if new == 1:
            check_access(tab)
        button(tab, f"Add {new} card{'s' * (new > 1)}").click()
        expect(dialog(tab)).to_have_count(0)
    expect(region(tab, "Waiting").get_by_role("heading", level=3)).to_have_text(["Tea", "Cake", "Jam"])


def test_nothing_is_offered_that_a_projects_token_would_be_refused(shared, context, repo):
    card = shared.settled(shared.add(run="touch made", repo=repo, project="ours"))["id"]
    tab = sign_in(context, colleague := shared.client("colleague", projects=["ours"]))
    open_card(tab, card)
    expect(region(tab, "Diff")).to_contain_text("made")
    expect(button(tab, "Merge")).to_have_count(0)
    expect(tab.get_by_label("Follow-up")).to_have_count(0)  # it runs without a sandbox
    go(tab, "inbox")
    expect(region(tab, "Unchecked").get_by_role("listitem")).to_have_count(1)
    expect(tab.get_by_role("checkbox")).to_have_count(0)
    button(tab, f"Actions of card {card}").click()
    expect(tab.get_by_role("menuitem")).to_have_text(["Mark done", "Cancel card"])
    tab.keyboard.press("Escape")
    own = {"prompt": "Mine", "run": ":", "repo": str(repo), "project": "ours", "draft": True}
    go(tab, f"cards/{colleague.post('/api/cards', own)['id']}?edit=all")
    expect(field(tab, "Check")).to_be_editable()
    for label in ("Repository", "Base"):
        expect(field(tab, label)).to_be_disabled()
    go(tab, "night")
    expect(region(tab, "Shift")).to_contain_text("No shift is on")
    expect(button(tab, "Start shift")).to_have_count(0)
    go(tab, "schedules")
    button(tab, "Add schedule").click()
    expect(field(tab, "Time limit")).to_be_attached()
    expect(tab.get_by_label("Start a shift").or_(field(tab, "Network"))).to_have_count(0)
