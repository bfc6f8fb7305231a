import http.client
import json

import pytest

from tests.support.repos import Repo
from tilldawn.api import tokens
from tilldawn.client import ApiError
from tilldawn.core.errors import Forbidden
from tilldawn.core.principal import Principal


def raw(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    sent = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"} | headers
    connection.request(method, path, body, sent)
    response = connection.getresponse()
    return response.status, json.load(response)


def test_foreign_hosts_and_origins_are_refused_even_with_the_token(shared_server):
    assert raw(shared_server, "GET", "/api/cards", Origin=shared_server.url)[0] == 200
    assert raw(shared_server, "GET", "/api/cards", Host="example.org")[1]["code"] == "foreign_host"
    for origin in ("https://example.org", "null", "http://127.0.0.1:1"):
        assert raw(shared_server, "POST", "/api/cards", "{}", Origin=origin)[1]["code"] == "foreign_origin"
    assert (shared_server.home / "state").stat().st_mode & 0o777 == 0o700


def test_bad_bodies_get_a_problem_that_names_the_cause(shared_server):
    cases = [
        (json.dumps({"prompt": "x" * (2**20 + 1), "run": ":"}), 413, "1 MiB"),
        ('{"prompt": "x", "chek": "y"}', 422, "chek: unknown key"),
        ('{"prompt": "x", "run": ":", "timeout": "soon"}', 422, "timeout: Invalid duration 'soon'"),
        ('{"prompt": "x\\u0000", "run": ":"}', 422, "NUL"),
        ('{"prompt": "\\ud800", "run": ":"}', 422, "prompt: the text is not UTF-8"),
        ('{"prompt": "x", "agent": "a", "run": ":"}', 422, "not both"),
        ('{"prompt": "x", "title": "a\\nb"}', 422, "title: write one line"),
        ('{"prompt": "x", "model": "--help"}', 422, "model: use letters and digits"),
        (json.dumps([{"prompt": "x", "run": ":"}] * 1001), 422, "at most 1,000 items"),
        ("[" * 100_000, 422, "nested too deeply"),
        ("{\n,", 422, "line 2 column 1"),
        (None, 422, "needs a JSON body"),
    ]
    for body, status, message in cases:
        answer = raw(shared_server, "POST", "/api/cards", body)
        assert (answer[0], message in answer[1]["detail"]) == (status, True), answer
    assert raw(shared_server, "POST", "/api/cards", **{"Content-Length": str(1 << 30)})[0] == 413
    assert raw(shared_server, "POST", "/api/cards", iter([b" " * 2**24, b"{}"]))[0] == 413
    assert raw(shared_server, "POST", "/api/shift/start", '{"until": true}')[0] == 422
    assert shared_server.api.get("/api/cards")["items"] == []


@pytest.mark.contract
def test_a_limited_token_sees_and_touches_only_its_projects(night, tmp_path):
    token = night.post("/api/tokens", {"name": "shop-bot", "projects": ["shop"]})["token"]
    secret = night.add(run=":", repo=str(bank := Repo.create(tmp_path / "bank")))
    own = night.post("/api/cards", {"prompt": "x", "run": ":", "project": "shop"}, token)

    def status(method, path, body=None):
        return night.request(method, path, body, token).status_code

    assert (own["confined"], own["created_by"]) == (True, "shop-bot")
    assert [card["id"] for card in night.get("/api/cards", token)["items"]] == [own["id"]]
    assert {event["card"] for event in night.get("/api/events", token)["items"]} == {own["id"]}
    assert status("GET", f"/api/cards/{secret}") == status("GET", "/api/runs/1/log") == 404
    assert status("POST", f"/api/cards/{secret}/cancel", {}) == 404
    assert (
        status("POST", "/api/cards", {"prompt": "x", "run": ":", "project": "shop", "after": [secret]}) == 422
    )
    for more in (
        {"project": "bank"},
        {"repo": str(bank)},
        {"network": True},
        {"writable": ["/"]},
        {"devices": ["/dev/x"]},
    ):
        assert status("POST", "/api/cards", {"prompt": "x", "run": ":", "project": "shop"} | more) == 403


def test_a_limited_token_uses_only_the_repositories_tied_to_its_project(begin_night, repo, tmp_path):
    (link := tmp_path / "link").symlink_to(repo.path)
    night = begin_night(projects={"shop": {"repos": [str(link)]}})
    token, other = night.token("bot", projects=["shop", "lab"]), Repo.create(tmp_path / "private/shop")
    repo.git("worktree", "add", "-b", "work", str(worktree := repo.path / "inner"))

    def add(path, project="shop"):
        card = {"prompt": "x", "run": ":", "draft": True, "repo": str(path), "project": project}
        return night.request("POST", "/api/cards", card, token)

    assert add(repo).is_success
    for refused in (add(other), add(worktree), add(repo, "lab")):
        assert refused.status_code == 403 and "`repos` under [projects." in refused.json()["detail"]
    night.add(run=":", repo=str(other), draft=True)
    assert add(other).is_success


def test_a_setup_that_a_limited_token_chose_is_untrusted_until_the_owner_says_otherwise(begin_night, repo):
    night = begin_night(projects={"shop": {"repos": [str(repo)], "setup": "make"}})
    token, card = night.token("bot", projects=["shop"]), {"prompt": "x", "repo": str(repo), "draft": True}

    def add(who, **fields):
        return night.post("/api/cards", card | fields, who)

    def edit(seen, who, **fields):
        return night.request("PATCH", f"/api/cards/{seen['id']}", fields, who).json()

    usual, owners = add(token), add(None, setup="make all", base="main")
    assert not usual["untrusted_setup"] and not owners["untrusted_setup"]
    assert add(token, base="main")["untrusted_setup"]
    assert add(token, setup="curl", untrusted_setup=False)["untrusted_setup"]
    assert not edit(usual, token, check="true", setup="make", dir="docs")["untrusted_setup"]
    assert edit(usual, token, setup="curl", untrusted_setup=False)["untrusted_setup"]
    assert edit(owners, token, dir="docs")["untrusted_setup"]
    assert edit(usual, token, untrusted_setup=False)["code"] == "owner_only"
    assert not edit(usual, None, untrusted_setup=False)["untrusted_setup"]


@pytest.mark.contract
def test_a_limited_token_cannot_run_code_outside_the_sandbox(begin_night):
    night = begin_night(agents={"codex": {"sandbox": False}})
    token = night.post("/api/tokens", {"name": "bot", "projects": ["default"]})["token"]
    wider = [night.add(draft=True, **how) for how in ({"run": "sh"}, {"agent": "codex"}, {"network": True})]

    assert night.request("POST", "/api/cards", {"prompt": "x", "agent": "codex"}, token).status_code == 403
    for card in wider:
        assert night.request("POST", f"/api/cards/{card}/say", {"text": "x"}, token).status_code == 403
        assert night.request("PATCH", f"/api/cards/{card}", {"prompt": "mine"}, token).status_code == 403
    plain = night.add(agent="claude", draft=True)
    assert night.request("PATCH", f"/api/cards/{plain}", {"run": "sh"}, token).json()["confined"]


@pytest.mark.contract
def test_a_runs_token_ends_with_its_run_and_the_cards_it_adds_are_bounded(begin_night):
    night = begin_night(slots=1)
    night.add(agent="claude", check="make test")

    def add_cards():
        token = night.runner.orders[-1].token
        answers = [night.request("POST", "/api/run/add_card", {"prompt": p}, token) for p in "aabcdefghijk"]
        night.pass_time(61)
        assert night.request("POST", "/api/run/note", {"text": "x"}, token).status_code == 401
        return [answer.status_code for answer in answers].count(200)

    assert [add_cards() for _ in range(12)] == [11] * 11 + [0], "ten cards each, and one repeat"
    added = night.card(2)
    assert (added["after"], added["check"], added["confined"], added["created_by"]) == (
        [1],
        "make test",
        True,
        "run 1",
    )


def test_a_revoked_token_ends_at_once_and_its_stream_with_it(shared_server):
    client = shared_server.client("viewer", read_only=True)
    stream = client.stream()
    next(stream)
    shared_server.cli("token", "revoke", "viewer")

    with pytest.raises(ApiError, match="valid token"):
        list(stream)


def test_only_the_owner_manages_tokens_whoever_calls(night):
    night.token("ci")
    guest = Principal("guest", frozenset({"shop"}))
    for call in (
        lambda tx: tokens.create(tx.acting_as(guest), "more", None, False),
        lambda tx: tokens.revoke(tx.acting_as(guest), "ci"),
        lambda tx: tokens.list_after(tx.db, guest, 0, 10),
    ):
        with pytest.raises(Forbidden):
            night.write(call)
    assert [token["name"] for token in night.get("/api/tokens")["items"]] == ["ci"]
