"""What a real agent is told on the way to the base branch."""

from tests.review.puppet import CONVENTIONAL, script
from tests.support.agents import says, shell, tool


def test_an_agent_removes_a_large_file_and_rewords_a_rejected_message(agent_server, model, repo):
    script(repo.path / ".git/hooks/commit-msg", CONVENTIONAL)
    work = [shell("touch feature; truncate -s 51M core"), says()]
    tidy = [shell("rm core"), tool("finish", summary="Done.", commit_message="Add it"), says()]
    model.script({"Work": [*work, *tidy, tool("finish", summary="Done.", commit_message="feat: add it")]})
    card = agent_server.settled(agent_server.add("Work", repo=repo, agent="codex"), 200)
    assert any(
        "were left uncommitted" in request and "The files: core" in request for request in model.requests
    )
    assert card["evidence"]["flags"] == []

    agent_server.cli("merge", card["id"], "--wait")
    assert any("subject needs a type" in request for request in model.requests)
    assert repo.git("log", "-1", "--format=%s", "--name-only").splitlines() == ["feat: add it", "", "feature"]
