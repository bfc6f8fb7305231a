"""Adding, editing and ending watches, and what a limited token may do with them."""

import pytest

from tests.watches.site import redirect
from tilldawn.core.clock import HOUR


@pytest.mark.contract
def test_the_first_poll_is_a_baseline_and_a_change_makes_a_card(watching):
    watch = watching.add("<p>v1", name="releases", project="shop", card={"check": "make test"})
    assert (watching.statuses(watch), watching.cards()) == (["baseline"], [])

    watching.site["/"] = "<p>v1<p>v2"
    watching.wait(HOUR + 1)

    poll, [card] = watching.get(watch)["last_poll"], watching.cards()
    assert (poll["status"], poll["card"], watching.diff(poll)) == ("changed", card["id"], " v1\n+v2")
    assert (card["title"], card["project"]) == ("Upgrade", "shop")
    assert watching.night.card(card["id"])["origin"] == f"watch:{watch}"
    assert [event["actor"] for event in watching.night.events("card.added")] == ["watch releases"]
    [order] = watching.night.runner.orders
    assert (order.options.check, order.attachments) == ("make test", {"change.diff": " v1\n+v2\n"})


def test_a_bad_watch_is_refused_at_once(watching):
    for fields, code in [
        ({"url": "http://127.0.0.2/"}, "ssrf_blocked"),
        ({"url": "file:///nothing"}, "invalid_url"),
        ({"url": "http://a\nb/"}, "invalid"),
        ({"every": 59}, "invalid"),
        ({"fetch_timeout": 0.5}, "invalid"),
        ({"fetch_timeout": "61s"}, "invalid"),
        ({"select": "p >> ("}, "bad_expression"),
        ({"select": "$.["}, "bad_expression"),
        ({"select": "$" + "[?@" * 240 + "]" * 240}, "bad_expression"),
        ({"ignore": ["("]}, "bad_expression"),
        ({"require": "["}, "bad_expression"),
        ({"headers": {"X": "a\r\nY: b"}}, "invalid"),
        ({"headers": {"Host": "elsewhere"}}, "invalid"),
        ({"card": {"agent": "nobody"}}, "unknown_agent"),
        ({"card": {"repo": "/no/such/folder"}}, "not_a_repository"),
        ({"card": {"after": [99]}}, "unknown_dependency"),
        ({"card": {"key": "once"}}, "invalid"),
        ({"project": "a", "card": {"project": "b"}}, "invalid"),
    ]:
        assert watching.add_error(**fields) == (422, code), fields
    assert watching.night.get("/api/watches")["items"] == watching.site.requests == []


def test_a_name_is_unique_in_its_project_until_the_watch_ends(watching):
    first = watching.add("a", name="news")
    watching.add(name="news", project="other")
    assert watching.add_error(name="news") == (409, "name_taken")
    unnamed = [watching.add(path="/?key=hush") for _ in range(2)]
    assert watching.edit(unnamed[0], name="news").status_code == 409
    assert not any("hush" in watching.get(each)["name"] for each in unnamed)

    watching.act(first, "end")
    assert watching.get(watching.add(name="news"))["state"] == "active"


def test_a_list_is_added_whole_or_not_at_all(watching):
    def add(*names):
        return watching.night.request("POST", "/api/watches", [watching.body(name=name) for name in names])

    assert add("a", "b", "a").status_code == 409
    assert [watch["name"] for watch in add("b", "a").json()] == ["b", "a"]


def test_only_edits_to_what_is_compared_start_a_new_baseline(watching):
    watch = watching.add("<p>one<b>two", card={"check": "true"})
    watching.site["/other"] = "<p>three<b>four"

    kept = watching.edit(watch, name="n", every="2h", url=watching.site.url(), card={"prompt": "New"}).json()
    assert kept["card"] == {"prompt": "New", "check": "true", "project": "default"}
    assert watching.poll(watch)["status"] == "unchanged"

    other = watching.site.url("/other")
    edits = [{"select": "b"}, {"ignore": ["o"]}, {"url": other}, {"select": None}, {"new_baseline": True}]
    for edit in edits:
        assert watching.edit(watch, **edit).status_code == 200
    assert watching.statuses(watch)[2:] == ["baseline"] * len(edits)
    assert watching.edit(watch, url="http://127.0.0.2/").status_code == 422
    assert watching.cards() == []


def test_a_new_interval_applies_at_once(watching):
    watch = watching.add("a", every="1d")
    watching.wait(600)
    watching.edit(watch, every="5m")
    assert len(watching.polls(watch)) == 2
    watching.edit(watch, every="1h")
    watching.wait(HOUR - 1)
    assert len(watching.polls(watch)) == 2


def test_a_pause_loses_no_change_and_an_end_is_final(watching):
    watch = watching.add("a")
    watching.act(watch, "pause")
    watching.site["/"] = "b"
    watching.wait(3 * HOUR)
    assert watching.act(watch, "poll").status_code == 409
    assert watching.night.post("/api/watches/poll") == {"watches": 0}

    watching.act(watch, "resume")
    watching.act(watch, "end")
    watching.wait(3 * HOUR)

    assert watching.statuses(watch) == ["baseline", "changed"]
    assert {watching.act(watch, action).status_code for action in ("poll", "pause", "resume", "end")} == {409}
    assert watching.edit(watch, name="x").status_code == 409


