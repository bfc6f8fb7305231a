"""Each kind of alert: when it is raised, when it is not, and that it resolves by itself."""

from itertools import cycle

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage

MISSING = "Unknown skill: deploy"


def ever(night):
    return [alert["kind"] for alert in night.get("/api/alerts?all=true")["items"]]


def ask(night, question):
    night.post("/api/run/ask", {"text": question}, token=night.runner.orders[-1].token)


def test_a_healthy_shift_raises_nothing(begin_night):
    night = begin_night(lambda job: Plan(15 * MINUTE), slots=2)
    night.post("/api/shift/start", {"until": "25m", "budget_usd": 5})
    night.add(keep_going=True), night.add(after=[night.add()])
    night.pass_time(35 * MINUTE)
    assert ever(night) == []


@pytest.mark.contract
def test_cards_that_share_a_cause_share_an_alert_until_it_is_fixed(begin_night):
    night = begin_night(lambda job: fails(MISSING, 20))
    cards = [night.add() for _ in range(3)]
    night.pass_time(25)
    assert ever(night) == []
    night.pass_time(MINUTE)
    [alert] = night.alerts("tripped")
    assert alert["cards"] == cards
    assert MISSING in alert["message"] and "tilldawn reset" in alert["message"]

    night.runner.script = lambda job: Plan(20)
    for card in cards:
        night.act(card, "reset")
    night.pass_time(MINUTE)
    assert night.alerts() == []
    assert ever(night) == ["tripped"]


def test_a_reset_that_fails_again_alerts_once(begin_night):
    night = begin_night(lambda job: fails(MISSING, 10, Outcome.FATAL))
    card = night.add()
    for _ in range(3):
        night.pass_time(30)
        night.act(card, "reset", force=True)
    night.pass_time(30)
    assert ever(night) == ["tripped", "reset_failed"]
    assert MISSING in night.alerts("reset_failed")[0]["message"]
    night.act(card, "cancel")
    night.pass_time(5)
    assert night.alerts() == []


@pytest.mark.contract
def test_a_hold_alerts_once_and_not_as_a_slow_start(begin_night):
    night = begin_night(lambda job: fails("Please run /login", 5, Outcome.DENIED))
    cards = [night.add(), night.add()]
    night.pass_time(6 * MINUTE, stride=HOUR)
    [alert] = night.alerts("held")
    assert alert["cards"] == cards and "Please run /login" in alert["message"]
    night.runner.script = lambda job: Plan()
    night.post("/api/agents/claude/resume")
    night.pass_time(10)
    assert (ever(night), night.alerts("held")) == (["held"], [])


@pytest.mark.contract
def test_a_start_is_slow_three_minutes_after_the_first(begin_night):
    plans = iter([fails("first way", 80), fails("second way", 50), Plan(HOUR, works_after=MINUTE)])
    night = begin_night(lambda job: next(plans))
    card = night.add()
    night.pass_time(3 * MINUTE - 3)
    assert ever(night) == []
    night.pass_time(5)
    [alert] = night.alerts("slow_start")
    assert alert["cards"] == [card] and "second way" in alert["message"]
    night.pass_time(MINUTE)
    assert night.alerts("slow_start") == []


def test_a_silent_agent_is_slow_but_waiting_for_a_slot_is_not(begin_night):
    night = begin_night(lambda job: Plan(HOUR, works_after=None), slots=1)
    silent, _ = night.add(), night.add()
    night.pass_time(4 * MINUTE)
    assert [alert["cards"] for alert in night.alerts()] == [[silent]]


@pytest.mark.contract
@pytest.mark.slow
def test_transient_failures_alert_after_half_an_hour(begin_night):
    night = begin_night(lambda job: Plan(10, Outcome.TRANSIENT, "529 Overloaded", changed=False))
    night.add(), night.add()
    night.pass_time(29 * MINUTE, stride=HOUR)
    assert ever(night) == []
    night.pass_time(2 * MINUTE)
    [alert] = night.alerts("transient")
    assert "529 Overloaded" in alert["message"] and len(alert["cards"]) == 2
    night.runner.script = lambda job: Plan()
    night.pass_time(18 * MINUTE, stride=HOUR)
    assert (ever(night), night.alerts("transient")) == (["transient"], [])


@pytest.mark.contract
def test_cards_that_no_runner_can_take(night):
    stuck = [night.add(on=["gpu"]), night.add(on=["gpu"])]
    night.add(shift_only=True)
    night.pass_time(10)
    [alert] = night.alerts()
    assert (alert["kind"], alert["cards"]) == ("no_runner", stuck) and "gpu" in alert["message"]
    night.runner.labels = ["gpu"]
    night.restart()
    night.pass_time(5)
    assert night.alerts("no_runner") == []


@pytest.mark.contract
def test_a_card_that_waits_for_a_cancelled_one(night):
    parent = night.add(draft=True)
    child = night.add(after=[parent])
    night.pass_time(10)
    assert ever(night) == []
    night.act(parent, "cancel")
    night.pass_time(5)
    assert night.alerts("cancelled_parent")[0]["cards"] == [child]


