"""What concerns only Claude Code and Codex. tests/conformance has what all programs must do."""

import signal
from pathlib import Path

import pytest

from tests.support import eventually
from tests.support.agents import KEY, shell

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])
DEVICE = "/dev/net/tun"
"""One that every Linux has and no sandbox shows by itself. It is only opened."""


@pytest.fixture
def add(agent_server, repo, agent):
    def add(*options, prompt="Fix the failing test"):
        return agent_server.json("add", prompt, "--agent", agent, *options, cwd=repo)["id"]

    return add


def test_an_overload_is_retried_and_is_no_failure(agent_server, model, add):
    model.script([{"fail": "overload"}])
    card = agent_server.ran(add())

    assert (card["runs"][0]["outcome"], card["totals"]["failures"]) == ("transient", 0)
    assert card["state"] == "ready" and card["not_before"]


def test_all_done_without_work_is_revived_and_then_asks(agent_server, model, add):
    # The check is green anyway, and what it leaves behind is not the agent's work.
    card = agent_server.settled(add("--check", "date +%N > left-by-check"), timeout=120)

    assert (card["state"], [run["outcome"] for run in card["runs"]]) == ("asking", ["unfinished"] * 4)
    assert "without changing anything" in model.requests[-1]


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