def test_secret_headers_are_sent_but_never_shown_or_taken_elsewhere(watching, new_site):
    watch = watching.add("a", project="shop", headers={"X-Key": "hush"})
    watching.poll(watch, "b")
    assert watching.site.requests[0].headers["X-Key"] == "hush"
    assert watching.get(watch)["header_names"] == ["X-Key"]
    assert "hush" not in str([watching.get(watch), watching.night.events(), watching.night.runner.orders])

    other, guest = new_site(), watching.night.token("guest", projects=["shop"])
    assert watching.edit(watch, url=other.url()).json()["code"] == "headers_needed"
    assert watching.edit(watch, guest, url=watching.site.url("/admin")).json()["code"] == "headers_needed"
    assert watching.edit(watch, url=other.url(), headers={}).status_code == 200
    assert "X-Key" not in other.requests[0].headers


def test_a_limited_token_sees_only_its_projects(watching):
    night, guest = watching.night, watching.night.token("guest", projects=["shop"])
    hidden, own = watching.add("a", project="vault"), watching.add(path="/gone", project="shop", token=guest)
    changed = watching.poll(hidden, "b")

    assert [watch["id"] for watch in night.get("/api/watches", guest)["items"]] == [own]
    paths = [hidden, f"{hidden}/polls", f"{hidden}/polls/{changed['id']}", f"{own}/polls/{changed['id']}"]
    answers = [night.request("GET", f"/api/watches/{path}", token=guest) for path in paths]
    answers += [watching.act(hidden, action, guest) for action in ("poll", "pause", "resume", "end")]
    assert {answer.status_code for answer in [*answers, watching.edit(hidden, guest, name="x")]} == {404}
    assert watching.add_error(guest, project="vault") == (403, "other_project")
    assert night.post("/api/watches/poll", token=guest) == {"watches": 1}

    def figures(token):
        found = night.get("/api/watches/metrics", token)
        counts = found["watches"]["active"], found["failures_24h"]["http_status"]
        return *counts, found["changes_24h"], found["cards_24h"]

    assert (figures(None), figures(guest)) == ((2, 2, 1, 1), (1, 2, 0, 0))
    assert 'tilldawn_watches{status="active"} 1.0' in night.request("GET", "/metrics", token=guest).text


def test_a_limited_token_gains_nothing_through_a_watch(watching):
    guest, command = watching.night.token("guest", projects=["shop"]), {"run": "true"}
    assert watching.add_error(guest, project="shop", card={"network": True}) == (403, "owner_only")
    granted = watching.add("a", project="shop", card={"network": True})
    assert watching.edit(granted, guest, card={"prompt": "Mine now"}).status_code == 403

    owners, guests, edited = (
        watching.add(project="shop", card=command, token=token) for token in (None, guest, None)
    )
    watching.edit(edited, guest, card={"run": "whoami"})
    for watch in (guests, edited):
        assert watching.edit(watch, every="2h").json()["limited"]

    cards = [watching.poll(watch, "b")["card"] for watch in (owners, guests, edited)]
    assert [watching.night.card(card)["confined"] for card in cards] == [False, True, True]


def test_a_limited_watch_does_not_steer_a_card_that_was_granted_more(watching):
    guest = watching.night.token("guest", projects=["shop"])
    watch = watching.add("a", token=guest, project="shop", follow_up=True, card={"draft": True})
    card = watching.poll(watch, "b")["card"]
    watching.wait(301)
    assert watching.poll(watch, "c")["card"] == card

    watching.night.request("PATCH", f"/api/cards/{card}", {"network": True})
    watching.wait(301)
    assert watching.poll(watch, "d")["card"] not in (None, card)


def test_try_shows_what_is_compared_and_what_moved_behind_the_same_guard(watching):
    site = watching.site
    site["/"] = lambda _: f"<p>Release 1<p>Visitor {len(site.requests)}"

    def trial(**fields):
        return watching.night.request("POST", "/api/watches/try", {"url": site.url(), **fields})

    noisy, quiet = trial().json(), trial(ignore=[r"Visitor \d+"]).json()
    assert (noisy["text"], noisy["moved"]) == ("Release 1\nVisitor 2", " Release 1\n-Visitor 1\n+Visitor 2")
    assert (quiet["text"], quiet["moved"]) == ("Release 1", None)
    assert trial(select="h1").json()["reason"] == "no_match"
    assert trial(url=site.url(host="127.0.0.2")).status_code == 422
    site["/"] = redirect(site.url(host="127.0.0.2"))
    assert trial().json()["reason"] == "ssrf_blocked"


def test_null_gives_any_option_its_default_back(watching):
    options = {"name": "x", "every": 60, "ignore": ["a"], "headers": {"X-Key": "hush"}, "links": True}
    watch = watching.add("ab", **options, card={"timeout": "1h", "priority": 3})

    found = watching.edit(watch, **dict.fromkeys(options), card={"timeout": None, "priority": None}).json()

    assert (found["every"], found["ignore"], found["header_names"], found["links"]) == (HOUR, [], [], False)
    assert found["name"] == f"127.0.0.1:{watching.site.port}"
    assert found["card"] == {"prompt": "Upgrade", "project": "default"}
    for needed in ({"url": None}, {"card": {"prompt": None}}, {"misspelt": None}):
        assert watching.edit(watch, **needed).status_code == 422


def test_a_revoked_tokens_watch_stops_until_someone_takes_it_over(watching):
    watch = watching.add("a", token=watching.night.token("ci", projects=["default"]))
    watching.night.request("DELETE", "/api/tokens/ci")
    watching.night.token("ci", projects=["default"])

    assert "is revoked" in watching.poll(watch, "b")["detail"]
    assert (len(watching.site.requests), watching.cards()) == (1, [])

    watching.edit(watch, name="mine")
    assert watching.diff(watching.poll(watch)) == "-a\n+b"
