import pytest

from tests.support.night import Plan
from tilldawn.core.clock import HOUR, MINUTE


def started(night):
    return [order.card for order in night.runner.orders]


@pytest.mark.contract
def test_higher_priorities_start_first_then_older_cards(begin_night):
    night = begin_night(slots=1)
    cards = night.post("/api/cards", [{"prompt": "x", "run": ":", "priority": n} for n in (0, 5, -1, 5)])
    assert night.card(cards[0]["id"])["why"] == "waiting for a free slot"
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert started(night) == [cards[index]["id"] for index in (1, 3, 0, 2)]


@pytest.mark.contract
def test_cards_that_cannot_start_hold_up_no_others(begin_night):
    night = begin_night(agents={"claude": {"limit": 1}})
    limited = [night.add(agent="claude") for _ in range(10)]
    unplaced, draft = night.add(run=":", on=["gpu"]), night.add(run=":", draft=True)
    other = night.add(agent="codex", priority=-1)

    assert started(night) == [limited[0], other]
    assert "limited to 1" in night.card(limited[1])["why"]
    assert "the label gpu" in night.card(unplaced)["why"]
    assert night.act(draft, "resume").status_code == 200
    assert started(night)[-1] == draft


@pytest.mark.contract
def test_a_child_starts_on_its_parents_commits_with_their_summaries(begin_night, repo):
    night = begin_night(lambda order: Plan(ending={"head": f"c{order.card}", "summary": f"Did {order.card}"}))
    parents = [night.add(agent="claude", repo=str(repo)) for _ in range(2)]
    child = night.add(agent="claude", repo=str(repo), after=parents)
    assert night.card(child)["why"] == "waiting for card 1, which is starting"
    night.pass_time(MINUTE + 1)

    order = night.runner.orders[-1]
    assert (order.card, [parent.commit for parent in order.source.parents]) == (child, ["c1", "c2"])
    assert "Did 1" in order.prompt and "Did 2" in order.prompt


@pytest.mark.contract
def test_cycles_are_refused(night):
    first = night.add(run=":", draft=True)
    third = night.add(run=":", after=[night.add(run=":", after=[first])])

    for parent in (first, third):
        assert (
            night.request("PATCH", f"/api/cards/{first}", {"after": [parent]}).json()["code"]
            == "dependency_cycle"
        )
    assert night.card(first)["after"] == []


@pytest.mark.contract
def test_a_repeated_key_returns_the_first_card_of_that_project(night):
    first = night.add("first", run=":", key="k")

    assert night.add("second", run=":", key="k") == first
    assert night.add("second", run=":", key="k", project="other") != first
    assert night.card(first)["prompt"] == "first"


@pytest.mark.contract
def test_a_list_is_added_whole_or_not_at_all(night):
    refused = night.request(
        "POST", "/api/cards", [{"prompt": "x", "run": ":"}, {"prompt": "y", "run": ":", "after": [99]}]
    )

    assert (refused.status_code, refused.json()["code"]) == (422, "unknown_dependency")
    assert night.get("/api/cards")["items"] == night.events("card.added") == []


@pytest.mark.contract
def test_what_is_run_cannot_be_edited_under_a_live_run(night):
    card = night.add(run="old", check="check")
    path = f"/api/cards/{card}"
    assert night.request("PATCH", path, {"run": "new"}).json()["code"] == "card_is_live"
    assert night.request("PATCH", path, {"title": "Better", "priority": 3}).json()["title"] == "Better"

    night.act(card, "pause")
    night.request("PATCH", path, {"agent": "codex", "check": None})
    night.act(card, "resume")
    order = night.runner.orders[-1]
    assert (order.options.agent, order.options.run, order.options.check, order.sandbox.is_wanted) == (
        "codex",
        None,
        None,
        True,
    )


@pytest.mark.contract
def test_a_project_gives_defaults_that_a_card_can_override(begin_night, repo):
    night = begin_night(projects={"shop": {"agent": "codex", "check": "make test", "network": True}})
    plain = night.card(night.add(repo=str(repo)))
    own = night.card(night.add(repo=str(repo), run="true", network=False))

    assert (plain["project"], plain["agent"], plain["check"], plain["network"]) == (
        "shop",
        "codex",
        "make test",
        True,
    )
    assert (own["agent"], own["check"], own["network"]) == (None, "make test", False)
