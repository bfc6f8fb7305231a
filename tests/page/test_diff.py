"""Reading a diff and commenting on it."""

import base64
import re

import httpx2
from playwright.sync_api import expect

from tests.page.browser import button, field, open_card, region
from tests.support import eventually
from tests.support.repos import Repo

NUMBERED = "".join(f"line {n}\n" for n in range(1, 201))
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def test_files_have_marks_context_images_and_ticks(shared, tab, tmp_path, check_access):
    files = {"a/index.ts": NUMBERED, "b/index.ts": "gone\n", "dos.txt": "one\r\ntwo\r\n", "was": "same\n"}
    repo = Repo.create(tmp_path / "shop", files)
    (tmp_path / "logo.png").write_bytes(base64.b64decode(PIXEL))
    moves = "rm b/index.ts; mv was zone"
    edit = "sed -i 's/^line 100$/line hundred\\nline and one/' a/index.ts; sed -i 's/\\r//' dos.txt"
    run = f"{edit}; {moves}; cp {tmp_path}/logo.png .; test -e once && echo again >> dos.txt; touch once"
    card = shared.settled(shared.add(run=run, repo=repo))["id"]
    open_card(tab, card)
    tree, diff = tab.get_by_role("navigation", name="Files"), region(tab, "Diff")

    for name in ("a/index.ts, modified", "b/index.ts, deleted", "zone, renamed"):
        expect(tree.get_by_title(name)).to_be_visible()
    expect(tree.get_by_title("logo.png, added")).to_contain_text("binary, 70 B")
    expect(diff.locator(".file", has_text="dos.txt")).to_contain_text("line ends CRLF → LF")
    expect(diff.locator("mark", has_text="␍")).to_have_count(2)
    tree.get_by_title("logo.png, added").click()
    expect(tab.get_by_alt_text("After: logo.png")).to_have_js_property("naturalWidth", 1)

    field(tab, "Side by side").check()
    tree.get_by_title("a/index.ts, modified").click()
    expect(diff.locator(".pair", has_text="line 100")).to_contain_text("line hundred")
    button(diff, "Show 20 lines above").click()
    expect(diff.locator(".pair").first.locator("code")).to_have_text(["line 77", "line 77"])
    check_access(tab)
    button(diff, "Show 97 lines").click()
    diff.press("End")
    diff.evaluate("pane => pane.scrollBy(0, -500)")
    numbers = diff.locator(".pair", has_text="line 200").locator("[data-number]")
    expect(numbers.first).to_have_attribute("data-number", "200")
    expect(numbers.last).to_have_attribute("data-number", "201")

    tree.get_by_title("a/index.ts, modified").click()
    tab.keyboard.press("v")
    field(tab, "Viewed dos.txt").check()
    expect(diff).not_to_contain_text("line hundred")
    shared.api.post(f"/api/cards/{card}/say", {"text": "Again"})
    expect(diff).to_contain_text("again")
    expect(field(tab, "Viewed dos.txt")).not_to_be_checked()
    expect(field(tab, "Viewed a/index.ts")).to_be_checked()


def test_only_the_files_of_the_diff_on_offer_can_be_read_whole(shared, repo):
    card = shared.settled(shared.add(run="echo more >> README.md; echo new > new", repo=repo))

    def read(file, side="new", commit=card["head"], token=shared.token):
        address = f"{shared.url}/api/cards/{card['id']}/diff/content"
        query, headers = {"file": file, "side": side, "commit": commit}, {"Authorization": f"Bearer {token}"}
        found = httpx2.get(address, params=query, headers=headers, trust_env=False)
        return found.text if found.is_success else found.json()["code"]

    assert (read("README.md", "old"), read("README.md")) == ("hello\n", "hello\nmore\n")
    assert read("new", "old") == "unknown_file"
    assert read("../README.md") == "unchanged_file"
    assert read("new", commit=card["base_commit"]) == "changed_meanwhile"
    stranger = shared.api.post("/api/tokens", {"name": "stranger", "projects": ["other"]})["token"]
    assert read("new", token=stranger) == "unknown_card"


def test_a_comment_keeps_its_focus_and_its_line_and_is_shown_at_the_next_review(shared, tab, repo, tmp_path):
    heard = tmp_path / "heard"
    first = "seq -f 'line %.0f' 300 > f"
    later = f"cat > {heard}; sed -i -e '1i moved' -e 's/^line 3$/line three/' f"
    card = shared.settled(shared.add(run=f"if test -e f; then {later}; else {first}; fi", repo=repo))["id"]
    open_card(tab, card)
    diff = region(tab, "Diff")

    button(tab, "Comment on line 3 of f").click()
    tab.locator(".strip code").click()
    tab.keyboard.type("Write")
    diff.evaluate("pane => pane.scrollTo(0, 5000)")
    expect(diff).to_contain_text("line 260")
    tab.keyboard.type(" it out")
    expect(field(tab, "Your comment on line 3 of f")).to_have_value("Write it out")

    held = []
    tab.route("**/say", lambda route: held.append(route), times=1)
    button(tab, "Send 1 comment").click()
    diff.press("Home")
    button(tab, "Comment on line 5 of f").click()
    tab.keyboard.type("Typed meanwhile")
    eventually(lambda: tab.evaluate("1") and held)[0].continue_()
    expect(field(tab, "Your comment on line 6 of f")).to_have_value("Typed meanwhile")
    assert "f:3\n> line 3\nWrite it out" in heard.read_text() and "meanwhile" not in heard.read_text()

    field(tab, "Changes").select_option("Since my last review")
    expect(diff.locator("[data-kind=added] code")).to_have_text(["moved", "line three"])
    expect(diff).to_contain_text(re.compile("line 3You, in your last reviewWrite it out"))
    button(tab, "Send 1 comment").click()
    eventually(lambda: tab.evaluate("1") and "f:6\n> line 5\nTyped meanwhile" in heard.read_text())


def test_a_long_log_and_large_files_are_read_to_their_ends(shared, tab, repo):
    write = "seq -f 'line %.0f' 25000 > big.txt; seq 60000 > huge.txt; seq 6000 > other.txt"
    card = shared.add(run=f"{write}; seq -f 'step %.0f of the build' 30000", repo=repo)
    shared.settled(card)
    open_card(tab, card, "transcript")
    expect(region(tab, "Transcript")).to_contain_text("step 30000 of")
    region(tab, "Transcript").press("Home")
    expect(region(tab, "Transcript")).to_contain_text("step 1 of")
    button(tab, "To the end").click()
    expect(region(tab, "Transcript")).to_contain_text("step 30000 of")

    tab.get_by_role("link", name="Diff").click()
    button(tab, "Show it").nth(1).click()
    expect(tab.get_by_role("alert")).to_contain_text("60,000 changed lines")
    button(tab, "Show it").first.click()
    first = button(tab, "Comment on line 1 of big.txt")
    first.press("j")
    tab.wait_for_function("() => document.querySelector('.diff').scrollTop > 0")
    first.press("End")
    expect(region(tab, "Diff")).to_contain_text("line 25000")
    assert tab.locator(".line").count() < 200

    shared.api.request("PATCH", f"/api/cards/{card}", {"run": "rm big.txt huge.txt"})
    shared.api.post(f"/api/cards/{card}/say", {"text": "Tidy up"})
    expect(tab.locator(".omitted")).to_have_count(1)
    expect(tab.locator(".omitted")).to_have_text(re.compile(r"^6,000 changed lines.*Show it$"))
    expect(tab.get_by_role("alert")).to_have_count(0)
