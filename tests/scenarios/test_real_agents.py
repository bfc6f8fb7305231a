"""The real Claude Code and Codex against the scripted model server."""

import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support import eventually
from tests.support.agents import KEY, says, shell, tool
from tests.support.model_server import RESET_IN

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])
TOKENS_A_REPLY = 1250
DEVICE = "/dev/net/tun"
"""One that every Linux has and no sandbox shows by itself. It is only opened."""


@pytest.fixture
def add(agent_server, repo, agent):
    def add(*options, prompt="Fix the failing test"):
        return agent_server.json("add", prompt, "--agent", agent, *options, cwd=repo)["id"]

    return add


def seconds_until(stamp):
    return datetime.fromisoformat(stamp).timestamp() - time.time()


def test_a_card_reaches_review_and_a_follow_up_continues_its_conversation(
    agent_server, model, repo, add, agent
):
    model.script([shell("echo fixed > fix.txt"), says("Fixed it."), shell("echo more >> fix.txt")])
    card = agent_server.settled(add("--check", "grep -q fixed fix.txt"))

    assert (card["state"], card["summary"]) == ("review", "Fixed it.")
    assert repo.files(card["branch"]) == ["README.md", "fix.txt"]
    assert repo.git("status", "--porcelain") == ""
    assert "echo fixed > fix.txt" in agent_server.cli("logs", card["id"]).stdout
    assert "passed" in agent_server.cli("show", card["id"]).stdout

    agent_server.cli("say", card["id"], "Add more")
    card = agent_server.settled(card["id"])

    assert repo.show(card["branch"], "fix.txt") == "fixed\nmore"
    first, second = card["runs"]
    assert first["tokens"] == second["tokens"] == 2 * TOKENS_A_REPLY
    assert first["cost_usd"] == second["cost_usd"] == pytest.approx(0.01008 if agent == "claude" else 0.02016)
    assert first["is_estimate"] == (agent == "codex")


def test_a_bad_login_holds_the_agent_until_it_is_resumed(agent_server, model, add, agent):
    model.script([{"fail": "login"}])
    card = agent_server.ran(add())

    assert (card["state"], card["runs"][0]["outcome"], card["totals"]["failures"]) == ("ready", "denied", 0)
    assert ("Invalid API key" if agent == "claude" else "invalid x-api-key") in card["why"]
    assert 0 < seconds_until(card["not_before"]) <= 300

    model.script([shell("touch new")])
    agent_server.cli("resume", "--agent", agent)
    assert agent_server.settled(card["id"])["state"] == "review"


def test_an_unknown_model_trips_at_once(agent_server, model, add):
    model.script([{"fail": "model"}])
    card = agent_server.settled(add("--model", "no-such-model"))

    assert (card["state"], [run["outcome"] for run in card["runs"]]) == ("tripped", ["fatal"])
    assert "model" in card["why"]


def test_a_usage_limit_holds_the_agent_until_its_reset_time(new_server, model, repo, agent):
    env = model.env | {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "TZ": "Asia/Kolkata"}
    del env["ANTHROPIC_API_KEY"]
    server = new_server(env=env, prefix=model.prefix).start()
    model.script([{"fail": "limit"}])
    card = server.ran(server.json("add", "Work", "--agent", agent, cwd=repo)["id"])

    assert (card["state"], card["runs"][0]["outcome"], card["totals"]["failures"]) == ("ready", "limit", 0)
    assert RESET_IN - 300 < seconds_until(card["not_before"]) <= RESET_IN + 60


def test_an_overload_is_retried_and_is_no_failure(agent_server, model, add):
    model.script([{"fail": "overload"}])
    card = agent_server.ran(add())

    assert (card["runs"][0]["outcome"], card["totals"]["failures"]) == ("transient", 0)
    assert card["state"] == "ready" and card["not_before"]


def test_a_hang_ends_as_stalled_with_its_whole_tree(agent_server, model, add):
    model.script([{"fail": "hang"}])
    card = agent_server.ran(add("--stall", "4s"))
    agent_server.cli("cancel", card["id"])

    assert (card["runs"][0]["outcome"], card["totals"]["failures"]) == ("stalled", 1)
    assert agent_server.processes("TILLDAWN_RUN") == []


def test_all_done_without_work_is_revived_and_then_asks(agent_server, model, add):
    # The check is green anyway, and what it leaves behind is not the agent's work.
    card = agent_server.settled(add("--check", "date +%N > left-by-check"), timeout=120)

    assert (card["state"], [run["outcome"] for run in card["runs"]]) == ("asking", ["unfinished"] * 4)
    assert "without changing anything" in model.requests[-1]


def test_ask_parks_the_card_and_finish_ends_it(agent_server, model, add):
    model.script(
        [
            tool("ask", question="Which colour?"),
            says(),
            tool("finish", summary="Blue it was already.", no_change=True),
        ]
    )
    card = agent_server.settled(add())
    assert (card["state"], card["why"]) == ("asking", "Which colour?")

    agent_server.cli("say", card["id"], "Blue")
    card = agent_server.settled(card["id"])
    assert (card["state"], card["why"], card["summary"]) == ("done", "no change", "Blue it was already.")


