"""A nightly chore and a nightly shift, through the week in which Berlin's clocks go forward."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from tests.support import eventually
from tests.support.clocks import time_zone
from tests.support.night import Plan
from tilldawn.core.clock import DAY, HOUR
from tilldawn.protocol.usage import Usage


@pytest.fixture
def berlin():
    with time_zone("Europe/Berlin"):
        yield


def local(stamp):
    return datetime.fromisoformat(stamp).astimezone().strftime("%a %H:%M")


def at(day_and_time):
    return datetime.fromisoformat(f"2030-{day_and_time}").timestamp()


@pytest.mark.contract
@pytest.mark.slow
def test_a_week_with_a_clock_change_a_restart_and_a_daily_budget(berlin, begin_night):
    def script(order):
        return Plan(usage=Usage(tokens=1000, cost_usd=6 if order.options.model == "large" else 1))

    def until(moment):
        night.pass_time(at(moment) - night.clock.now(), stride=DAY)

    night = begin_night(script, now=at("03-28T12:00"), budget={"daily_usd": 5})
    chore = {"name": "chore", "cron": "30 2 * * *", "card": {"prompt": "Tidy up", "shift_only": True}}
    night.post("/api/schedules", chore | {"zone": "Europe/Berlin"})
    nights = {"name": "nights", "cron": "0 22 * * *", "shift": {"until": "07:00"}}
    night.post("/api/schedules", nights | {"zone": "Europe/Berlin"})

    until("04-01T01:00")
    night.add("Something costly", model="large")  # spends Monday's budget
    until("04-02T00:00")
    until("04-02T12:00")
    night.restart(after=at("04-04T04:00") - night.clock.now())
    until("04-04T12:00")

    occurrences = [event for event in night.events() if event["actor"] == "schedule chore"]
    assert [(local(e["at"]), e["data"]["message"]) for e in occurrences if "message" in e["data"]] == [
        ("Fri 02:30", "Made card 1."),
        ("Sat 02:30", "Made card 2."),
        ("Sun 03:00", "Made card 3."),
        ("Mon 02:30", "Made card 5."),
        ("Tue 02:30", "Made card 6."),
        ("Thu 04:00", "Made card 7, making up for 2 missed times since 2030-04-03 02:30 CEST."),
    ]
    assert [(e["card"], local(e["at"])) for e in night.events("run.started")] == [
        (1, "Fri 02:30"),
        (2, "Sat 02:30"),
        (3, "Sun 03:00"),
        (4, "Mon 01:00"),
        (5, "Tue 00:00"),
        (6, "Tue 02:30"),
        (7, "Thu 04:00"),
    ]
    assert {card["state"] for card in night.get("/api/cards")["items"]} == {"done"}
    spent = [e for e in night.events("alert.raised") if "daily budget is spent" in e["data"]["message"]]
    assert [local(event["at"]) for event in spent] == ["Mon 01:01"]

    started, ended = night.events("shift.started"), night.events("shift.ended")
    assert [f"{local(a['at'])} to {local(b['at'])}" for a, b in zip(started, ended, strict=True)] == [
        "Thu 22:00 to Fri 07:00",
        "Fri 22:00 to Sat 07:00",
        "Sat 22:00 to Sun 07:00",
        "Sun 22:00 to Mon 07:00",
        "Mon 22:00 to Tue 07:00",
        "Thu 04:00 to Thu 07:00",
    ]
    assert started[2]["data"]["deadline"] - at("03-30T22:00") == 8 * HOUR
    assert night.get("/api/status")["loops"]["schedules"]["stale"] is False


def test_a_real_server_makes_up_for_the_time_it_was_down(server):
    tokyo = {"TZ": "Asia/Tokyo"}
    command = ("schedule", "add", "0 0 29 2 *", "Tidy up", "--run", "cat", "--no-repo", "--name", "[b]chore")
    assert "Asia/Tokyo time" in server.cli(*command, env=tokyo).stdout
    server.kill()
    with closing(sqlite3.connect(server.home / "state/board.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = next_at - ?", [1461 * DAY])  # the leap day before
    server.start()

    eventually(lambda: server.api.get("/api/cards")["items"])
    assert server.settled(1)["state"] == "done"
    listed = server.cli("schedule", "ls").stdout
    assert "[b]chore" in listed and "Made card 1, making up for the missed time" in listed

    assert server.json("schedule", "pause", "[b]chore")["paused"]
    assert not server.json("schedule", "resume", 1)["paused"]
    server.cli("schedule", "rm", 1)
    assert "No schedule is named" in server.cli("schedule", "rm", "chore", status=1).stderr
    added = server.json("schedule", "shift", "0 22 * * *", "--until", "7am", "--budget-usd", 20, env=tokyo)
    assert (added["zone"], added["shift"]["budget_usd"]) == ("Asia/Tokyo", 20)
