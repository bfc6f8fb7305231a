"""What schedules do at their times. The simulated night begins at 22:00 UTC."""

import pytest

from tests.support.night import Plan, fails
from tilldawn.board.records import Card
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.protocol.messages import Outcome


def hourly(night, token=None, **card):
    body = {"name": "chore", "cron": "@hourly", "zone": "UTC", "card": {"prompt": "Tidy up", **card}}
    return night.post("/api/schedules", body, token)


def shifts(night, cron, until, zone="UTC"):
    return night.post("/api/schedules", {"cron": cron, "zone": zone, "shift": {"until": until}})


def wait(night, seconds):
    night.pass_time(seconds, stride=HOUR)


def results(night):
    occurrences = [event for event in night.events() if "due" in event["data"]]
    return [
        event["kind"].removeprefix("schedule.") for event in occurrences if event["kind"].startswith("sched")
    ]


def last(night):
    return night.get("/api/schedules/1")["last_detail"]


def alerts(night):
    return [alert["message"] for alert in night.alerts("schedule")]


@pytest.mark.slow
def test_it_skips_while_its_last_card_is_worked_on(begin_night):
    night = begin_night(lambda order: Plan(seconds=70 * MINUTE))
    hourly(night)
    wait(night, 2 * HOUR)
    assert last(night) == "Skipped, since card 1 is still running."
    wait(night, HOUR)
    assert results(night) == ["made", "skipped", "made"]
    assert {event["actor"] for event in night.events("card.added")} == {"schedule chore"}
    assert [night.card(card)["origin"] for card in (1, 2)] == ["schedule:1"] * 2


def test_it_does_not_bypass_the_circuit_breaker(begin_night):
    night = begin_night(lambda order: fails("unknown skill", outcome=Outcome.FATAL))
    hourly(night)
    wait(night, 5 * HOUR)
    assert (len(night.runner.orders), last(night)) == (1, "Skipped, since card 1 is still tripped.")

    night.act(1, "cancel")
    wait(night, HOUR)
    assert last(night) == "Made card 2."


@pytest.mark.slow
def test_a_card_in_review_holds_nothing_up_and_the_next_starts_from_new_commits(night, repo):
    hourly(night, repo=str(repo.path))
    wait(night, HOUR + 5 * MINUTE)
    repo.git("commit", "--allow-empty", "-m", "Later")
    wait(night, HOUR)

    assert [night.card(card)["state"] for card in (1, 2)] == ["review", "review"]
    first, second = (night.read(lambda db, n=n: Card.get(db, n)).base_commit for n in (1, 2))
    assert first != second


def test_a_sleeping_machine_makes_up_one_time(night):
    hourly(night)
    night.clock.sleep(3 * HOUR + 10 * MINUTE)
    night.pass_time(MINUTE)
    assert results(night) == ["made_up"]
    assert last(night) == "Made card 1, making up for 3 missed times since 2030-03-04 23:00 UTC."
    assert night.get("/api/schedules/1")["next_at"].startswith("2030-03-05T02:00")


def test_a_clock_that_is_set_back_repeats_nothing(night):
    hourly(night)
    wait(night, HOUR + 5 * MINUTE)
    night.clock.sleep(-30 * MINUTE)
    night.restart()
    wait(night, HOUR)
    assert results(night) == ["made"]


def test_a_pause_is_not_made_up_and_removal_is_final(night):
    hourly(night)
    assert night.post("/api/schedules/1/pause")["paused"]
    wait(night, 3.5 * HOUR)
    night.post("/api/schedules/1/resume")
    assert results(night) == []
    wait(night, HOUR)
    night.request("DELETE", "/api/schedules/1")
    wait(night, 2 * HOUR)
    assert results(night) == ["made"]
    assert hourly(night)["id"] == 2


@pytest.mark.slow
def test_a_card_that_cannot_be_made_alerts_and_is_made_up_once_it_can(night, repo, tmp_path):
    hourly(night, repo=str(repo.path))
    hourly(night)
    repo.path.rename(tmp_path / "away")
    wait(night, 1.2 * HOUR)
    (message,) = alerts(night)
    assert "Schedule 1 (chore) cannot make its card" in message and "not a git repository" in message
    assert results(night) == ["failed", "made"]

    (tmp_path / "away").rename(repo.path)
    wait(night, 20 * MINUTE)
    assert last(night) == "Made card 2, making up for the missed time 2030-03-04 23:00 UTC."
    assert alerts(night) == []


@pytest.mark.slow
def test_its_cards_have_its_creators_rights_for_as_long_as_those_last(night):
    token = night.token("ci", projects=["shop"])
    hourly(night, token, run="make", project="shop")
    hourly(night, run="make")
    wait(night, 1.5 * HOUR)
    assert [night.card(card)["confined"] for card in (1, 2)] == [True, False]

    night.request("DELETE", "/api/tokens/ci")
    night.post("/api/tokens", {"name": "ci"})
    wait(night, HOUR)
    assert [card["project"] for card in night.get("/api/cards")["items"]] == ["shop", "default", "default"]
    assert "is revoked. Edit it to take it over" in alerts(night)[0]
    night.post("/api/schedules/1/pause")
    assert alerts(night) == []
    assert night.request("POST", "/api/schedules/1/resume").status_code == 409


def test_a_shift_ends_in_the_schedules_zone(night):
    shifts(night, "0 8 * * *", "17:00", zone="Asia/Tokyo")
    wait(night, HOUR)
    assert night.get("/api/shift")["shift"]["deadline"].startswith("2030-03-05T08:00")


@pytest.mark.slow
def test_a_late_shift_keeps_its_deadline_and_one_that_is_over_is_not_started(night):
    shifts(night, "0 23 * * *", "8h")
    night.restart(after=3 * HOUR)
    assert night.get("/api/shift")["shift"]["deadline"].startswith("2030-03-05T07:00")
    night.restart(after=DAY + 9 * HOUR)
    assert last(night) == "Missed the shift from 2030-03-05 23:00 UTC to 2030-03-06 07:00 UTC."
    assert night.get("/api/shift")["shift"] is None


def test_an_open_shift_is_left_alone(night):
    shifts(night, "0 23 * * *", "8h")
    night.post("/api/shift/start", {"until": "2h"})
    wait(night, HOUR)
    assert last(night) == "Skipped, since shift 1 is still open."


def test_a_shift_waits_for_the_one_before_to_wrap_up(begin_night):
    night = begin_night(lambda order: Plan(seconds=DAY))
    shifts(night, "*/10 * * * *", "10m")
    night.add(keep_going=True)
    wait(night, 21 * MINUTE)
    assert results(night) == ["made", "made"]
    (first,), second = night.events("shift.ended"), night.get("/api/shift")["shift"]
    assert first["at"] < second["started_at"] and second["deadline"].startswith("2030-03-04T22:30")
