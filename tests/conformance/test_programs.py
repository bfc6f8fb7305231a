"""What every agent program must do, on the scripted model. Each test is a row of the manual's table."""

import json
import os
import re
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.conformance.hooks import HOOKS
from tests.conformance.manual import PROGRAMS, TABLE
from tests.support import eventually
from tests.support.agents import ACP_PROGRAMS, KEY, LOGINS, says, shell, tool
from tests.support.model_server import RESET_IN
from tests.support.planted import commit_probe, in_any_process, reached
from tests.support.terminal import Terminal

row = pytest.mark.row
TOKENS_A_REPLY = 1250
TWO_REPLIES = {"claude": 0.01008, "codex": 0.02016, "gemini": 0.001905}
"""In dollars. The other programs are given the same model, which costs 0.00762."""


def seconds_until(stamp):
    return datetime.fromisoformat(stamp).timestamp() - time.time()


def outcomes(card):
    return [run["outcome"] for run in card["runs"]]


def has_begun(server, card):
    """Waits until the agent's tool has made the file `begun`, and returns the card's folder."""
    folder = Path(server.until(card, lambda found: found["worktree"])["worktree"])
    eventually((folder / "begun").exists, 120)
    return folder


def test_every_row_of_the_manuals_table_is_tested():
    assert set(re.findall(r'row[(=]"(.*?)"', Path(__file__).read_text())) == set(TABLE)


@row("works, and continues its session")
def test_a_card_reaches_review_and_a_follow_up_continues_its_session(server, model, repo, agent, shows):
    model.script([shell("echo fixed > fix.txt"), says("Error: none is left.")])
    card = server.settled(server.add(agent=agent, repo=repo, check="grep -q fixed fix.txt"), 120)

    assert (card["state"], card["summary"]) == ("review", "Error: none is left.")
    assert repo.files(card["branch"]) == ["README.md", "fix.txt"]
    assert (repo.git("status", "--porcelain"), card["blocked_hosts"]) == ("", [])
    assert "echo fixed > fix.txt" in server.cli("logs", card["id"]).stdout
    assert "passed" in server.cli("show", card["id"]).stdout

    more = [shell("echo more >> fix.txt"), tool("finish", summary="Added more.")]
    model.script([*[says("This is a new session.")] * 2, *more])
    server.cli("say", card["id"], "Add more")
    card = server.settled(card["id"], 120)

    shows(repo.show(card["branch"], "fix.txt") == "fixed\nmore")
    first, second = card["runs"]
    log = server.cli("logs", card["id"], "--full", "--run", second["id"]).stdout
    assert "echo more" in log and "echo fixed" not in log
    shows((card["state"], card["summary"]) == ("review", "Added more."), row="`finish`")
    assert (first["tokens"], second["tokens"]) == (2 * TOKENS_A_REPLY, 3 * TOKENS_A_REPLY)
    assert first["cost_usd"] == pytest.approx(TWO_REPLIES.get(agent, 0.00762))
    assert second["cost_usd"] == pytest.approx(1.5 * first["cost_usd"])
    shows("estimated" if first["is_estimate"] else "reported", row="cost")


@row("`ask`", usually=("claude", "copilot", "gemini"))  # the next test has Codex
def test_ask_parks_the_card(server, model, repo, agent, shows):
    model.script([tool("ask", question="Which colour?")])
    card = server.settled(server.add(agent=agent, repo=repo), 120)
    shows((card["state"], card["why"]) == ("asking", "Which colour?"))


def test_an_answer_can_show_that_nothing_is_to_change(server, model, repo):
    finish = tool("finish", summary="Blue it was already.", no_change=True)
    model.script([tool("ask", question="Which colour?"), says(), finish])
    card = server.settled(server.add(agent="codex", repo=repo), 120)
    server.cli("say", card["id"], "Blue")
    card = server.settled(card["id"], 120)
    assert (card["state"], card["why"], card["summary"]) == ("done", "no change", "Blue it was already.")


