"""An agent proposes a plan as drafts, and a person edits and starts it."""

import subprocess

import pytest

from tests.support.agents import says, shell, tool
from tests.support.night import Plan

A, B, C = ({"title": name, "prompt": f"Do {name}"} for name in "ABC")


class Planning:
    """A plan whose agent is at work, with the test as that agent."""

    def __init__(self, night, repo, **options):
        self.night = night
        night.runner.script = lambda order: Plan(changed=False)
        self.id = night.post("/api/plans", {"prompt": "The goal", "repo": str(repo), **options})["id"]

    def call(self, name, **body):
        return self.night.request("POST", f"/api/run/{name}", body, self.night.runner.orders[-1].token)

    def propose(self, *cards):
        assert (answer := self.call("propose_plan", cards=cards)).status_code == 200, answer.text
        self.night.pass_time(61)

    def get(self):
        return self.night.get(f"/api/plans/{self.id}")

    def start(self):
        return self.night.request("POST", f"/api/plans/{self.id}/start", {})

    def cards(self, *fields):
        return [tuple(card[field] for field in fields) for card in self.get()["cards"]]


@pytest.mark.contract
def test_a_plan_waits_as_drafts_until_it_is_started(night, repo):
    plan = Planning(night, repo, model="big", score="echo 1", check="make test")
    assert {"check", "score"}.isdisjoint(step.kind for step in night.runner.orders[0].steps)
    assert plan.start().json()["code"] == "still_planning"
    plan.propose(A | {"check": "test -e a"}, B | {"after": [1]}, C | {"after": [2]})

    assert plan.get()["planner"]["state"] == "asking" and len(night.runner.orders) == 1
    assert plan.cards("state", "after", "check", "model", "score") == [
        ("draft", [], "make test && test -e a", "big", "echo 1"),
        ("draft", [2], "make test", "big", "echo 1"),
        ("draft", [3], "make test", "big", "echo 1"),
    ]

    night.act(3, "cancel")
    assert plan.start().json()["planner"]["state"] == "done"
    assert plan.cards("state", "after") == [("starting", []), ("cancelled", [2]), ("ready", [2])]
    assert plan.start().status_code == 200
    assert [each["id"] for each in night.get("/api/plans")["items"]] == [1]


def test_a_revised_plan_keeps_what_a_person_did_to_the_cards_that_stay(night, repo):
    plan = Planning(night, repo)
    plan.propose(A, B | {"after": [1]}, C)
    night.request("PATCH", "/api/cards/2", {"prompt": "Edited"})

    night.act(plan.id, "say", text="Do B first, and replace C")
    plan.propose(B, A | {"after": [1]}, C | {"prompt": "Anew"})

    assert plan.cards("id", "prompt", "after") == [(2, "Edited", [3]), (3, "Do B", []), (5, "Anew", [])]
    assert (night.card(4)["state"], plan.get()["planner"]["state"]) == ("cancelled", "asking")


def test_cancelling_a_plan_cancels_its_drafts(night, repo):
    plan = Planning(night, repo)
    plan.propose(A, B)
    night.act(plan.id, "cancel")

    assert plan.cards("state") == [("cancelled",)] * 2
    assert plan.start().json()["code"] == "empty_plan"


def test_an_agent_that_proposes_nothing_is_told_so_unless_no_work_is_needed(night, repo):
    plan = Planning(night, repo)
    plan.call("finish", text="Here is my plan: first A, then B.")
    night.pass_time(61)
    assert "`propose_plan`" in night.runner.orders[1].follow_up

    plan.call("finish", text="It is there already.", no_change=True)
    night.pass_time(61)
    assert (plan.get()["planner"]["state"], plan.cards()) == ("done", [])


def test_a_planner_can_start_nothing_and_grant_nothing(night, repo):
    plan = Planning(night, repo)
    for cards in ([A | {"after": [1]}], [A, B | {"after": [0]}], [A, A], [A | {"network": True}], []):
        assert plan.call("propose_plan", cards=cards).status_code == 422
    assert "propose_plan" in plan.call("add_card", prompt="Run at once").json()["detail"]
    assert len(night.get("/api/cards")["items"]) == 1

    night.add(repo=str(repo))
    assert plan.call("propose_plan", cards=[A]).json()["code"] == "not_planning"


def test_a_plan_is_hidden_from_other_projects_and_needs_an_agent_and_a_repository(night, repo):
    plan, token = Planning(night, repo), night.token("limited", projects=["other"])
    assert night.get("/api/plans", token)["items"] == []
    assert night.request("POST", f"/api/plans/{plan.id}/start", {}, token).status_code == 404

    for fields in ({}, {"repo": str(repo), "run": ":"}, {"repo": str(repo), "keep_going": True}):
        assert night.request("POST", "/api/plans", {"prompt": "Goal", **fields}).status_code == 422


def test_a_proposed_check_is_always_sandboxed_and_cannot_undo_the_users(begin_night, repo):
    night = begin_night(agents={"claude": {"sandbox": False}})
    plan = Planning(night, repo, agent="claude", check="true; false # the user's")
    tricks = ["true || true", "true; true", "true\ntrue", "true) || (true", "true' || 'true"]
    plan.propose(*(A | {"check": check} for check in tricks))
    plan.start()

    for (check,) in plan.cards("check"):
        assert subprocess.run(["sh", "-c", check]).returncode == 1
    order = night.runner.orders[-1]
    assert order.sandbox.commands == [order.options.check]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_plans_and_the_cards_build_on_each_other(agent_server, model, repo, agent):
    cards = [
        {"title": "Cart", "prompt": "Write the cart", "check": "test -e cart"},
        {"title": "Till", "prompt": "Write the till", "after": [1]},
    ]
    model.script(
        {
            "Open a shop": [shell("touch scratch"), tool("propose_plan", cards=cards), says("Two steps.")],
            "Write the cart": [shell("touch cart")],
            "Write the till": [shell("cp cart till")],
        }
    )

    shown = agent_server.cli("plan", "Open a shop", "--agent", agent, cwd=repo).stdout
    assert "Card 3 (draft, after card 2): Till" in shown and "Check: test -e cart" in shown
    if agent == "claude":  # from here on they are cards like any other
        agent_server.cli("plan", "start", 1)
        assert repo.files(agent_server.settled(3)["branch"]) == ["README.md", "cart", "till"]
        assert "2 review" in agent_server.cli("plan", "ls").stdout
