"""Editing a schedule, and running it now. The simulated night begins at 22:00 UTC."""

import pytest

from tests.support.night import Plan
from tilldawn.core.clock import HOUR, MINUTE

CHORE = {"name": "chore", "cron": "@hourly", "zone": "UTC", "card": {"prompt": "Tidy up", "check": "make"}}
NIGHTS = {"cron": "0 23 * * *", "zone": "UTC", "shift": {"until": "07:00", "budget_usd": 30}}


def edit(night, schedule=1, token=None, **changes):
    return night.request("PATCH", f"/api/schedules/{schedule}", changes, token)


def run(night, schedule=1, token=None):
    return night.request("POST", f"/api/schedules/{schedule}/run", {}, token)


@pytest.mark.contract
def test_only_the_given_fields_change(night):
    added = night.post("/api/schedules", CHORE)

    edited = edit(night, card={"prompt": "Sweep", "check": None, "run": "sweep"}).json()
    assert edited == added | {"template": {"prompt": "Sweep", "run": "sweep", "project": "default"}}
    assert edit(night, cron="30 2 * * *").json()["next_at"] == "2030-03-05T02:30:00.000+00:00"
    assert edit(night, zone="Asia/Tokyo").json()["next_at"] == "2030-03-05T17:30:00.000+00:00"
    assert edit(night, name=None).json()["name"] == "Sweep"
    edit(night, zone="Asia/Tokyo")
    changed = [event["data"]["fields"] for event in night.events("schedule.edited")]
    assert changed == [["card"], ["cron"], ["zone"], ["name"]]

    night.post("/api/schedules", NIGHTS)
    shift = edit(night, 2, shift={"budget_usd": None, "budget_tokens": "2M"}).json()["shift"]
    assert shift == {"until": "07:00", "budget_usd": None, "budget_tokens": 2_000_000}


def test_a_command_replaces_the_agent_with_its_options_in_a_template_and_in_a_card(night):
    for_agents = {"agent": "claude", "model": "opus", "fallback": ["claude"], "skills": ["review"]}
    card = {"prompt": "Work", "draft": True, **for_agents}
    night.post("/api/schedules", {"cron": "@daily", "card": card})
    night.post("/api/cards", card)

    template = night.request("PATCH", "/api/schedules/1", {"card": {"run": "make"}}).json()["template"]
    for edited in (template, night.request("PATCH", "/api/cards/1", {"run": "make"}).json()):
        assert (edited["run"], [name for name in for_agents if edited.get(name)]) == ("make", [])


def test_a_bad_edit_changes_nothing(night):
    before = [night.post("/api/schedules", body) for body in (CHORE, NIGHTS, CHORE | {"name": "other"})]
    for schedule, changes, expected in [
        (1, {"cron": "61 * * * *"}, "Bad minute"),
        (1, {"cron": None}, "cron"),
        (1, {"name": "other"}, "Another schedule"),
        (1, {"card": {"agent": "nobody"}}, "no agent"),
        (1, {"card": {"project": "shop"}}, "stay in the project default"),
        (1, {"card": {"after": [99]}}, "99"),
        (1, {"shift": {"until": "8h"}}, "makes cards"),
        (2, {"card": {"prompt": "x"}}, "starts shifts"),
        (2, {"shift": {"until": "40d"}}, "31 days"),
    ]:
        assert expected in edit(night, schedule, **changes).json()["detail"]
    assert night.get("/api/schedules")["items"] == before


def test_a_paused_schedule_stays_paused(night):
    night.post("/api/schedules", CHORE)
    night.post("/api/schedules/1/pause")
    assert edit(night, cron="@daily").json()["next_at"] is None
    assert run(night).json()["paused"]
    assert night.card(1)["origin"] == "schedule:1"


def test_a_failing_schedule_shows_its_retry_and_is_corrected_by_an_edit(night, repo, tmp_path):
    night.post("/api/schedules", CHORE | {"card": {"prompt": "x", "repo": str(repo.path)}})
    night.pass_time(HOUR + 10 * MINUTE, stride=HOUR)
    moved = repo.path.rename(tmp_path / "moved")
    night.pass_time(50 * MINUTE + 30, stride=HOUR)

    failing = night.get("/api/schedules/1")
    assert (failing["last_result"], failing["last_card"], failing["result_card"]) == ("failed", 1, None)
    assert failing["next_at"] == "2030-03-05T00:01:00.000+00:00"
    assert "`tilldawn schedule edit 1 --repo PATH`" in failing["last_detail"]
    assert [(alert["schedule"], alert["watch"]) for alert in night.alerts("schedule")] == [(1, None)]

    edit(night, card={"repo": str(moved)})
    assert (night.get("/api/schedules/1")["result_card"], night.alerts("schedule")) == (2, [])
    assert (night.card(2)["repo"], night.card(2)["project"]) == (str(moved), failing["project"])


def test_run_now_keeps_the_next_time_and_waits_for_the_last_card(begin_night):
    night = begin_night(lambda order: Plan(seconds=10 * MINUTE))
    added = night.post("/api/schedules", CHORE)

    ran = run(night).json()
    assert (ran["last_detail"], ran["next_at"]) == ("Made card 1 on request.", added["next_at"])
    assert (run(night).status_code, run(night).json()["code"]) == (409, "card_unfinished")
    night.pass_time(HOUR, stride=HOUR)
    assert night.get("/api/schedules/1")["last_detail"] == "Made card 2."


def test_run_now_starts_a_shift(night):
    night.post("/api/schedules", NIGHTS)
    assert run(night).json()["last_detail"] == "Started shift 1 on request."
    assert night.events("shift.started")[0]["data"]["budget_usd"] == 30
    assert run(night).json()["code"] == "shift_open"


def test_a_limited_token_gains_no_rights(night):
    shop = night.token("shop", projects=["shop"])
    card = {"prompt": "x", "project": "shop", "run": "true"}
    night.post("/api/schedules", CHORE | {"card": card | {"network": True}})
    assert [run(night, 1, shop).status_code, edit(night, 1, shop, cron="@daily").status_code] == [403, 403]

    assert edit(night, 1, shop, card={"network": None, "run": "false"}).json()["limited"]
    assert edit(night, card={"network": True}).status_code == 403
    assert run(night, 1, shop).status_code == 200
    assert night.card(1)["confined"]

    night.request("DELETE", "/api/tokens/shop")
    night.act(1, "cancel")
    assert run(night).json()["code"] == "creator_revoked"
    edit(night, name="taken over")
    assert run(night).json()["limited"]