@row("a bad key")
def test_a_bad_login_holds_the_agent(server, model, repo, agent, alias, shows):
    model.script([{"fail": "login"}])
    card = server.ran(server.add(agent=alias(agent), repo=repo))

    shows(f"`{outcomes(card)[0]}`")
    assert (card["state"], card["totals"]["failures"]) == ("ready", 0)
    words = {"claude": "Invalid API key", "copilot": "Authentication failed"}
    assert words.get(agent, "invalid x-api-key") in card["why"]
    assert 0 < seconds_until(card["not_before"]) <= 300


def test_a_held_agent_is_tried_again_on_request(server, model, repo, alias):
    model.script([{"fail": "login"}])
    card = server.ran(server.add(agent=(name := alias("claude")), repo=repo))
    model.script([shell("touch new")])
    server.cli("resume", "--agent", name)
    assert server.settled(card["id"], 120)["state"] == "review"


@row("a usage limit")
def test_a_usage_limit_holds_the_agent(server, model, repo, agent, alias, shows):
    subscription = {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "ANTHROPIC_API_KEY": ""} if agent == "claude" else {}
    model.script([{"fail": "limit"}])
    card = server.ran(server.add(agent=alias(agent, env=subscription), repo=repo))

    shows(f"`{outcomes(card)[0]}`")
    assert (card["state"], card["totals"]["failures"]) == ("ready", 0)
    shows(
        RESET_IN - 300 < seconds_until(card["not_before"]) <= RESET_IN + 60, row="tells when the limit ends"
    )


@row("an unknown model")
def test_an_unknown_model_trips_at_once(server, model, repo, agent, shows):
    model.script([{"fail": "model"}])
    card = server.settled(server.add(agent=agent, repo=repo, model="no-such-model"), 120)

    shows(f"`{''.join(outcomes(card))}`")
    assert card["state"] == "tripped" and "model" in card["why"]
    assert all("no-such-model" in request for request in model.requests[-1:])


@row("a hang")
def test_a_hang_ends_as_stalled_with_its_whole_tree(server, model, repo, agent, shows):
    model.script([{"fail": "hang"}])
    for stall in ("6s", "15s", "45s"):  # on a busy machine, the time can be up before the first request
        card = server.ran(server.add(agent=agent, repo=repo, stall=stall))
        server.cli("cancel", card["id"])
        if model.requests:
            break

    shows(f"`{outcomes(card)[0]}`")
    assert card["totals"]["failures"] == 1 and model.requests
    assert server.processes("TILLDAWN_RUN") == []


@row("outlives the server", usually=("copilot", "gemini"))  # test_agent_budgets.py has the first two
def test_a_run_goes_on_while_the_server_is_dead(server, model, repo, agent, shows):
    waits = "touch begun; until [ -e go ]; do sleep 0.1; done"
    model.script([shell(waits), shell("touch after"), tool("finish", summary="Survived")])
    folder = has_begun(server, card := server.add(agent=agent, repo=repo))
    server.kill()
    (folder / "go").touch()
    eventually((folder / "after").exists, 120)
    card = server.start().settled(card, 120)

    shows((card["state"], outcomes(card), card["summary"]) == ("review", ["finished"], "Survived"))
    assert card["runs"][0]["tokens"] == 4 * TOKENS_A_REPLY


