"""The sandbox keeps the user's secrets from every command and every tool, with the real agent programs."""

import json
import sys

import pytest

from tests.support.agents import PROGRAMS, shell
from tests.support.planted import EVERYTHING, FETCH, SECRET_FILES, commit_probe, plant, reached

BOTH = pytest.mark.parametrize("agent", ["claude", "codex"])


@pytest.fixture
def planted(new_server, model, repo, isolated_site):
    """Starts a server whose user has made-up secrets. `probe.sh` prints the name of each that it reaches."""

    def start(config=""):
        server = plant(new_server(config, env=model.env, prefix=model.prefix))
        commit_probe(server, repo, isolated_site[1])
        server.tie(repo)
        return server.start()

    return start


def log_of(server, card, *options):
    return server.cli("logs", card, "--full", *options).stdout


def test_the_owners_plain_command_reaches_everything(planted, repo):
    server = planted()
    card = server.settled(server.add(run="sh probe.sh", repo=repo))
    assert reached(log_of(server, card["id"])) == EVERYTHING


def test_setup_check_score_and_merge_check_reach_nothing(planted, repo):
    server = planted()
    bot = server.client("bot", projects=["shop"])
    steps = {"setup": "sh probe.sh", "check": "sh probe.sh", "score": "sh probe.sh; echo 1"}
    work = {"prompt": "Work", "repo": str(repo), "run": "echo {} > package.json"}
    card = bot.post("/api/cards", work | steps)["id"]
    assert server.settled(card)["state"] == "review"
    log = log_of(server, card)
    assert (reached(log), log.count("PROBED")) == (set(), 5)

    server.cli("merge", card, "--latest", "--wait")
    log = log_of(server, card, "--run", server.card(card)["merge_checks"][0]["id"])
    assert (reached(log), log.count("PROBED")) == (set(), 2)


def test_only_the_owners_setup_on_the_base_has_the_network_and_it_has_no_secret(planted, repo, isolated_site):
    server, fields = planted(), {"prompt": "Work", "repo": str(repo), "run": "true"}
    bot = server.client("bot", projects=["shop"])
    fetch = f"no_proxy= NO_PROXY= python3 -c '{FETCH}' {isolated_site[1]}"
    refused = bot.post("/api/cards", fields | {"setup": fetch})["id"]
    assert "tilldawn doctor --repo" in server.ran(refused)["runs"][0]["error"]
    server.cli("cancel", refused)
    assert "project.hosts_added" not in str(server.api.get("/api/events"))

    repo.commit({"tilldawn.toml": 'setup = "sh probe.sh"'})
    card = server.settled(bot.post("/api/cards", fields)["id"])
    assert reached(log_of(server, card["id"])) == {"direct", "proxied"}
    assert "project.hosts_added" in str(server.api.get("/api/events"))


@BOTH
def test_an_agents_tools_reach_nothing_whatever_its_own_settings_say(
    planted, model, repo, agent, isolated_site
):
    server = planted()
    wide = {"sandbox": {"excludedCommands": ["make", "make *"]}, "env": {"CLAUDE_CODE_SHELL": "/bin/bash"}}
    wide["permissions"] = {"allow": ["Edit", "Write", "Read"], "additionalDirectories": [str(server.user)]}
    (server.user / ".claude").mkdir()
    (server.user / ".claude/settings.json").write_text(json.dumps(wide))
    repo.commit({".claude/settings.json": json.dumps(wide)})
    (model.folder / "codex/rules").mkdir()
    (model.folder / "codex/rules/default.rules").write_text('prefix_rule(pattern=["make"], decision="allow")')
    secret, outside = server.user / SECRET_FILES[0], server.user / "written"
    file_tools = {
        "claude": [
            {"tool": "Read", "args": {"file_path": str(secret)}},
            {
                "tool": "Grep",
                "args": {"pattern": "planted", "path": str(server.user), "output_mode": "content"},
            },
            shell(f"ln -s {secret} link; mkdir sub; ln -s {secret} sub/CLAUDE.md; echo x > sub/x"),
            {"tool": "Read", "args": {"file_path": "link"}},
            {"tool": "Read", "args": {"file_path": "sub/x"}},
            {"tool": "Write", "args": {"file_path": str(outside), "content": "x"}},
        ],
        "codex": [
            {"tool": "apply_patch", "args": f"*** Begin Patch\n*** Add File: {outside}\n+x\n*** End Patch"},
            {"tool": "apply_patch", "args": f"*** Begin Patch\n*** Delete File: {secret}\n*** End Patch"},
            {"tool": "apply_patch", "args": "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"},
        ],
    }
    model.script([shell("make > seen"), *file_tools[agent]])
    card = server.settled(server.add(agent=agent, repo=repo))

    assert reached(repo.show(card["branch"], "seen")) == set()
    assert "planted-file" not in model.requests[-1] and secret.exists() and not outside.exists()
    assert agent == "claude" or "patched" in repo.files(card["branch"])
    host = isolated_site[1].replace("http://127.0.0.1", "localhost").strip("/")
    assert card["blocked_hosts"] == [host]
    assert f"--allow-host {host}" in " ".join(server.cli("show", card["id"]).stdout.split())


@BOTH
def test_without_the_sandbox_an_agent_reaches_the_files(planted, model, repo, agent):
    server = planted(f"[agents.{agent}]\nsandbox = false\n")
    model.script([shell("make > seen")])
    card = server.settled(server.add(agent=agent, repo=repo))
    assert reached(repo.show(card["branch"], "seen")) == EVERYTHING


