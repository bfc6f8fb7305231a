"""Effort that leads nowhere counts."""

import pytest

from tests.support.night import Plan
from tilldawn.core.clock import HOUR, MINUTE


def check_fails(fingerprint, **ending):
    return Plan(error="The check failed.", ending={"passed": False, "fingerprint": fingerprint, **ending})


@pytest.mark.contract
@pytest.mark.parametrize("slots", [1, 4, 8])
@pytest.mark.slow
def test_a_check_that_can_never_pass_is_one_cause(begin_night, slots):
    night = begin_night(lambda order: check_fails("same"), slots=slots)
    cards = night.post("/api/cards", [{"prompt": "Work", "agent": "claude", "check": "make test"}] * 8)
    night.pass_time(2 * HOUR, stride=10 * MINUTE)

    report = night.get("/api/report")
    assert report["starts"] <= 24
    assert (report["productive_seconds"], report["wasted_seconds"]) == (0, 60 * report["starts"])
    assert [event["data"]["kind"] for event in night.events("alert.raised")] == ["tripped"]
    assert night.alerts()[0]["cards"] == [card["id"] for card in cards]
    assert night.get("/api/audit")["ok"]


def test_a_card_whose_check_keeps_changing_does_not_suffer(begin_night):
    outputs = iter(["same", "a", "b", "c", "d", "e"])

    def script(order):
        output = next(outputs, None) if order.card == 4 else "same"
        return check_fails(output) if output else Plan(ending={"passed": True})

    night = begin_night(script)
    *stuck, card = [night.add(agent="claude", check="make test") for _ in range(4)]
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert {night.card(each)["state"] for each in stuck} == {"tripped"}
    assert (night.card(card)["state"], night.card(card)["totals"]["failures"]) == ("done", 0)
    assert night.get("/api/report")["productive_seconds"] == 7 * 60


@pytest.mark.parametrize(
    ("prompt", "program", "starts", "state"),
    [
        ("Fix it", "pytset", 1, "tripped"),
        ("Fix the sorting algorithm", "go", 1, "tripped"),
        ("Please make it faster", "make", 2, "tripped"),
        ("Add a test script", "./test.sh", 2, "tripped"),
        ("Write test.sh", "./test.sh", 11, "asking"),
    ],
)
def test_a_missing_program_stops_the_card_unless_it_is_to_create_it(
    begin_night, prompt, program, starts, state
):
    night = begin_night(lambda order: check_fails("same", missing_program=program))
    card = night.add(prompt, agent="claude", check=program)
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert (night.card(card)["totals"]["starts"], night.card(card)["state"]) == (starts, state)


@pytest.mark.parametrize(
    ("edit", "only"), [({"check": "true"}, True), ({"check": "true", "model": "m"}, False)]
)
@pytest.mark.slow
def test_editing_a_failed_check_reruns_only_the_check(begin_night, edit, only):
    night = begin_night(lambda order: check_fails("same"))
    card = night.add(agent="claude", check="false")
    night.pass_time(HOUR, stride=10 * MINUTE)
    night.request("PATCH", f"/api/cards/{card}", edit)
    assert night.runner.orders[-1].check_only == only
    night.pass_time(MINUTE + 1)
    assert not night.runner.orders[-1].check_only  # it failed again, so the agent is needed


def test_a_missing_program_that_a_script_calls_stops_the_card_at_the_second_time(begin_night):
    night = begin_night(lambda order: check_fails("same", missing_program="pytset"))
    card = night.add(agent="claude", check="sh test.sh")
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert (night.card(card)["totals"]["starts"], night.card(card)["state"]) == (2, "tripped")


def test_a_new_prompt_needs_the_agent_also_if_the_check_is_edited_after_it(begin_night):
    night = begin_night(lambda order: check_fails("same", missing_program="pytset"))
    card = night.add(agent="claude", check="pytset")
    night.pass_time(2 * MINUTE)
    for edit in ({"prompt": "Something else"}, {"check": "true"}):
        night.request("PATCH", f"/api/cards/{card}", edit)
    night.act(card, "reset")
    assert [order.check_only for order in night.runner.orders] == [False, False]
