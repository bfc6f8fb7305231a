"""What the real Claude Code and Codex spend, against the scripted model's own count."""

import pytest

from tests.support import eventually
from tests.support.agents import says, shell
from tilldawn.usage.prices import Request, cost_usd

BOTH = pytest.mark.parametrize("agent", ["claude", "codex"])
# A real request takes seconds. The pause stands for that, since Codex is stopped from outside.
COSTLY = shell("date +%N > work") | {"output_tokens": 20_000, "seconds": 1.5}


def billed(model):
    """The cost of each request that the model has answered."""
    return [cost_usd(Request(each["model"], 1200, each["output_tokens"], 200)) for each in model.answers]


def at_rest(server):
    cards = list(server.api.each("/api/cards"))
    return all(not card["open_run"] and "spent" in (card["why"] or "") for card in cards)


@BOTH
def test_a_dollar_budget_holds_when_the_cost_is_in_output_tokens(agent_server, model, agent):
    model.script([COSTLY] * 50)
    agent_server.cli("shift", "start", "--until", "8 hours", "--budget-usd", "$6")
    agent_server.api.post("/api/cards", [{"prompt": "Work", "agent": agent}] * 4)
    eventually(lambda: at_rest(agent_server), 180)

    costs, report = billed(model), agent_server.json("report")
    assert 6 <= sum(costs) <= 6 + 4 * max(costs)
    assert report["cost_usd"] == pytest.approx(sum(costs))
    assert report["estimated_usd"] == pytest.approx(sum(costs) if agent == "codex" else 0)
    assert ("estimated" in agent_server.cli("show", 1).stdout) == (agent == "codex")


@pytest.mark.parametrize(("agent", "budget"), [("claude", "tokens"), ("codex", "usd")])
def test_a_run_stops_at_its_allowance_while_the_server_is_dead(new_server, model, agent, budget):
    server = new_server("slots = 1", env=model.env, prefix=model.prefix).start()
    model.script([COSTLY] * 50)
    limit = {"tokens": "50k", "usd": 2.5}[budget]
    server.api.post("/api/shift/start", {"until": "8h", f"budget_{budget}": limit})
    server.add(agent=agent)
    eventually(lambda: model.requests)
    server.kill()
    eventually(lambda: not server.processes("TILLDAWN_RUN"))

    spent = billed(model) if budget == "usd" else [21_200] * len(model.answers)
    assert sum(spent[:-1]) < (2.5 if budget == "usd" else 50_000) <= sum(spent)
    server.start()
    eventually(lambda: at_rest(server))
    assert server.json("report")["cost_usd"] == pytest.approx(sum(billed(model)))


def test_a_lone_card_goes_on_in_its_session_until_it_is_done(agent_server, model):
    model.script([COSTLY | {"seconds": 0}] * 6)
    agent_server.api.post("/api/shift/start", {"until": "8h", "budget_usd": 4})
    card = agent_server.settled(agent_server.add(agent="claude"))
    assert (card["state"], [run["outcome"] for run in card["runs"]]) == ("done", ["stopped", "finished"])
    assert sum(run["cost_usd"] for run in card["runs"]) == pytest.approx(sum(billed(model)))


def test_a_resume_that_spends_nothing_costs_nothing(agent_server, model):
    model.script([shell("touch new"), shell("true"), says(), {"fail": "overload"}])
    card = agent_server.ran(agent_server.add(agent="claude", check="false"), runs=2)
    assert [run["cost_usd"] for run in card["runs"][:2]] == [pytest.approx(0.01512), 0]
