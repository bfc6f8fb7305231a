"""A budget is a ceiling, also after its shift."""

import random

import pytest

from tests.support.metered import MeteredRunner, Task
from tests.support.night import Plan
from tilldawn.board.cards import agent_tools
from tilldawn.board.cards.commands import open_jobs
from tilldawn.board.runs import reports
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.principal import Principal
from tilldawn.protocol.messages import Ended, Outcome, Progress
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.review import ReviewResult


def start(night, until="8h", **budget):
    return night.post("/api/shift/start", {"until": until, **budget})


@pytest.fixture
def spent(night, repo):
    """A shift is over and its budget is gone. Card 1 is in review, and cards 2 and 3 wait."""
    MeteredRunner.take_over(night, 1, lambda card: Task(4))
    start(night, "10m", budget_usd=1)
    for _ in range(3):
        night.add(agent="claude", repo=str(repo))
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert [night.card(card)["state"] for card in (1, 2, 3)] == ["review", "ready", "ready"]
    return night


@pytest.mark.contract
def test_cards_keep_spending_from_the_budget_after_the_shift_and_then_wait(night):
    runner = MeteredRunner.take_over(night, 4, lambda card: Task(4, seconds=60, usd=0.5))
    start(night, "5m", budget_usd=20)
    cards = [night.add(agent="claude") for _ in range(25)]
    night.pass_time(2 * HOUR, stride=10 * MINUTE)

    assert 20 <= runner.billed("usd") < 20 + 4 * 0.5
    assert night.get("/api/report")["cost_usd"] == runner.billed("usd")
    last = night.card(cards[-1])
    assert last["state"] == "ready" and "budget of shift 1 is spent" in last["why"]
    assert "--over-budget" in last["why"]


def test_a_plain_resume_releases_nothing(spent):
    spent.act(2, "pause")
    spent.act(2, "resume")
    spent.pass_time(10 * MINUTE)
    assert spent.card(2)["totals"]["starts"] == 0


@pytest.mark.parametrize(("action", "body"), [("resume", {"over_budget": True}), ("say", {"text": "Go on"})])
def test_a_person_releases_one_card(spent, action, body):
    assert spent.act(2, action, **body).status_code == 200
    spent.pass_time(10 * MINUTE)
    assert [spent.card(card)["state"] for card in (2, 3)] == ["review", "ready"]
    assert spent.get("/api/report")["cost_usd"] == 1


def test_only_the_owner_goes_over_a_budget(spent):
    token = spent.token("script", projects=["shop"])
    assert spent.request("POST", "/api/cards/2/resume", {"over_budget": True}, token).status_code == 403


@pytest.mark.slow
def test_a_new_shift_releases_all_and_a_later_card_was_never_bound(spent):
    later = spent.add(agent="claude")
    spent.pass_time(10 * MINUTE)
    assert spent.card(later)["state"] == "done"
    start(spent)
    spent.pass_time(10 * MINUTE)
    assert [spent.card(card)["state"] for card in (2, 3)] == ["review", "review"]


def test_a_say_during_the_shift_releases_nothing(night):
    MeteredRunner.take_over(night, 1, lambda card: Task(8))
    start(night, "10m", budget_usd=1)
    card = night.add(agent="claude")
    night.pass_time(5 * MINUTE)
    night.act(card, "say", text="Go on")
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert night.card(card)["totals"]["starts"] == 1


def test_a_card_that_an_agent_adds_after_the_shift_shares_its_budget(night):
    runner = MeteredRunner.take_over(night, 1, lambda card: Task(4, seconds=60))
    start(night, "1m", budget_usd=1)
    night.add(agent="claude")
    night.pass_time(2 * MINUTE)

    def add(tx):
        tx.principal = Principal("run 1", frozenset({"default"}), run=1)
        return agent_tools.add_card(tx, "More", None).id

    child = night.write(add)
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert (night.card(child)["totals"]["starts"], runner.billed("usd")) == (0, 1)


def test_a_run_that_uses_up_its_share_continues_while_more_is_free(night):
    runner = MeteredRunner.take_over(night, 4, lambda card: Task(30))
    start(night, budget_usd=10)
    card = night.add(agent="claude")
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert (night.outcomes(card), runner.made[card]) == (["stopped", "finished"], 30)
    assert [order.allowance.usd for order in runner.orders] == [2.5, 5]


def test_a_lone_card_on_many_slots_is_restarted_only_a_few_times(night):
    runner = MeteredRunner.take_over(night, 16, lambda card: Task(60))
    start(night, budget_usd=16)
    card = night.add(agent="claude")
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert night.card(card)["state"] == "done"
    assert [order.allowance.usd for order in runner.orders] == [1, 2, 4, 8]


