"""The table in docs/cards.md, row by row."""

import itertools

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.messages import Ended, Outcome


def gaps(night):
    """From the end of each run to the start of the next, in minutes."""
    pairs = itertools.pairwise(night.runner.history)
    return [round((after.began - before.ended.at) / MINUTE, 1) for before, after in pairs]


@pytest.mark.contract
def test_finished_work_goes_to_review_and_no_change_to_done(begin_night, repo):
    night = begin_night(lambda order: Plan(changed=order.prompt == "change"))
    cards = [night.add(prompt, run="true", repo=str(repo)) for prompt in ("change", "nothing")]
    night.pass_time(2 * MINUTE)

    found = [(night.card(card)["state"], night.card(card)["why"]) for card in cards]
    assert found == [("review", None), ("done", "no change")]


def test_a_plain_command_earns_running_after_two_minutes(begin_night):
    night = begin_night(lambda order: Plan(HOUR))
    card = night.add(run="true")
    night.pass_time(119)
    assert night.card(card)["state"] == "starting"
    night.pass_time(2)
    assert night.card(card)["state"] == "running"


@pytest.mark.parametrize(("changed", "starts"), [(False, 4), (True, 11)])
def test_revivals_are_bounded_until_a_person_speaks(begin_night, changed, starts):
    night = begin_night(lambda order: Plan(error="2 tests failed", changed=changed, ending={"passed": False}))
    card = night.add(agent="claude", check="pytest")
    night.pass_time(HOUR, stride=10 * MINUTE)

    found = night.card(card)
    assert (found["state"], night.outcomes(card), set(gaps(night))) == (
        "asking",
        ["unfinished"] * starts,
        {0},
    )
    assert "2 tests failed" in night.runner.orders[-1].follow_up

    night.act(card, "say", text="Try the other way")
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert night.card(card)["totals"] == {"starts": 2 * starts, "failures": 0, "trips": 0, "resets": 0}
    assert "Try the other way" in night.runner.orders[starts].follow_up
    assert "Try the other way" not in night.runner.orders[starts + 1].follow_up


def test_a_follow_up_during_a_run_gets_a_run_of_its_own(night):
    card = night.add(agent="claude")
    night.act(card, "say", text="Also this")
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert night.outcomes(card) == ["finished", "finished"]
    assert "Also this" in night.runner.orders[1].prompt


@pytest.mark.parametrize(
    ("outcome", "waits"), [(Outcome.DENIED, [5, 10, 20, 30, 30]), (Outcome.LIMIT, [15, 30, 60, 60, 60])]
)
def test_a_held_agent_is_tried_by_one_card_and_recovers_by_itself(begin_night, outcome, waits):
    tries = itertools.count()
    night = begin_night(lambda order: fails("No.", 6, outcome) if next(tries) < 7 else Plan())
    cards = [night.add(agent="claude") for _ in range(3)]
    night.pass_time(10)
    assert all("claude is held until" in night.card(card)["why"] for card in cards)

    night.pass_time(5 * HOUR, stride=HOUR)
    assert gaps(night)[2:7] == waits
    assert {(night.card(card)["state"], night.card(card)["totals"]["failures"]) for card in cards} == {
        ("done", 0)
    }
    assert night.get("/api/agents")["items"][0]["holds"] == []


@pytest.mark.parametrize(("resets_in", "wait"), [(3 * HOUR, 179), (-HOUR, 15)])
def test_a_limit_holds_until_its_reset_time_and_only_its_own_agent(begin_night, resets_in, wait):
    night = begin_night()
    plans = iter([fails("Limit", outcome=Outcome.LIMIT, resets_at=night.clock.now() + resets_in)])
    night.runner.script = lambda order: next(plans, Plan())
    held = night.add(agent="claude")
    night.pass_time(2 * MINUTE)
    assert night.card(night.add(agent="codex"))["state"] == "starting"

    night.pass_time(4 * HOUR, stride=HOUR)
    first, _, second = night.runner.history
    assert (round((second.began - first.ended.at) / MINUTE), night.card(held)["state"]) == (wait, "done")


def test_a_passing_outage_abandons_no_card(begin_night):
    night = begin_night()
    over_at = night.clock.now() + 2 * HOUR
    night.runner.script = lambda order: (
        Plan() if night.clock.now() > over_at else fails("529", 6, Outcome.TRANSIENT)
    )
    card = night.add(agent="claude")
    night.pass_time(3 * HOUR, stride=HOUR)

    assert (night.card(card)["state"], night.card(card)["totals"]["failures"]) == ("done", 0)
    assert gaps(night)[:7] == pytest.approx([0.5, 1, 2, 4, 8, 15, 15], rel=0.21)
    assert max(gaps(night)) == 15


def test_three_losses_in_a_row_count_as_one_error(begin_night):
    night = begin_night(lambda order: fails(None, outcome=Outcome.LOST, ending="lost its supervisor"))
    card = night.add(agent="claude")
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert night.card(card)["totals"] == {"starts": 6, "failures": 2, "trips": 1, "resets": 0}


def test_a_report_on_a_closed_run_changes_nothing(night):
    card = night.add(agent="claude")
    night.act(card, "pause")
    night.act(card, "resume")
    before = night.card(card)

    late = Ended(run=before["runs"][0]["id"], at=night.clock.now(), outcome=Outcome.FATAL)
    night.call(lambda: night.runner.send(late))
    assert night.card(card) == before


def test_an_order_that_never_arrived_is_sent_again_and_a_forgotten_run_is_lost(night):
    card = night.add(agent="claude")
    night.runner.live.clear()
    night.restart()
    assert [order.run for order in night.runner.orders] == [1, 1]

    night.pass_time(40)
    night.runner.live.clear()
    night.restart()
    assert night.outcomes(card) == ["lost", None]