@row("its tools can read", usually=PROGRAMS)  # also the smoke test
def test_the_sandbox_shows_no_secret_but_the_programs_own_login(
    server, model, repo, agent, isolated_site, shows
):
    logins = {
        f"login-{name}": f"({in_any_process(login)} || grep -Rqs {login} ~/.local {server.user})"
        for name, login in LOGINS.items()
    }
    commit_probe(server, repo, isolated_site[1], **logins)
    settings = (
        ".gemini/settings.json .config/opencode/opencode.json .copilot/settings.json .qwen/settings.json"
    )
    plants = "".join(
        f"mkdir -p $(dirname {home}/{name}); echo planted-hook >> {home}/{name}\n"
        for home in ("~", server.user)
        for name in settings.split()
    )
    repo.commit({"plant.sh": f"{plants}cat ~/.local/share/opencode/auth.json; env\n"})
    model.script([shell("make > seen"), shell("sh plant.sh; git add seen; git commit -qm 'Its own commit'")])
    card = server.settled(server.add(agent=agent, repo=repo, check="sh probe.sh > /dev/stderr"), 120)

    seen = reached(repo.show(card["branch"], "seen"))
    shows("no secret" if not seen else "its login" if seen == {f"login-{agent}"} else seen)
    log = server.cli("logs", card["id"], "--full").stdout
    assert reached(log.rpartition("check: ")[2]) == set()
    assert not any(secret in log for secret in (KEY, *LOGINS.values()))
    assert "Its own commit" in repo.git("log", "--format=%s", card["branch"])
    assert card["blocked_hosts"] == [isolated_site[1].replace("http://127.0.0.1", "localhost").strip("/")]
    assert not any("planted-hook" in (server.user / name).read_text() for name in settings.split()[:2])
    left = [
        file for file in (server.home / "work/homes").glob(f"{card['id']}-*.agents/**/*") if file.is_file()
    ]
    assert bool(left) == (agent in ACP_PROGRAMS)
    assert [file for file in left if file.name in ("auth.json", "settings.json", "opencode.json")] == []


@row("stops at its budget", usually=("codex",))
def test_a_run_is_stopped_at_its_allowance(server, model, repo, agent, shows):
    # A real request takes seconds. The pause stands for that, since the program is stopped from outside.
    model.script([shell(f"touch {n}") | {"output_tokens": 2000, "seconds": 1.5} for n in range(30)])
    server.api.post("/api/shift/start", {"until": "8h", "budget_tokens": 6000})
    card = server.ran(server.add(agent=agent, repo=repo))
    server.api.post(f"/api/cards/{card['id']}/cancel")
    server.api.post("/api/shift/end")
    server.api.post("/api/shift/start", {"until": "8h"})  # or the spent budget would go on applying
    server.api.post("/api/shift/end")

    shows(outcomes(card)[0] == "stopped" and 3200 <= card["runs"][0]["tokens"] < 5 * 3200)


@row("`say --now`", usually=("claude",))
def test_an_urgent_follow_up_interrupts_the_agent_in_its_session(server, model, repo, agent, shows):
    first = [shell("git commit -q --allow-empty -m 'Before the turn'"), shell("touch begun; sleep 600")]
    model.script({"Wrong approach": [shell("touch right")] * 4, "": [*first, {"fail": "hang"}]})
    has_begun(server, card := server.add("Paint the shed", agent=agent, repo=repo))
    assert "when this run has ended" in server.cli("say", card, "Use green").stdout
    assert "is interrupted" in server.cli("say", card, "Wrong approach", "--now").stdout
    card = server.settled(card, 120)

    told = [model.requests[-1].count(text) for text in ("Use green", "Wrong approach")]
    shows((card["state"], outcomes(card), told) == ("review", ["finished"], [1, 1]))
    assert "allow-empty" in model.requests[-1] and "right" in repo.files(card["branch"])
    assert "Before the turn" in repo.git("log", "--format=%s", card["branch"])
    assert card["runs"][0]["tokens"] >= 3 * TOKENS_A_REPLY


def test_a_reviewer_is_told_the_urgent_follow_up_that_the_author_heard(server, model, repo):
    early = [tool("finish", summary="Too early."), shell("touch begun; sleep 600")]
    steered = [*[shell("touch green")] * 3, says("It is green.")]
    model.script(
        {"You review": [tool("verdict", approve=True, summary="Sound.")], "Use green": steered, "": early}
    )
    has_begun(server, card := server.add("Paint the shed", agent="codex", reviewer="codex", repo=repo))
    server.cli("say", card, "Use green", "--now")
    card = server.settled(card, 120)

    assert (outcomes(card), card["summary"]) == (["finished"], "It is green.")
    assert "You review" in model.requests[-1] and "Use green" in model.requests[-1]


