import pytest

from tilldawn.triggers.schedules import commands

CHORE = {"name": "chore", "cron": "30 2 * * *", "zone": "UTC", "card": {"prompt": "Tidy up"}}
NIGHTS = {"cron": "0 23 * * *", "zone": "UTC", "shift": {"until": "07:00"}}


@pytest.mark.contract
def test_a_schedule_says_when_it_comes_next(night):
    added = night.post("/api/schedules", CHORE | {"zone": "Asia/Tokyo"})

    assert (added["in_words"], added["next_at"]) == ("At 02:30 every day", "2030-03-05T17:30:00.000+00:00")
    assert added["template"] == {"prompt": "Tidy up", "project": "default"}
    assert night.get("/api/schedules")["items"] == [added] == [night.get("/api/schedules/1")]
    assert night.get("/api/cards")["items"] == []
    assert night.get("/api/status")["loops"]["schedules"]["stale"] is False


def test_what_would_fail_later_is_refused_now(night, tmp_path):
    for body, expected in [
        (CHORE | {"cron": "61 2 * * *"}, "Bad minute"),
        (CHORE | {"zone": "Mars/Olympus"}, "no time zone"),
        (CHORE | {"card": {"prompt": "x", "agent": "nobody"}}, "no agent 'nobody'"),
        (CHORE | {"card": {"prompt": "x", "repo": str(tmp_path / "gone")}}, "gone"),
        (CHORE | {"card": {"prompt": "x", "after": [99]}}, "99"),
        (CHORE | {"card": {"prompt": "x", "key": "k"}}, "only the first"),
        (CHORE | NIGHTS, "either a card or a shift"),
        ({"cron": "@daily"}, "either a card or a shift"),
        (NIGHTS | {"shift": {"until": "2031-01-01T07:00"}}, "only once"),
        (NIGHTS | {"shift": {"until": "dawn"}}, "like 07:00"),
        (NIGHTS | {"shift": {"until": "40d"}}, "31 days"),
        (NIGHTS | {"shift": {"until": 0}}, "a minute"),
    ]:
        answer = night.request("POST", "/api/schedules", body)
        assert answer.status_code in (404, 422) and expected in answer.json()["detail"], answer.text
    assert night.get("/api/schedules")["items"] == []


def test_a_name_is_given_once_in_a_project(night):
    for body in (CHORE, CHORE | {"card": {"prompt": "x", "project": "shop"}}, NIGHTS, NIGHTS):
        night.post("/api/schedules", body)
    for body in (CHORE, NIGHTS | {"name": "shift"}):
        assert night.request("POST", "/api/schedules", body).json()["code"] == "name_taken"


def test_the_number_of_schedules_is_bounded(night, monkeypatch):
    monkeypatch.setattr(commands, "MAX_SCHEDULES", 1)
    night.post("/api/schedules", CHORE)
    assert night.request("POST", "/api/schedules", CHORE).json()["code"] == "too_many_schedules"


def test_a_limited_token_keeps_to_its_projects_and_rights(night):
    night.post("/api/schedules", CHORE)
    night.post("/api/schedules", NIGHTS)
    shop, reader = night.token("shop", projects=["shop"]), night.token("reader", read_only=True)
    card = {"prompt": "x", "project": "shop"}
    own = night.post("/api/schedules", CHORE | {"card": card}, shop)

    assert night.get("/api/schedules", shop)["items"] == [own]
    for method, path in [("GET", "1"), ("DELETE", "1"), ("POST", "1/pause"), ("POST", "2/resume")]:
        assert night.request(method, f"/api/schedules/{path}", token=shop).status_code == 404
    for body in (CHORE, NIGHTS, CHORE | {"card": card | {"network": True}}):
        assert night.request("POST", "/api/schedules", body, shop).status_code == 403
    assert night.request("DELETE", "/api/schedules/1", token=reader).status_code == 403


def test_a_run_cannot_schedule_work(night):
    night.add()
    assert night.request("POST", "/api/schedules", CHORE, night.runner.orders[0].token).status_code == 403
