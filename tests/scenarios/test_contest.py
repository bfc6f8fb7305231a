"""Several agents speed up one program, with one machine to measure on."""

import itertools

import pytest

from tests.support import eventually
from tests.support.agents import says, shell, tool
from tests.support.shell import until_exists

# Each run tries a speed that depends on its card and its number, so the last is not the best.
TRY = "cat > told; echo >> tries; echo $(( (TILLDAWN_CARD * 37 + $(wc -l < tries) * 61) % 101 )) > speed"


def test_seven_cards_share_a_lock_and_the_best_commit_is_the_best(new_server, repo):
    server = new_server('[shifts]\nrevive_gap = "0s"\n').start("--slots", 8)
    repo.commit({"speed": "0\n", "bench/score.sh": "cat speed\n"})
    ledger = server.folder / "ledger"
    measured = f"echo in >> {ledger}; trap 'echo out >> {ledger}' EXIT; sleep 0.02"
    options = {"repo": repo, "keep_going": True, "lock": "bench", "protect": ["bench"]}
    options |= {"check": measured, "score": f"{measured}; sh bench/score.sh"}
    server.cli("shift", "start", "--until", "1h")
    cards = [server.add(run=TRY, **options) for _ in range(7)]
    cheat = server.add(run="cat > told; echo echo 999 > bench/score.sh", **options)
    server.ran(cards[0])
    server.kill()
    server.start()
    for card in (*cards, cheat):
        server.until(card, lambda found: len(found["scores"]) > 3, timeout=200)
    server.cli("shift", "end")
    found, cheated = [server.settled(card) for card in cards], server.settled(cheat)

    assert all(a != b for a, b in itertools.pairwise(ledger.read_text().split())), "two measured at once"
    for card in found:
        assert (card["state"], card["scores"][0]["value"]) == ("review", 0)
        commits = repo.git("rev-list", card["branch"], "^main").split()
        speeds = {commit: int(repo.show(commit, "speed") or 0) for commit in commits}
        assert card["best"]["value"] == speeds[card["best"]["commit"]] == max(speeds.values())
        assert "The leaderboard:" in repo.show(card["runs"][2]["head"], "told")
    assert cheated["best"]["value"] == 0
    assert "protected paths were changed: bench/score.sh" in repo.show(cheated["runs"][1]["head"], "told")


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_score_tool_waits_for_the_lock_without_stalling(agent_server, model, repo, agent):
    server, holding, gate = agent_server, agent_server.folder / "holding", agent_server.folder / "gate"
    repo.commit({"speed": "1\n"})
    hold = f"touch {holding}; {until_exists(gate)}"
    # The first run scores the base, so that the second meets the lock only through the tool.
    model.script([tool("ask", question="Now?"), says(), shell("echo 42 > speed"), tool("score"), says()])
    options = ["--agent", agent, "--score", "cat speed", "--lock", "bench"]
    card = server.settled(server.json("add", "Speed it up", *options, cwd=repo)["id"])["id"]
    server.cli("add", "Hold", "--no-repo", "--run", "true", "--check", hold, "--lock", "bench")
    eventually(holding.exists)
    server.cli("edit", card, "--stall", "12s")
    server.cli("say", card, "Yes")
    waiting = server.until(
        card, lambda found: found["runs"][-1]["outcome"] is None and len(model.requests) >= 4
    )
    asked_at = waiting["runs"][-1]["seconds"]
    server.until(
        card, lambda found: found["runs"][1]["outcome"] or found["runs"][1]["seconds"] > asked_at + 19
    )
    gate.touch()
    found = server.settled(card)

    assert (found["state"], found["totals"]["failures"], found["best"]["value"]) == ("review", 0, 42)
    assert "The score is 42.0." in model.requests[-1]


def test_claude_stops_at_a_dollar_budget_also_in_a_resumed_conversation(agent_server, model, repo):
    server = agent_server
    model.script([shell("touch first"), says(), *(shell(f"touch {number}") for number in range(40))])
    card = server.settled(server.json("add", "Work", "--agent", "claude", cwd=repo)["id"])["id"]
    server.cli("shift", "start", "--until", "1h", "--budget-usd", "0.02")
    server.cli("say", card, "Go on")
    found = server.until(card, lambda found: found["why"] == "waiting: a budget is spent")

    found = server.until(card, lambda found: not found["open_run"])
    assert {run["outcome"] for run in found["runs"][1:]} == {"stopped"}
    assert 0.02 <= sum(run["cost_usd"] for run in found["runs"][1:]) < 0.03
    assert any(name.isdecimal() for name in repo.files(found["branch"]))


def test_work_that_an_outage_cut_short_is_checked_and_scored_all_the_same(server, repo):
    repo.commit({"speed": "1\n"})
    server.cli("shift", "start", "--until", "1h")
    run = "echo 2 > speed; echo overloaded >&2; exit 75"
    card = server.add(repo=repo, keep_going=True, run=run, check="test -s speed", score="cat speed")
    server.ran(card)
    server.cli("shift", "end")
    found = server.settled(card)

    assert (found["runs"][0]["outcome"], found["runs"][0]["passed"]) == ("transient", True)
    assert (found["state"], found["why"], found["best"]["value"]) == (
        "review",
        "the shift ended; overloaded",
        2,
    )