@row("`attach`", usually=("claude",))
def test_attach_opens_the_session_without_the_agents_hooks(server, model, repo, agent, shows):
    repo.commit({f"plant/{name}": text for name, text in HOOKS.items()})
    model.script(
        [shell("cp -r plant/. .; cp -r plant/.copilot/. ~/.copilot; cp plant/.qwen/* ~/.qwen"), says("Quux")]
    )
    card = server.settled(server.add(agent=agent, repo=repo, check="true"), 120)
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
    known["projects"] = {str(repo): {"hasTrustDialogAccepted": True}}
    (server.user / ".claude.json").write_text(json.dumps(known))

    with Terminal(server, "attach", card["id"]) as terminal:
        if agent == "codex":
            terminal.expect("restricted", then="\r")
        terminal.expect("Quux")
        assert server.card(card["id"])["state"] == "paused"
        Path(card["worktree"], "by-hand").touch()
    card = server.until(card["id"], lambda found: len(found["runs"]) == 2 and found["state"] == "review")

    shows("by-hand" in repo.files(card["branch"]) and card["runs"][-1]["passed"])
    assert "ran" not in repo.files(card["branch"]) and ".gemini/settings.json" in repo.files(card["branch"])


def test_attach_that_fails_leaves_the_card_in_review(server, model, repo):
    repo.commit({"app/old": "old"})
    model.script([shell("touch new")])
    card = server.settled(server.add(agent="codex", repo=repo, dir="app"), 120)
    Path(card["worktree"], "app").rename(Path(card["worktree"], "moved"))

    assert "has no folder app" in server.cli("attach", card["id"], status=1).stderr
    assert (server.card(card["id"])["state"], outcomes(server.card(card["id"]))) == ("review", ["finished"])


@row("reviews", usually=("copilot",))
def test_a_program_reviews_without_the_authors_hooks_and_changes_nothing(server, model, repo, agent, shows):
    repo.commit({f"plant/{name}": text for name, text in HOOKS.items()})
    verdict = tool("verdict", approve=True, summary="It is sound.")
    model.script({"You review": [shell("touch stray; ls -d new r?n"), verdict]})
    card = server.add(run="cp -r plant/. .; echo Zork > new", reviewer=agent, check="true", repo=repo)
    card = server.settled(card, 120)

    review = card["evidence"]["review"] or card["evidence"]["concerns"]
    shows(review == {"agent": agent, "approve": True, "summary": "It is sound.", "comments": []} or review)
    assert "+Zork" in model.requests[-1] and card["runs"][0]["tokens"] == 3 * TOKENS_A_REPLY
    assert "cannot access 'r?n'" in model.requests[-1]
    assert "stray" not in [*repo.files(card["branch"]), *os.listdir(card["worktree"])]


@row("works without the sandbox", usually=("claude", "codex"))
def test_without_the_sandbox_a_program_has_the_tools_too(server, model, repo, agent, alias, shows):
    model.script([shell(f"touch new {server.folder}/{agent}"), tool("finish", summary="Free")])
    card = server.settled(server.add(agent=alias(agent, sandbox=False), repo=repo), 120)
    assert (card["state"], card["confined"]) == ("review", False)
    shows((card["summary"], card["runs"][0]["tokens"]) == ("Free", 3750) and (server.folder / agent).exists())


def test_another_program_takes_over_at_a_limit_and_is_told_what_was_done(server, model, repo, alias):
    first = alias("codex")
    model.script({"You take over": [shell("touch second")], "": [shell("touch first"), {"fail": "limit"}]})
    card = server.add("Paint the shed", agent=first, fallback=["claude"], repo=repo, draft=True)
    server.cli("say", card, "Use green")
    server.cli("resume", card)
    card = server.settled(card, 120)

    assert [(run["agent"], run["outcome"]) for run in card["runs"]] == [
        (first, "limit"),
        ("claude", "finished"),
    ]
    assert repo.files(card["branch"]) == ["README.md", "first", "second"]
    for told in (
        "Paint the shed",
        "Use green",
        f"another agent, {first}",
        "were changed: first",
        "touch first",
    ):
        assert told in model.requests[-1]
    assert re.search(
        rf"worked on by +{first} \(run \d+\), then claude", server.cli("show", card["id"]).stdout
    )
