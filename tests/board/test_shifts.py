import itertools

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.journal.alerts import open_alerts
from tilldawn.protocol.messages import Outcome, Progress
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.score import ScoreResult


def start(night, until="8h", **budget):
    return night.post("/api/shift/start", {"until": until, **budget})


def budget_alerts(night):
    return [alert.subject.split()[-1] for alert in night.read(lambda db: open_alerts(db, "budget"))]


@pytest.mark.contract
@pytest.mark.parametrize("until", ["2020-01-01T07:00", "0001-01-01", "25:00", "soon", "0s", "90d"])
def test_a_deadline_that_cannot_be_meant_is_refused(night, until):
    assert night.request("POST", "/api/shift/start", {"until": until}).json()["code"] == "bad_deadline"


@pytest.mark.slow
def test_one_shift_is_open_at_a_time(night):
    start(night)
    assert night.request("POST", "/api/shift/start", {"until": "1h"}).status_code == 409
    night.post("/api/shift/end")
    assert start(night)["id"] == 2


def test_a_keep_going_card_needs_a_shift_and_is_handed_in_at_its_deadline(begin_night, repo):
    night = begin_night(lambda order: Plan(25 * MINUTE, ending={"session": "c"}))
    card = night.add(agent="claude", keep_going=True, repo=str(repo))
    assert "waiting for a shift" in night.card(card)["why"]
    start(night, "1h")
    night.pass_time(2 * HOUR, stride=10 * MINUTE)

    found = night.card(card)
    assert (found["state"], [run["outcome"] for run in found["runs"]]) == (
        "review",
        ["finished", "finished", "stopped"],
    )
    assert [order.session for order in night.runner.orders] == [None, "c", "c"]
    assert len(night.events("shift.ended")) == 1


def test_revivals_keep_their_gap_and_back_off_when_nothing_changes(begin_night):
    changes = iter([True, True, False, False, False, True])
    night = begin_night(lambda order: Plan(10, changed=next(changes, True)))
    start(night)
    night.add(agent="claude", keep_going=True)
    night.pass_time(20 * MINUTE)

    gaps = [round(b.began - a.began) for a, b in itertools.pairwise(night.runner.history)]
    assert gaps[:6] == [60, 60, 120, 240, 480, 60]


def test_a_keep_going_card_is_not_failed_by_its_time_limit_but_can_trip(begin_night):
    plans = iter([Plan(outcome=Outcome.TIMEOUT)] * 3)
    night = begin_night(lambda order: next(plans, fails("broken")))
    start(night, "1h")
    card = night.add(agent="claude", keep_going=True)
    night.pass_time(2 * HOUR, stride=10 * MINUTE)

    found = night.card(card)
    assert (found["state"], found["totals"]["starts"], found["totals"]["failures"]) == ("tripped", 5, 2)


def test_a_shift_only_card_does_not_start_after_the_shift(begin_night):
    night = begin_night(lambda order: Plan(40 * MINUTE), slots=1)
    cards = [night.add(run=":", shift_only=True) for _ in range(3)]
    start(night, "1h")
    night.pass_time(3 * HOUR, stride=10 * MINUTE)

    assert [night.card(card)["state"] for card in cards] == ["done", "done", "ready"]


@pytest.mark.parametrize(
    ("budget", "usage"),
    [
        ({"budget_usd": 10}, Usage(tokens=1, cost_usd=4)),
        ({"budget_tokens": 1000}, Usage(tokens=400, cost_usd=0)),
    ],
)
def test_a_budget_warns_then_stops_runs_and_starts_no_more(begin_night, budget, usage):
    night = begin_night(lambda order: Plan(9 * HOUR) if order.card == 1 else Plan(usage=usage), slots=2)
    start(night, **budget)
    long, *short = [night.add(agent="claude") for _ in range(6)]
    night.pass_time(61)
    assert budget_alerts(night) == []
    night.pass_time(60)
    assert budget_alerts(night) == ["warning"]
    assert "reserved by other runs" in night.card(short[-1])["why"]
    night.call(lambda: night.runner.send(Progress(run=1, usage=usage)))
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert budget_alerts(night) == ["spent"]
    assert [night.card(card)["state"] for card in short] == ["done"] * 2 + ["ready"] * 3
    stopped = night.card(long)
    assert (stopped["why"], stopped["runs"][0]["outcome"]) == ("waiting: a budget is spent", "stopped")


def test_the_agent_is_told_its_scores_and_an_unknown_one_is_never_the_best(begin_night):
    values = iter([7.0, 3.0, None, 5.0])

    def script(order):
        value = next(values, 9.0)
        base = [ScoreResult(commit="base", value=8, of_base=True)] if order.score_base else []
        return Plan(ending={"scores": [*base, ScoreResult(commit=f"c{order.run}", value=value)]})

    night = begin_night(script)
    start(night)
    card = night.add(agent="claude", keep_going=True, score="time", lower_is_better=True)
    night.pass_time(4 * MINUTE + 1)

    found = night.card(card)
    assert [score["value"] for score in found["scores"]] == [8, 7, 3, None, 5]
    assert (found["best"]["commit"], found["best"]["run"]) == ("c2", 2)
    assert "Your best is 3.0, at run 2" in night.runner.orders[-1].follow_up


def test_each_run_gets_its_share_of_what_is_left(begin_night):
    night = begin_night(lambda order: Plan(usage=Usage(tokens=100, cost_usd=1)))
    start(night, budget_usd=10)
    for _ in range(2):
        night.add(agent="claude")
        night.pass_time(61)
    assert [order.allowance.usd for order in night.runner.orders] == [2.5, 2.25]


def test_a_card_that_is_handed_in_unchecked_says_so(begin_night, repo):
    night = begin_night(lambda order: Plan(outcome=Outcome.LIMIT, error="Limit"))
    start(night, "10m")
    card = night.add(agent="claude", keep_going=True, check="false", repo=str(repo))
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert night.card(card)["why"] == "the shift ended; its latest work was not checked; Limit"


@pytest.mark.parametrize(("passed", "note"), [(True, ""), (False, "its work fails the check; ")])
def test_runs_that_change_nothing_leave_the_last_checks_word_standing(begin_night, passed, note):
    plans = iter([Plan(outcome=Outcome.LIMIT, error="Limit", ending={"passed": passed})])
    night = begin_night(lambda order: next(plans, fails("Limit", outcome=Outcome.LIMIT)))
    start(night, "1h")
    card = night.add(agent="claude", keep_going=True, check="true")
    night.pass_time(2 * HOUR, stride=10 * MINUTE)

    assert night.card(card)["totals"]["starts"] > 1
    assert night.card(card)["why"] == f"the shift ended; {note}Limit"