@pytest.mark.contract
def test_only_what_is_spent_within_the_shift_counts(night):
    runner = MeteredRunner.take_over(night, 4, lambda card: Task(22, seconds=60, tokens=100_000))
    card = night.add(agent="claude")
    night.pass_time(20 * MINUTE + 1)
    start(night, budget_tokens=1_000_000)
    assert runner.allowances[1].tokens == 2_250_000
    night.pass_time(10 * MINUTE)
    assert (night.outcomes(card), night.get("/api/report")["tokens"]) == (["finished"], 200_000)


def test_only_what_is_spent_within_the_day_counts(begin_night):
    night = begin_night(budget={"daily_usd": 10})
    runner = MeteredRunner.take_over(night, 1, lambda card: Task(16, seconds=15 * MINUTE + 1, usd=1))
    card = night.add(agent="claude")
    night.pass_time(6 * HOUR, stride=HOUR)
    assert (night.card(card)["state"], runner.billed("usd")) == ("done", 16)
    assert night.get("/api/shift")["budgets"][0]["spent"] == 9


def test_a_lost_run_keeps_its_share_until_its_runner_says_what_it_spent(begin_night):
    night = begin_night(lambda order: Plan(HOUR), slots=1)
    start(night, budget_usd=10)
    card = night.add(agent="claude")
    night.runner.live.clear()
    night.write(lambda tx: reports.abandon(tx, open_jobs(tx.db, "scripted")[0], "gone", night.settings))
    night.pass_time(MINUTE)
    assert "reserved by a lost run" in night.card(card)["why"]
    assert "Bring that runner back" in night.alerts("budget")[0]["message"]

    late = Ended(run=1, at=night.clock.now(), outcome=Outcome.LOST, usage=Usage(tokens=5, cost_usd=4))
    night.call(lambda: night.runner.send(late))
    assert (night.get("/api/report")["cost_usd"], night.runner.orders[-1].allowance.usd) == (4, 6)
    assert night.alerts("budget") == []


def test_a_model_without_a_price_is_named(begin_night):
    night = begin_night(lambda order: Plan(HOUR))
    for model in ("gpt-5", "made-up-model"):
        night.add(agent="codex", model=model)
    start(night, budget_usd=10)
    [said] = [each["detail"] for each in night.get("/api/cautions")["items"] if each["name"] == "budget"]
    assert "made-up-model" in said and "gpt-5" not in said
    night.call(lambda: night.runner.send(Progress(run=2, usage=Usage(tokens=100))))
    assert "has no price" in night.alerts("budget")[0]["message"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 16))])
def test_spending_never_exceeds_the_budget_by_more_than_a_request_for_each_slot(night, seed):
    chance = random.Random(seed)
    slots, unit = chance.randint(1, 8), chance.choice(["usd", "tokens"])
    tasks = [
        Task(
            chance.randint(1, 30),
            chance.uniform(20, 90),
            chance.randint(100, 9000),
            chance.uniform(0.01, 0.9),
        )
        for _ in range(chance.randint(3, 14))
    ]
    runner = MeteredRunner.take_over(night, slots, lambda card: tasks[card - 1])
    needed = sum(task.requests * getattr(task, unit) for task in tasks)
    limit = max(1, round(needed * chance.uniform(0.1, 1.2)))
    ceiling = limit + slots * max(getattr(task, unit) for task in tasks)
    start(night, chance.randint(60, 1500), **{f"budget_{unit}": limit})
    night.post("/api/cards", [{"prompt": "Work", "agent": "claude"}] * len(tasks))

    for _ in range(12):
        step, card = chance.random(), chance.randint(1, len(tasks))
        if step < 0.2:
            night.restart(after=chance.uniform(0, 900))
        elif step < 0.4:
            night.act(card, "pause")
            night.act(card, "resume")
        elif step < 0.5:
            night.request("POST", "/api/shift/end", {})
        night.pass_time(chance.uniform(1, 200), stride=HOUR)
        for budget in night.get("/api/shift")["budgets"]:
            assert budget["reserved"] <= max(0, budget["limit"] - budget["spent"]) + 1e-6
    night.pass_time(8 * HOUR, stride=8 * HOUR)

    assert min(limit, needed) - 1e-6 <= runner.billed(unit) <= ceiling
    report = night.get("/api/report")
    assert (report["cost_usd"], report["tokens"]) == pytest.approx(
        (runner.billed("usd"), runner.billed("tokens"))
    )


@pytest.mark.parametrize("approves", [True, False])
def test_a_reviewer_that_approves_and_then_runs_out_of_budget_is_asked_again(begin_night, repo, approves):
    stopped = ReviewResult(commit="c1", outcome=Outcome.STOPPED, used_allowance=True)
    night = begin_night(lambda order: Plan(ending={"head": "c1", "scores": [stopped]}))
    night.add(agent="claude", reviewer="codex", repo=str(repo))
    [review] = [step for step in night.runner.orders[0].steps if step.kind == "review"]
    night.post("/api/run/verdict", {"approve": approves, "summary": "Looked."}, token=review.token)
    night.pass_time(61)

    _, second = night.runner.orders
    assert second.check_only == approves  # an objection goes to the author instead
