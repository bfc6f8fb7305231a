"""The commit that lands: its shape, message, author, signature and hook."""

import subprocess

import pytest

from tests.review.puppet import CONVENTIONAL, add, land, script
from tests.support import eventually, need
from tests.support.repos import Repo
from tests.support.terminal import Terminal


def refused(server, card, *flags):
    return server.cli("merge", card["id"], "--wait", *flags, status=1).stdout


def test_the_style_merge_puts_one_commit_under_a_merge_commit(server, repo):
    card = add(server, repo, "touch feature", merge_style="merge", title="A feature")
    base = repo.commit({"later": ""})
    land(server, card)
    assert repo.git("rev-parse", "main^1", "main^2^").split() == [base, base]
    assert repo.git("log", "--format=%s", f"{base}..main") == f"Merge card {card['id']}: A feature\nA feature"


def test_a_long_prompt_is_not_cut_off_in_the_subject(server, repo):
    prompt = (
        "Make the export handle empty carts, which today raise an error that nobody on the team understands"
    )
    land(server, server.settled(server.add(prompt, run="touch feature", repo=repo)))
    assert repo.git("log", "-1", "--format=%s", "main") == "Make the export handle empty carts"
    assert prompt in " ".join(repo.git("log", "-1", "--format=%b", "main").split())


def test_the_author_is_whoever_added_the_card(server, repo, tmp_path):
    (settings := tmp_path / "gitconfig").write_text("[user]\nname = Adder\nemail = adder@example.org\n")
    env = {"GIT_CONFIG_GLOBAL": str(settings)}
    card = server.json("add", "Work", "--repo", repo, "--run", "touch a", env=env)["id"]
    land(server, server.settled(card))
    fields = {"prompt": "Work", "repo": str(repo), "run": "touch b"}
    land(server, server.settled(server.client("deploy-bot").post("/api/cards", fields)["id"]))
    assert repo.git("log", "-2", "--format=%an <%ae>", "main") == "deploy-bot <>\nAdder <adder@example.org>"


def test_a_repository_that_signs_and_lints_gets_a_signed_linear_commit(server, repo, tmp_path):
    need("bwrap")
    subprocess.run(
        [need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key := tmp_path / "key"], check=True
    )
    card = add(server, repo, "touch feature")
    base = repo.commit({"later": ""})
    (signers := tmp_path / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"commit.gpgsign": "yes", "gpg.format": "ssh", "user.signingkey": key, "merge.ff": "only"}
    for setting in (settings | {"gpg.ssh.allowedSignersFile": signers}).items():
        repo.git("config", *setting)
    hook = f'{CONVENTIONAL}printf "\\nChange-Id: $(cat {key} 2>/dev/null || echo sandboxed)\\n" >> "$1"\n'
    script(repo.path / ".git/hooks/commit-msg", hook)

    assert "hook rejects its message" in refused(server, card)
    assert server.card(card["id"])["merge_failure"]["output"] == "subject needs a type"
    server.cli("merge", card["id"], "--wait", "--message", "feat: add a feature")
    assert (
        repo.git("log", "-1", "--format=%G? %P %B") == f"G {base} feat: add a feature\n\nChange-Id: sandboxed"
    )


def test_a_card_cannot_change_the_hook_that_judges_its_message(server, repo):
    need("bwrap")
    script(repo.path / ".githooks/commit-msg", '#!/bin/sh\nexec ./lint "$1"\n')
    script(repo.path / "lint", CONVENTIONAL)
    repo.commit({})
    repo.git("config", "core.hooksPath", ".githooks")
    card = add(server, repo, "echo true | tee lint > .githooks/commit-msg", check="grep -qx true lint")

    assert "hook rejects its message" in refused(server, card)
    server.cli("merge", card["id"], "--wait", "--no-verify")


def test_an_ignored_hook_folder_that_calls_a_committed_script_works_as_husky_does(server, repo):
    need("bwrap")
    repo.commit({".husky/commit-msg": CONVENTIONAL})
    repo.write(
        {".husky/_/.gitignore": "*", ".husky/_/h": 'sh -e "$(dirname "$(dirname "$0")")/commit-msg" "$@"'}
    )
    script(repo.path / ".husky/_/commit-msg", '#!/bin/sh\n. "$(dirname "$0")/h"\n')
    repo.git("config", "core.hooksPath", ".husky/_")
    card = add(server, repo, "touch feature")

    assert "subject needs a type" in refused(server, card)
    land(server, card, message="fix: it")


def test_try_runs_in_the_set_up_work_and_in_the_cards_sandbox(server, repo, tmp_path):
    need("bwrap")
    repo.commit({".gitignore": "built\n"})
    (secret := tmp_path / "planted").write_text("made up")
    fields = {
        "prompt": "Work",
        "repo": str(repo),
        "run": "echo work > feature",
        "setup": "echo set up > built",
    }
    server.tie(repo)
    card = server.settled(server.client("trier", projects=["shop"]).post("/api/cards", fields)["id"])
    look = f"cat feature built; cat {secret} 2>/dev/null; exit 3"
    assert server.cli("try", card["id"], "--", "sh", "-c", look, status=3).stdout == "work\nset up\n"

    # With a terminal, the shell gets one of its own.
    with Terminal(server, "try", card["id"], "echo Ready; exec sh") as terminal:
        terminal.expect("Ready", then='test -t 0 && echo "in a $((1 + 1))nd terminal"\n')
        terminal.expect("in a 2nd terminal", then="touch new; git add new; git commit -qm Mine; exit\n")
        eventually(lambda: "new" in repo.files(card["branch"]))
    assert repo.git("log", "-1", "--format=%s", card["branch"]) == "Mine"
    assert Repo(card["worktree"]).git("status", "--porcelain") == ""


@pytest.mark.parametrize("command", ["cat built feature", "cat built feature; touch mine"])
def test_try_makes_a_copy_if_the_cards_folder_is_gone(server, repo, command):
    repo.commit({".gitignore": "build\n"})
    card = add(server, repo, "echo work > feature", setup="echo set up > build")
    server.cli("done", card["id"])
    server.cli("clean", card["id"])
    done = server.cli("try", card["id"], command.replace("built", "build"))

    assert done.stdout == "set up\nwork\n" and len(repo.git("worktree", "list").splitlines()) == 1
    kept = repo.git("for-each-ref", "--format=%(refname)", "refs/tilldawn/tried")
    assert ("mine" in repo.files(kept) and kept in done.stderr) if "mine" in command else kept == ""