@pytest.mark.contract
def test_a_shift_with_nothing_working(night):
    night.post("/api/shift/start", {"until": "8h"})
    night.add()
    night.pass_time(11 * MINUTE - 5, stride=HOUR)
    assert ever(night) == []
    night.pass_time(10)
    assert len(night.alerts("idle_shift")) == 1
    night.add()
    night.pass_time(10)
    assert night.alerts("idle_shift") == []


def test_a_question_alerts_until_it_is_answered(night):
    card = night.add()
    ask(night, "Which port?")
    night.pass_time(MINUTE + 5)
    assert "Which port?" in night.alerts("question")[0]["message"]
    night.act(card, "say", text="8080")
    night.pass_time(5)
    assert night.alerts("question") == []


@pytest.mark.contract
def test_a_keep_going_card_asks_without_being_parked(night):
    night.post("/api/shift/start", {"until": "8h"})
    card = night.add(keep_going=True)
    ask(night, "May I drop the cache?")
    night.pass_time(2 * MINUTE + 10)
    assert night.card(card)["state"] == "running"
    assert "May I drop the cache?" in night.alerts("question")[0]["message"]
    night.act(card, "say", text="Yes")
    night.pass_time(5)
    assert (ever(night), night.alerts("question")) == (["question"], [])


def test_an_unanswered_question_is_still_there_in_the_morning(night, repo):
    night.post("/api/shift/start", {"until": "90s"})
    card = night.add(keep_going=True, repo=str(repo))
    ask(night, "May I drop the cache?")
    night.pass_time(2 * MINUTE)
    report = night.get("/api/report")
    assert report["is_final"] and "May I drop the cache?" in report["alerts"][0]["message"]
    night.act(card, "cancel")
    night.pass_time(5)
    assert night.alerts("question") == []


@pytest.mark.contract
def test_revivals_that_change_nothing(begin_night):
    night = begin_night(lambda job: Plan(30))
    night.post("/api/shift/start", {"until": "8h"})
    card = night.add(keep_going=True)
    night.runner.script = lambda job: Plan(30, changed=False, ending={"summary": "Nothing is left to do."})
    night.pass_time(2 * MINUTE)
    assert ever(night) == []
    night.pass_time(2 * MINUTE)
    [alert] = night.alerts("idle_revivals")
    assert alert["cards"] == [card] and "Nothing is left to do." in alert["message"]
    night.runner.script = lambda job: Plan(30)
    night.pass_time(5 * MINUTE)
    assert night.alerts("idle_revivals") == []


def test_more_keep_going_cards_than_slots(begin_night):
    night = begin_night(lambda job: Plan(HOUR), slots=2)
    night.post("/api/shift/start", {"until": "8h"})
    night.add(keep_going=True), night.add(keep_going=True), night.add()
    night.pass_time(5)
    assert ever(night) == []
    third = night.add(keep_going=True)
    night.pass_time(5)
    assert "3 keep-going cards but only 2 slots" in night.alerts("too_few_slots")[0]["message"]
    night.act(third, "pause")
    night.pass_time(5)
    assert night.alerts("too_few_slots") == []


@pytest.mark.contract
def test_a_budget_alerts_from_80_percent(begin_night):
    night = begin_night(lambda job: Plan(10, usage=Usage(tokens=45)), budget={"daily_tokens": 100})
    for expected in ([], ["budget"]):
        night.add()
        night.pass_time(15)
        assert ever(night) == expected


def test_spaced_out_revivals_alert_once_and_not_as_an_idle_shift(begin_night):
    night = begin_night(lambda job: Plan(30, changed=False))
    night.post("/api/shift/start", {"until": "8h"})
    night.add(keep_going=True)
    night.pass_time(HOUR, stride=HOUR)
    assert ever(night) == ["idle_revivals"]


@pytest.mark.parametrize(("works_after", "kinds"), [(5, ["transient"]), (None, ["slow_start", "transient"])])
def test_an_outage_alerts_once_however_its_message_changes(begin_night, works_after, kinds):
    messages = cycle(["529 Overloaded", "Connection reset"])
    night = begin_night(lambda job: Plan(10, Outcome.TRANSIENT, next(messages), False, works_after))
    night.post("/api/shift/start", {"until": "8h"})
    night.add()
    night.pass_time(HOUR, stride=HOUR)
    assert ever(night) == kinds


def test_runs_that_make_progress_between_overloads_are_not_an_outage(begin_night):
    night = begin_night(lambda job: Plan(6 * MINUTE, Outcome.TRANSIENT, "529 Overloaded"))
    night.add()
    night.pass_time(40 * MINUTE, stride=HOUR)
    assert ever(night) == []


def test_a_hold_that_no_card_will_try_again_does_not_alert_for_ever(begin_night):
    night = begin_night(lambda job: fails("Usage limit reached", 5, Outcome.LIMIT))
    card = night.add()
    night.pass_time(10)
    night.act(card, "cancel")
    night.pass_time(15 * MINUTE, stride=HOUR)
    assert len(night.alerts("held")) == 1
    night.pass_time(MINUTE + 5)
    assert night.alerts("held") == [] and "Usage limit" not in str(night.post("/api/doctor"))
