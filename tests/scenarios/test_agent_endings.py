"""How the real Claude Code and Codex end, and what that does to a card."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support import eventually
from tests.support.agents import KEY, refusal, says, shell, tool
from tilldawn.core.clock import DAY

IN_THREE_DAYS = datetime.fromtimestamp(time.time() + 3 * DAY, UTC).date().isoformat()
API_LIMIT = "You have reached your specified API usage limits. "
API_LIMIT += f"You will regain access on {IN_THREE_DAYS} at 00:00 UTC."
BOTH = pytest.mark.parametrize("agent", ["claude", "codex"])


def codex_limit(kind):
    return refusal(429, "usage_limit_reached", headers={"x-codex-rate-limit-reached-type": kind})


def holds(server):
    return [hold for agent in server.api.each("/api/agents") for hold in agent["holds"]]


def subscription(new_server, model):
    env = model.env | {"CLAUDE_CODE_OAUTH_TOKEN": KEY}
    del env["ANTHROPIC_API_KEY"]
    return new_server(env=env, prefix=model.prefix).start()


def test_each_refusal_of_the_account_holds_the_agent(new_server, model, repo):
    cases = {
        "api-limit": ("claude", refusal(400, message=API_LIMIT), "limit"),
        "payment": ("claude", refusal(402, "billing_error"), "denied"),
        "disabled": ("claude", refusal(400, message="This organization has been disabled."), "denied"),
        "bedrock": ("claude", says(), "denied"),
        "corrupt": ("claude", says(), "denied"),
        "credits": ("codex", codex_limit("workspace_member_credits_depleted"), "denied"),
        "spend-cap": ("codex", codex_limit("workspace_owner_usage_limit_reached"), "denied"),
        "plan": ("codex", refusal(429, "usage_not_included"), "denied"),
        "spend": (
            "codex",
            refusal(429, "insufficient_quota", code="organization_spend_limit_exceeded"),
            "denied",
        ),
    }
    (corrupt := model.folder / "corrupt").mkdir()
    (corrupt / ".claude.json").write_text("{bad")
    config = "".join(f'[agents.{name}]\nkind = "{kind}"\n' for name, (kind, *_) in cases.items())
    config += '[agents.bedrock.env]\nCLAUDE_CODE_USE_BEDROCK = "1"\nAWS_EC2_METADATA_DISABLED = "true"\n'
    config += f'[agents.corrupt.env]\nCLAUDE_CONFIG_DIR = "{corrupt}"\n'
    server = new_server(config, env=model.env, prefix=model.prefix).start()
    model.script({f"Case {name}!": [reply] for name, (_, reply, _) in cases.items()})
    cards = {name: server.add(f"Case {name}!", agent=name, repo=repo) for name in cases}

    for name, (_, _, outcome) in cases.items():
        card = server.ran(cards[name])
        found = card["state"], card["runs"][0]["outcome"], card["totals"]["failures"]
        assert found == ("ready", outcome, 0), card["runs"]
    until = {hold["agent"]: hold["until"] for hold in holds(server)}
    assert until.keys() == cases.keys() and until["api-limit"].startswith(f"{IN_THREE_DAYS}T00:00")


@BOTH
def test_an_error_that_nobody_has_seen_holds_the_agent_from_the_second_card(agent_server, model, agent):
    model.script([refusal(400, message="The flurb is not wibbled.")])
    cards = [agent_server.add(agent=agent) for _ in range(2)]
    assert "flurb" in eventually(lambda: holds(agent_server))[0]["reason"]
    assert [agent_server.card(card)["totals"]["failures"] for card in cards] == [0, 0]


def test_a_subscriptions_short_rate_limit_is_transient_and_a_models_limit_holds_that_model(new_server, model):
    server = subscription(new_server, model)
    limit = {
        "status": "rejected",
        "reset": int(time.time() + 5 * DAY),
        "representative-claim": "seven_day_opus",
    }
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}
    model.script(
        {
            "Short": [refusal(429, "rate_limit_error")],
            "Weekly": [refusal(429, "rate_limit_error", headers=headers)],
            "Other": [shell("touch new")],
        }
    )
    short = server.ran(server.add("Short", agent="claude"))
    server.cli("cancel", short["id"])
    assert (short["runs"][0]["outcome"], holds(server)) == ("transient", [])

    assert server.ran(server.add("Weekly", agent="claude", model="opus"))["runs"][0]["outcome"] == "limit"
    assert server.settled(server.add("Other", agent="claude", model="sonnet"))["state"] == "done"
    assert [hold["model"] for hold in holds(server)] == ["opus"]


@pytest.mark.parametrize(
    ("agent", "error"),
    [
        ("claude", {"message": "messages.1.content.0: `thinking` blocks cannot be modified."}),
        ("claude", {"message": "prompt is too long: 2000000 tokens > 1000000 maximum"}),
        ("codex", {"message": "Your input exceeds the context window.", "code": "context_length_exceeded"}),
    ],
)
def test_a_session_that_the_api_rejects_is_replaced(agent_server, model, repo, agent, error):
    model.script([shell("echo one > first.txt"), says("Wrote the first file.")])
    card = agent_server.settled(agent_server.add(agent=agent, repo=repo))
    model.script({"An earlier session": [shell("echo two > second.txt")], "": [refusal(400, **error)] * 9})
    agent_server.cli("say", card["id"], "Add a second file")

    card = agent_server.settled(card["id"])
    assert (card["state"], card["totals"]["failures"]) == ("review", 0)
    assert repo.files(card["branch"]) == ["README.md", "first.txt", "second.txt"]
    for told in ("Wrote the first file.", "were changed: first.txt", "Add a second file"):
        assert told in model.requests[-1]


@pytest.fixture
def impatient_server(new_server, model, tmp_path):
    """The real wait after a program's result is half a minute."""
    (tmp_path / "sitecustomize.py").write_text(
        "from tilldawn.runner.supervisor import supervisor\nsupervisor.LINGER = 0.5\n"
    )
    return new_server(env=model.env | {"PYTHONPATH": str(tmp_path)}, prefix=model.prefix).start()


