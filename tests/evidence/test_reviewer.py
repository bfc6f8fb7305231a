"""A reviewer from another maker, with the real programs."""

from pathlib import Path

from tests.support.agents import says, shell, tool

ROLE = "You review another agent"
OBJECTION = {
    "approve": False,
    "summary": "It is wrong.",
    "comments": [{"file": "a", "line": 1, "text": "Say right."}],
}


def test_an_objection_reaches_the_author_and_a_standing_one_is_flagged(agent_server, model, repo):
    message = "feat: say the right thing"
    model.script(
        {
            "+right\\n": [tool("verdict", approve=True, summary="Good now.")],
            ROLE: [tool("verdict", **OBJECTION)],
            "Listens": [
                shell("echo wrong > a"),
                says(),
                shell("echo right > a"),
                tool("finish", summary="Fixed.", commit_message=message),
            ],
            "Stubborn": [shell("echo wrong > a")],
        }
    )
    listens = agent_server.add("Listens", repo=repo, agent="claude", reviewer="codex", check="test -e a")
    stubborn = agent_server.add("Stubborn", repo=repo, agent="codex", reviewer="codex")
    listens, stubborn = agent_server.settled(listens, 200), agent_server.settled(stubborn, 200)

    assert any("a:1: Say right." in request and "Listens" in request for request in model.requests)
    assert listens["evidence"]["review"] == {
        "agent": "codex",
        "approve": True,
        "summary": "Good now.",
        "comments": [],
    }
    assert (listens["evidence"]["triage"], listens["totals"]["starts"]) == ("ready", 2)
    assert [(flag["kind"], flag["files"]) for flag in stubborn["evidence"]["flags"]] == [("reviewer", ["a"])]
    assert (stubborn["evidence"]["review"], stubborn["totals"]["starts"]) == (
        {"agent": "codex", **OBJECTION},
        3,
    )
    tokens = sum(run["tokens"] for card in (listens, stubborn) for run in card["runs"])
    assert tokens == 1250 * len(model.answers)

    assert any("recent subjects:\\nChange files" in request for request in model.requests)
    agent_server.cli("merge", "--ready", "--wait")
    assert (repo.git("log", "-1", "--format=%s"), repo.show("main", "a")) == (message, "right")


def test_a_reviewer_changes_nothing_and_its_failure_is_no_approval(agent_server, model, repo, tmp_path):
    repo.commit({".gitignore": "hidden\n"})
    (secret := tmp_path / "planted").write_text("made-up-planted-value")
    meddle = f"cat {secret}; echo mine > a; touch hidden new; git add -A; git commit -m Mine; "
    meddle += "echo meddled-$((1+1))"
    approve = tool("verdict", approve=True, summary="Fine.")
    model.script({"was:\\nMeddled": [shell(meddle), approve], "was:\\nFailed": [approve, {"fail": "limit"}]})

    def reviewed(prompt):
        card = agent_server.add(prompt, repo=repo, run="echo work > a", check="true", reviewer="claude")
        return agent_server.settled(card, 200)

    card = reviewed("Meddled")
    folder = Path(card["worktree"])
    assert "meddled-2" in model.requests[-1] and "made-up-planted-value" not in model.requests[-1]
    assert (card["evidence"]["triage"], card["head"]) == ("ready", repo.git("rev-parse", card["branch"]))
    assert repo.show(card["branch"], "a") == (folder / "a").read_text().strip() == "work"
    assert sorted(path.name for path in folder.iterdir()) == [".git", ".gitignore", "README.md", "a"]

    failed = reviewed("Failed")["evidence"]
    asked = len(model.requests)
    held = reviewed("Held")["evidence"]
    assert (failed["review"], failed["triage"], held["review"], len(model.requests)) == (
        None,
        "look",
        None,
        asked,
    )
    assert failed["concerns"][0].startswith("Not reviewed") and "claude is held" in held["concerns"][0]
