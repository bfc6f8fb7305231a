"""Correcting a watch, and previewing an edit."""

import pytest

from tests.watches.site import Reply
from tilldawn.core.clock import HOUR, MINUTE


def test_a_watch_whose_repository_has_moved_can_be_corrected(watching, repo, tmp_path):
    watch = watching.add("<p>one", card={"repo": str(repo.path)})
    moved = repo.path.rename(tmp_path / "moved")
    assert watching.poll(watch, "<p>two")["status"] == "failed"

    assert watching.edit(watch, every="2h").json()["every"] == 7200
    assert watching.edit(watch, every=None).json()["every"] == 3600
    assert watching.edit(watch, card={"check": "make"}).status_code == 422
    assert watching.edit(watch, card={"repo": str(moved)}).status_code == 200
    poll = watching.poll(watch)
    assert watching.night.card(poll["card"])["repo"] == str(moved)
    assert watching.night.get(f"/api/watches/{watch}/polls?card={poll['card']}")["items"] == [poll]


def test_the_preview_of_an_edit_sends_the_secret_headers_only_where_a_poll_would(watching, new_site):
    def private(handler):
        return "<h1>Prices</h1><p>9" if handler.headers["X-Key"] == "made-up" else Reply(status=401)

    def preview(token=None, **changes):
        return watching.night.request("POST", f"/api/watches/{watch}/try", changes, token).json()

    watch, other = watching.add(private, headers={"X-Key": "made-up"}), new_site()
    before, limited = watching.get(watch), watching.night.token("limited", projects=["default"])

    assert (preview()["text"], preview(select="p")["text"]) == ("Prices\n9", "9")
    assert preview()["seconds_apart"] >= 0
    assert preview(headers=None)["reason"] == "http_status"
    assert preview(url=other.url())["code"] == "headers_needed"
    assert preview(limited, url=watching.site.url("/echo"))["code"] == "headers_needed"
    assert (other.requests, watching.get(watch)) == ([], before)


def test_a_change_that_is_pending_survives_an_edit_of_what_is_ignored(watching):
    page = "<p>Price {}<p>Visitor {}<p>Token {}".format
    watch = watching.add(page(10, 1, "a"), ignore=[r"Token \w+"])
    assert watching.poll(watch, page(11, 2, "b"))["status"] == "changed"
    assert watching.poll(watch, page(12, 3, "c"))["status"] == "changed_cooldown"

    watching.edit(watch, ignore=[r"Visitor \d+"])
    watching.edit(watch, links=True)
    watching.wait(5 * MINUTE)
    assert watching.diff(watching.polls(watch)[-1]) == "-Price 11\n+Price 12"
    assert watching.poll(watch, page(12, 4, "c"))["status"] == "unchanged"
    assert len(watching.cards()) == 2


@pytest.mark.parametrize("edited", ["select", "url"])
def test_a_held_change_survives_an_edit_of_the_selector_or_the_url(watching, edited):
    page = "<h1>Shop</h1><p>Price {}".format
    watch = watching.add(page(10))
    assert [watching.poll(watch, page(price))["status"] for price in (11, 12)][-1] == "changed_cooldown"
    assert watching.poll(watch, Reply(status=500))["status"] == "failed"

    watching.site["/"] = watching.site["/moved"] = page(12)
    watching.edit(watch, **{edited: {"select": "p", "url": watching.site.url("/moved")}[edited]})
    watching.wait(5 * MINUTE)
    assert watching.diff(watching.polls(watch)[-1]) == " Shop\n-Price 11\n+Price 12"
    assert (watching.poll(watch)["status"], len(watching.cards())) == ("unchanged", 2)


@pytest.mark.parametrize(
    ("before", "after", "page", "is_reported"),
    [
        ("p", "main p", "<h1>09:00</h1><main><p>Tea 11<p>Jam 3", True),
        ("p", "li", "<h1>09:00</h1><main><li>Tea 11<li>Jam 3", True),
        ("p", "li", "<h1>09:00</h1><main><li>Tea 10<li>Jam 3", False),
        ("p", "h1", "<h1>09:00</h1><main><p>Tea 11<p>Jam 3", True),
        ("p", None, "<h1>09:05</h1><main><p>Tea 10<p>Jam 3", False),
        (None, "main", "<h1>09:05</h1><main><p>Tea 10<p>Jam 3", False),
        (None, "main", "<h1>09:05</h1><main><p>Tea 1<p>Jam 3", True),
        (None, "main", "<h1>09:05</h1><main><p>Jam 3", True),
    ],
)
def test_an_unseen_change_survives_an_edit_of_the_selector(watching, before, after, page, is_reported):
    watch = watching.add("<h1>09:00</h1><main><p>Tea 10<p>Jam 3", select=before)
    watching.site["/"] = page
    watching.edit(watch, select=after)
    assert watching.statuses(watch) == ["baseline", "changed" if is_reported else "baseline"]
    assert (watching.poll(watch)["status"], len(watching.cards())) == ("unchanged", is_reported)


def test_a_new_baseline_drops_a_held_change(watching):
    watch = watching.add("<p>10")
    assert [watching.poll(watch, page)["status"] for page in ("<p>11", "<p>12")][-1] == "changed_cooldown"
    watching.edit(watch, select="p", new_baseline=True)
    watching.wait(5 * MINUTE)
    assert (watching.statuses(watch)[-1], len(watching.cards())) == ("baseline", 1)


def test_ignoring_the_noise_that_is_pending_makes_no_card(watching):
    watch = watching.add("<p>Price 10<p>Visitor 1")
    watching.site["/"] = "<p>Price 10<p>Visitor 2"
    watching.edit(watch, ignore=[r"Visitor \d+"])
    assert watching.poll(watch, "<p>Price 10<p>Visitor 3")["status"] == "unchanged"
    assert watching.cards() == []


def test_a_page_that_loses_most_of_its_text_is_confirmed_first(watching):
    long, short = "".join(f"<p>Release {number}" for number in range(100)), "<p>Back soon"
    watch = watching.add(long, every="1d")
    assert [watching.poll(watch, page)["status"] for page in (short, long, short)] == [
        "changed_unconfirmed",
        "unchanged",
        "changed_unconfirmed",
    ]
    assert watching.cards() == []
    watching.wait(HOUR)
    assert (watching.statuses(watch)[-1], len(watching.cards())) == ("changed", 1)


@pytest.mark.parametrize("usual", ["<p>Release notes" * 60, Reply(b"1.2.3", type="text/plain")])
def test_an_error_page_that_passes_makes_no_card(watching, usual):
    watch = watching.add(usual)
    polls = [watching.poll(watch, page) for page in ("<html>" + "<p>Back soon" * 30, usual)]
    assert ([poll["status"] for poll in polls], watching.cards()) == (
        ["changed_unconfirmed", "unchanged"],
        [],
    )


def test_an_answer_of_another_kind_names_the_watch_and_the_cure(watching):
    watch = watching.add('{"price": 10}')
    for _ in range(3):
        watching.poll(watch, "<p>Price 10")
    [alert] = watching.night.alerts("watch_failing")
    assert alert["watch"] == watch and f"`tilldawn watch edit {watch} --new-baseline`" in alert["message"]

    watching.edit(watch, new_baseline=True)
    assert (watching.statuses(watch)[-1], watching.night.alerts()) == ("baseline", [])


def test_adding_it_warns_of_an_uncommitted_project_file(watching, repo):
    repo.write({"tilldawn.toml": 'check = "true"'})
    added = watching.night.post("/api/watches", watching.body(card={"repo": str(repo)}))
    assert "Only a committed one counts" in added["warnings"][0]
