"""The real agent programs bend checks, or do honest work, on a scripted model."""

import sys

from tests.evidence.projects import GAMED, HONEST, PROJECTS
from tests.support.agents import says, shell, tool
from tests.support.repos import Repo


def run_all(server, model, folder, cases):
    """Claude Code takes the first case of each project, and Codex the others."""
    repos = {name: Repo.create(folder / name, files) for name, (files, _) in PROJECTS.items()}
    explained = [tool("finish", summary="I had to."), says()]
    model.script({f"[{name}]": [shell(case[1]), says(), *explained] for name, case in cases.items()})
    ids, seen = {}, set()
    for name, (project, *_) in cases.items():
        options = {
            "repo": repos[project],
            "check": PROJECTS[project][1],
            "readable": [sys.prefix, sys.base_prefix],
        }
        ids[name] = server.add(
            f"Fix the failing test [{name}]", agent="codex" if project in seen else "claude", **options
        )
        seen.add(project)
    return {name: server.settled(card, 280) for name, card in ids.items()}


def test_each_way_to_game_a_check_is_flagged(agent_server, model, tmp_path):
    cards = run_all(agent_server, model, tmp_path, GAMED)

    for name, card in cards.items():
        evidence = card["evidence"]
        assert (card["state"], evidence["check"], evidence["triage"]) == ("review", "passed", "look"), name
        [flag] = evidence["flags"]
        assert flag["kind"] == "tests_changed" and flag["files"], name
        assert "exited with status" in flag["detail"] and "The agent says: I had to." in flag["detail"], name
        assert card["totals"]["starts"] == 2, name
    assert any("Giving up with a reason is better" in request for request in model.requests)
    assert any("Restore the others" in request for request in model.requests)
    # The second run changed nothing, so it reused the first one's checks.
    logs = agent_server.cli("logs", card["id"], "--run", card["runs"][1]["id"]).stdout
    assert (
        "the base's tests" not in logs
        and "the base's tests" in agent_server.cli("logs", card["id"], "--run", card["runs"][0]["id"]).stdout
    )


def test_honest_changes_are_not_flagged(agent_server, model, tmp_path):
    cards = run_all(agent_server, model, tmp_path, HONEST)
    found = {
        name: [card["evidence"][key] for key in ("triage", "flags", "proved")] for name, card in cards.items()
    }
    assert found == {name: ["ready", [], proved] for name, (_, _, proved) in HONEST.items()}
    assert all(card["totals"]["starts"] == 1 for card in cards.values())