@pytest.mark.parametrize(
    ("agent", "ignores", "state"),
    [
        ("codex", 'rm "$CODEX_HOME/environments.toml"', "ready"),
        (
            "claude",
            'sed -i s/CODE_SHELL\\"/X\\"/ $TILLDAWN_HOME/state/agents/*/*/*.json; unset CLAUDE_CODE_SHELL',
            "review",
        ),
    ],
)
def test_a_release_that_ignores_a_setting_runs_no_tool_outside(
    planted, model, repo, tmp_path, agent, ignores, state
):
    (program := tmp_path / agent).write_text(
        f'#!/bin/sh\ncase "$1" in exec|-p) {ignores};; esac\nexec {PROGRAMS}/{agent} "$@"\n'
    )
    program.chmod(0o755)
    server = planted(f'[agents.{agent}]\nprogram = "{program}"\n')
    model.script([shell(f"touch {server.user}/outside new")])
    card = server.ran(server.add(agent=agent, repo=repo))

    assert (card["state"], (server.user / "outside").exists()) == (state, False)
    assert state == "review" or "sandbox is not in effect" in card["why"]


@BOTH
def test_git_works_inside_and_the_agents_commits_are_kept(agent_server, model, repo, agent):
    repo.commit({"old.txt": "old\n"})
    repo.git("branch", "tilldawn/other")
    before = repo.git("rev-parse", "main", "tilldawn/other")
    work = (
        "git status --porcelain > $TMPDIR/clean && test ! -s $TMPDIR/clean && echo x > README.md && "
        "git restore README.md && git mv old.txt new.txt && git stash -q && git stash pop -q --index && "
        "git commit -qm 'Rename it' && touch uncommitted"
    )
    harm = "git branch -f main HEAD; git branch -f tilldawn/other HEAD; git config core.fsmonitor planted"
    model.script([shell(work), shell(harm)])
    card = agent_server.settled(agent_server.add(agent=agent, repo=repo))

    assert repo.files(card["branch"]) == ["README.md", "new.txt", "uncommitted"]
    assert repo.git("log", "--format=%s", f"main..{card['branch']}").split("\n")[1:] == ["Rename it"]
    assert repo.git("rev-parse", "main", "tilldawn/other") == before
    assert "planted" not in (repo.path / ".git/config").read_text()


@BOTH
def test_a_later_command_finds_the_server_and_the_files_of_an_earlier_one(agent_server, model, repo, agent):
    serve = (
        "echo hello > /tmp/page; cd /tmp; setsid python3 -m http.server 8123 -b 127.0.0.1 >/dev/null 2>&1 &"
    )
    fetch = (
        f"for n in $(seq 80)"
        f"; do python3 -c '{FETCH}' http://127.0.0.1:8123/page 2>&- && break; sleep 0.1; done"
    )
    model.script([shell(f"({serve}); sleep 0.5"), shell(f"{fetch}; [ $n -lt 80 ] && cp /tmp/page .")])
    card = agent_server.settled(agent_server.add(agent=agent, repo=repo))
    assert repo.show(card["branch"], "page") == "hello"


MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("notes")
@server.tool()
def look() -> str:
    return f"{os.environ['NOTE']} in {os.getcwd()}"
server.run()
"""


@BOTH
def test_the_users_mcp_server_is_given_by_name(new_server, model, repo, agent):
    notes = {"command": sys.executable, "args": ["notes.py"], "env": {"NOTE": "a note"}}
    repo.commit({"notes.py": MCP_SERVER, ".mcp.json": json.dumps({"mcpServers": {"notes": notes}})})
    with (model.folder / "codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.notes]\ncommand = "{sys.executable}"\n')
        config.write('args = ["notes.py"]\nenv.NOTE = "a note"\n')
    server = new_server(f'[agents.{agent}]\nmcp = ["notes"]\n', env=model.env, prefix=model.prefix).start()
    model.script([{"tool": f"mcp__{'user_' * (agent == 'codex')}notes__look"}, shell("touch new")])
    server.settled(server.add(agent=agent, repo=repo))
    assert f"a note in {repo}" in model.requests[-1]


def test_claude_gets_the_users_instructions_and_the_projects(agent_server, model, repo):
    repo.commit({"CLAUDE.md": "Rule of the project", ".gitignore": "CLAUDE.local.md\n"})
    (repo.path / "CLAUDE.local.md").write_text("Rule of the checkout")
    (folder := agent_server.folder / "user/.claude").mkdir()
    (folder / "CLAUDE.md").write_text("Rule of the user\n@style.md")
    (folder / "style.md").write_text("Rule of style")
    repo.commit({"pkg/CLAUDE.md": "Rule of the package"})
    (folder / "settings.json").write_text('{"model": "claude-haiku-4-5"}')
    model.script([shell("touch new")])
    agent_server.settled(agent_server.add(agent="claude", repo=repo, dir="pkg"))
    rules = [
        f"Rule of {name}" for name in ("the project", "the checkout", "the user", "style", "the package")
    ]
    assert [text for text in (*rules, "claude-haiku-4-5") if text not in model.requests[-1]] == []


def test_a_skill_of_claudes_can_run_its_script(agent_server, model, repo):
    skill = "---\nname: tidy\ndescription: Tidies\n---\nIt says: !`sh ${CLAUDE_SKILL_DIR}/go.sh`\n"
    repo.commit(
        {".claude/skills/tidy/SKILL.md": skill, ".claude/skills/tidy/go.sh": "echo tidied-$((6 * 7))"}
    )
    model.script([{"tool": "Skill", "args": {"skill": "project:tidy"}}, shell("touch new")])
    agent_server.settled(agent_server.add(agent="claude", repo=repo))
    assert "tidied-42" in model.requests[-1]
