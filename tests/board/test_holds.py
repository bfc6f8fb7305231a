"""A problem with the account holds the agent, as far as it reaches, and trips no card."""

import pytest

from tests.support.night import Plan, ScriptedRunner, fails
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.protocol.messages import Outcome


def unknown():
    return fails("API Error: 400 Flurb", 6, is_unknown_api_error=True)


def totals(night, cards, name):
    return [night.card(card)["totals"][name] for card in cards]


@pytest.mark.contract
def test_the_limit_of_one_model_holds_only_that_model(night):
    limit = fails("Opus limit", 6, Outcome.LIMIT, held_model="opus", resets_at=night.clock.now() + 5 * DAY)
    night.runner.script = lambda order: Plan() if order.options.model == "sonnet" else limit
    default = night.add(agent="claude")
    night.pass_time(MINUTE)
    opus, sonnet = (night.add(agent="claude", model=model) for model in ("claude-opus-5", "sonnet"))
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert totals(night, [default, opus, sonnet], "starts") == [1, 0, 1]
    assert "claude with opus is held" in night.card(opus)["why"]
    assert night.alerts("held")[0]["cards"] == [default, opus]


@pytest.mark.parametrize("outcome", [Outcome.DENIED, Outcome.LIMIT])
def test_another_runner_takes_the_cards_that_did_no_work(begin_night, repo, outcome):
    def script(order):
        plan = fails("No.", 6, outcome, worktree=f"/work/{order.folder}")
        plan.changed = order.card == 1
        return plan

    night = begin_night(script)
    worked, *others = [night.add(agent="claude", repo=str(repo)) for _ in range(3)]
    night.pass_time(10)
    other = ScriptedRunner(night.clock, "other", 4, lambda order: Plan())
    night.call(lambda: other.connect(night.server.dispatcher))

    assert [order.card for order in other.orders] == others
    assert "is held" in night.card(worked)["why"]


@pytest.mark.contract
@pytest.mark.parametrize("slots", [1, 4])
def test_an_unknown_error_on_every_card_holds_the_agent_and_trips_none(begin_night, slots):
    night = begin_night(lambda order: unknown(), slots=slots)
    cards = [night.add(agent="claude") for _ in range(6)]
    night.pass_time(2 * HOUR, stride=10 * MINUTE)
    assert totals(night, cards, "failures") == [0] * 6
    assert sum(totals(night, cards, "starts")) <= 12
    assert "Flurb" in night.alerts("held")[0]["message"]

    night.runner.script = lambda order: Plan()
    night.pass_time(2 * HOUR, stride=10 * MINUTE)
    assert {night.card(card)["state"] for card in cards} == {"done"}
    assert night.get("/api/audit")["ok"]


def test_if_another_card_works_the_unknown_errors_count_against_the_two(begin_night):
    night = begin_night(lambda order: unknown() if order.card <= 2 else Plan(), slots=2)
    cards = [night.add(agent="claude") for _ in range(4)]
    night.pass_time(10 * MINUTE)
    assert [night.card(card)["state"] for card in cards] == ["tripped", "tripped", "done", "done"]
    assert totals(night, cards, "failures") == [2, 2, 0, 0]
    assert night.get("/api/agents")["items"][0]["holds"] == []
    assert night.get("/api/audit")["ok"]


def test_an_unknown_error_on_one_card_alone_is_its_own(begin_night):
    night = begin_night(lambda order: unknown())
    card = night.add(agent="claude")
    night.pass_time(10 * MINUTE)
    assert night.card(card)["totals"] == {"starts": 2, "failures": 2, "trips": 1, "resets": 0}
    assert night.get("/api/audit")["ok"]


def test_an_unknown_error_also_holds_the_agent_when_cards_arrive_one_by_one(begin_night):
    night, cards = begin_night(lambda order: unknown()), []
    for _ in range(4):
        cards.append(night.add(agent="claude"))
        night.pass_time(MINUTE)
    assert totals(night, cards, "failures") == [2, 0, 0, 0]
    assert "Flurb" in night.alerts("held")[0]["message"]


def test_the_cards_that_probed_an_outage_are_not_blamed_when_it_ends(begin_night):
    night = begin_night(lambda order: unknown(), slots=1)
    cards = [night.add(agent="claude") for _ in range(8)]
    night.pass_time(HOUR, stride=10 * MINUTE)
    night.runner.script = lambda order: Plan()
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert {night.card(card)["state"] for card in cards} == {"done"}
    assert totals(night, cards, "failures") == [0] * 8