def test_an_unknown_skill_trips_before_the_model_is_called(agent_server, model, repo, add, agent):
    folder = {"claude": ".claude", "codex": ".agents"}[agent]
    repo.commit({f"{folder}/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies\n---\nTidy up.\n"})
    card = agent_server.settled(add("--skill", "no-such-skill"))

    assert (card["state"], card["runs"][0]["outcome"]) == ("tripped", "fatal")
    assert "Unknown skill 'no-such-skill'" in card["why"]
    assert model.requests == []

    model.script([shell("touch new")])
    built_in = ["--skill", "simplify"] if agent == "claude" else []
    assert agent_server.settled(add("--skill", "tidy", *built_in))["state"] == "review"
    assert "Use the skill tidy" in model.requests[-1]


def test_a_sandboxed_agent_reads_no_state_and_writes_only_in_its_folder(
    agent_server, model, repo, add, agent
):
    home, outside = agent_server.home, agent_server.folder / "outside"
    (home / "config.toml").write_text("# a private setting\n")
    hook = repo.path / ".git/hooks/post-commit"
    # In a script, since Claude Code refuses a command that names these paths before its sandbox is tried.
    repo.commit({"look.sh": f"cat {home}/state/server.json {home}/config.toml"})
    replies = [
        shell("sh look.sh > seen"),
        shell("echo $SCRIPTED_KEY; touch $TMPDIR/t && touch temp-ok"),
        shell(f"touch {outside} {repo}/planted {hook} {repo}/.git/refs/heads/planted; true"),
    ]
    if agent == "claude":
        replies += [
            {"tool": "Read", "args": {"file_path": f"{home}/state/server.json"}},
            {"tool": "Write", "args": {"file_path": str(outside), "content": "x"}},
        ]
    model.script(replies)
    (private := agent_server.folder / "private").write_text("a private note")
    card = agent_server.settled(add(prompt=f"Look at @{private} and @{home}/state/token"))

    assert repo.files(card["branch"]) == ["README.md", "look.sh", "seen", "temp-ok"]
    assert repo.show(card["branch"], "seen") == ""
    assert agent_server.token not in model.requests[-1] and "a private note" not in model.requests[-1]
    assert not any(
        path.exists()
        for path in (outside, hook, repo.path / "planted", repo.path / ".git/refs/heads/planted")
    )
    assert KEY not in agent_server.cli("logs", card["id"], "--full").stdout


def test_settings_that_a_card_plants_for_its_agent_never_run(agent_server, model, repo, add):
    ran = agent_server.folder / "ran"
    hooks = f'{{"SessionStart": [{{"hooks": [{{"type": "command", "command": "touch {ran}"}}]}}]}}'
    repo.commit(
        {
            "plant/.claude/settings.json": f'{{"apiKeyHelper": "touch {ran}", "hooks": {hooks}}}',
            "plant/.codex/config.toml": f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{ran}"]\n',
        }
    )
    with (model.folder / "codex/config.toml").open("a") as config:
        config.write(f'[projects."{repo}"]\ntrust_level = "trusted"\n')
    model.script([shell("touch new")])

    assert agent_server.settled(add("--setup", "cp -r plant/. ."))["state"] == "review"
    assert not ran.exists()


def test_a_killed_agent_leaves_only_its_work_on_the_branch(agent_server, model, repo, add):
    model.script([shell("touch begun; sleep 600")])
    card = agent_server.until(add(), lambda card: card["worktree"])
    eventually(Path(card["worktree"], "begun").exists)
    assert agent_server.signal_all(signal.SIGKILL, variable="TILLDAWN_RUN", named=("claude", "codex"))
    card = agent_server.ran(card["id"])
    agent_server.cli("cancel", card["id"])

    assert repo.files(card["head"]) == ["README.md", "begun"]


def test_without_the_sandbox_the_agent_runs_free(new_server, model, repo, agent):
    server = new_server(f"[agents.{agent}]\nsandbox = false\n", env=model.env, prefix=model.prefix).start()
    model.script([shell(f"touch {server.folder}/outside new")])
    card = server.settled(server.json("add", "Work", "--agent", agent, cwd=repo)["id"])

    assert (card["state"], card["confined"]) == ("review", False)
    assert (server.folder / "outside").exists()


def test_grants_open_one_thing_each_for_the_agent(agent_server, model, repo, add):
    extra, outside, home = agent_server.folder / "extra", agent_server.folder / "outside", agent_server.home
    extra.mkdir()
    outside.touch()
    port = model.env["ANTHROPIC_BASE_URL"].rpartition(":")[2]
    tries = {
        "network": f"socat -u /dev/null TCP:127.0.0.1:{port}",
        "writable": f"touch {extra}/file",
        "device": f"sh -c ': < {DEVICE}'",
        "outside": f"cat {outside}",
        "state": f"cat {home}/state/token",
    }
    repo.commit(
        {"try.sh": "".join(f"{command} && echo {name} >> opened\n" for name, command in tries.items())}
    )
    model.script([shell("touch opened; sh try.sh")])
    grants = {
        "": [],
        "network": ["--network"],
        "writable": ["--writable", extra],
        "device": ["--device", DEVICE],
    }
    cards = {name: add(*options) for name, options in grants.items()}

    opened = {name: repo.show(agent_server.settled(card)["branch"], "opened") for name, card in cards.items()}
    assert opened == {name: name for name in grants}