def test_claude_is_not_waited_for_after_finish_if_it_left_a_dev_server(impatient_server, model, repo):
    endless = {"command": "while :; do date; sleep 1; done", "run_in_background": True}
    model.script(
        [{"tool": "Bash", "args": endless}, shell("touch work"), tool("finish", summary="Done"), says()]
    )
    card = impatient_server.settled(impatient_server.add(agent="claude", repo=repo))
    assert (card["state"], [run["outcome"] for run in card["runs"]]) == ("review", ["finished"])


def test_claude_is_waited_for_while_its_background_command_runs(impatient_server, model, repo):
    server = impatient_server
    background = {"tool": "Bash", "args": {"command": "sleep 4; touch built", "run_in_background": True}}
    model.script([background, says("Waiting."), shell("test -e built && touch rest")])
    card = server.settled(server.add(agent="claude", repo=repo))
    assert repo.files(card["branch"]) == ["README.md", "built", "rest"]


def test_claude_waits_for_a_score_however_long_it_is_silent(new_server, model, repo):
    impatient = {"CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "1000"}
    server = new_server(env=model.env | impatient, prefix=model.prefix).start()
    model.script([shell("touch slow"), tool("score"), shell("mv slow fast")])
    # It looks for idle tools every 30 seconds.
    score = "if [ -e slow ]; then sleep 35; fi; echo 42"
    server.settled(server.add(agent="claude", repo=repo, score=score), timeout=120)
    assert "The score is 42" in model.requests[-1]


@BOTH
def test_an_agent_that_gives_up_parks_its_card_and_its_children_wait(agent_server, model, repo, agent):
    gives_up = [tool("finish", summary="I could not do this"), says()]
    chooses = [tool("finish", summary="It was right already", no_change=True)]
    model.script({"Hopeless": gives_up * 2, "Needless": gives_up + chooses})
    hopeless, needless = (
        agent_server.add(prompt, agent=agent, repo=repo) for prompt in ("Hopeless", "Needless")
    )
    child = agent_server.add(run="true", after=[hopeless])

    card = agent_server.settled(hopeless)
    assert (card["state"], card["totals"]["starts"]) == ("asking", 2) and "I could not do this" in card["why"]
    assert agent_server.card(child)["totals"]["starts"] == 0
    card = agent_server.settled(needless)
    assert (card["state"], card["why"], card["totals"]["starts"]) == ("done", "no change", 2)


def test_a_mistyped_check_stops_at_once_and_its_correction_needs_no_agent(agent_server, model, repo):
    model.script([shell("touch new")])
    card = agent_server.settled(agent_server.add(agent="claude", repo=repo, check="pytset -q"))
    assert (card["state"], card["totals"]["starts"]) == ("tripped", 1) and "pytset" in card["why"]

    requests = len(model.requests)
    agent_server.cli("edit", card["id"], "--check", "test -e new")
    agent_server.cli("reset", card["id"])
    card = agent_server.settled(card["id"])
    assert (card["state"], card["runs"][-1]["passed"], len(model.requests)) == ("review", True, requests)


def test_cards_whose_check_can_never_pass_trip_together(new_server, model, repo):
    server = new_server(env=model.env, prefix=model.prefix).start()
    model.script([shell("date +%N > edit"), says()] * 11)
    check = 'echo "FAILED in 0.$(date +%N)s at $PWD"; false'
    cards = [server.add(agent="codex", repo=repo, check=check) for _ in range(2)]
    assert [server.settled(card, timeout=120)["state"] for card in cards] == ["tripped"] * 2
    assert eventually(lambda: [alert["cards"] for alert in server.api.each("/api/alerts")] == [cards])


def wrapped(tmp_path, script):
    """The settings of a `claude` that is this shell script around the real one."""
    (path := tmp_path / "wrapper").write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return f'[agents.claude]\nprogram = "{path}"\n'


def test_an_event_of_an_unexpected_shape_does_not_keep_the_run_open(new_server, model, repo, tmp_path):
    odd = """sed -u 's/"modelUsage":/"modelUsage":[1],"was":/; s/"input_tokens":1000/"input_tokens":"x"/'"""
    server = new_server(wrapped(tmp_path, f'claude "$@" | {odd}'), env=model.env, prefix=model.prefix).start()
    model.script([shell("touch new")])
    card = server.settled(server.add(agent="claude", repo=repo))
    assert (card["state"], card["runs"][0]["tokens"], card["runs"][0]["cost_usd"]) == ("review", None, None)
    assert "Traceback" not in server.log


def test_a_program_that_is_too_old_is_not_run(new_server, model, tmp_path):
    old = '[ "$1" = --version ] && exec echo "2.1.258 (Claude Code)"; exec claude "$@"'
    server = new_server(wrapped(tmp_path, old), env=model.env, prefix=model.prefix).start()
    card = server.ran(server.add(agent="claude"))
    assert (card["runs"][0]["outcome"], model.requests) == ("denied", [])
    assert "2.1.258 is too old" in card["why"]
    assert "2.1.258 is too old" in json.dumps(server.json("doctor", status=1))
