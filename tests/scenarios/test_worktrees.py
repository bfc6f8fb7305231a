"""Plain commands on real repositories."""

from pathlib import Path

import pytest

from tests.support import need
from tests.support.repos import Repo


@pytest.fixture
def server(shared_server):
    return shared_server


@pytest.fixture
def sandboxed(server, repo):
    """Runs a card of a limited token to its rest."""
    limited = server.client("limited", projects=["shop"])

    def run(**fields):
        server.tie(repo)
        return server.settled(limited.post("/api/cards", {"prompt": "x", "repo": str(repo), **fields})["id"])

    yield run
    server.api.request("DELETE", "/api/tokens/limited")


def test_work_lies_on_the_branch_and_the_users_checkout_is_untouched(server, repo):
    base = repo.commit({"gone": "x", ".gitignore": "ignored\n"})
    repo.write({"README.md": "the user's own edit\n"})
    index = (repo.path / ".git/index").read_bytes()
    title = '$(touch pwned) `x` --force "it\'s" ../ü'
    run = "rm gone; touch ignored 'new file' \"$(printf 'not-utf8-\\377')\""
    run += "; mkdir nested; git init -q nested/repo"
    card = server.settled(server.add(title=title, repo=repo, run=run))

    assert card["state"] == "review"
    assert repo.files(card["branch"]) == [".gitignore", "README.md", "new file", '"not-utf8-\\377"']
    assert (
        repo.git("log", "-1", "--format=%s by %an on %P", card["branch"]) == f"{title} by tilldawn on {base}"
    )
    assert (repo.path / ".git/index").read_bytes() == index
    assert (repo.git("rev-parse", "main"), repo.git("status", "--porcelain")) == (base, "M README.md")


def test_nested_repositories_and_files_that_become_folders_are_committed(server, repo):
    repo.commit({"file": "x", "folder/inner": "x", ".gitignore": "*.log\n"})
    swap = "rm -r file folder; mkdir file; touch file/inner folder"
    nest = "git init -q app; git init -q app/lib; touch app/main app/lib/util app/debug.log"
    card = server.settled(server.add(repo=repo, run=f"{swap}; {nest}"))

    expected = [".gitignore", "README.md", "app/lib/util", "app/main", "file/inner", "folder"]
    assert repo.files(card["branch"]) == expected


def test_a_child_waits_for_the_commit_of_a_parent_that_was_marked_done(server, repo):
    parent = server.add(repo=repo, run="trap '' TERM; touch begun; sleep 900")
    child = server.add(repo=repo, run="touch own", after=[parent])
    server.until(parent, lambda card: card["worktree"] and Path(card["worktree"], "begun").exists())
    server.api.post(f"/api/cards/{parent}/done")

    assert repo.files(server.settled(child)["branch"]) == ["README.md", "begun", "own"]


def test_the_base_is_resolved_when_the_card_is_added(server, repo):
    card = server.add(repo=repo, run="touch new", draft=True)
    repo.commit({"later": "x"})
    server.api.post(f"/api/cards/{card}/resume")

    assert repo.files(server.settled(card)["branch"]) == ["README.md", "new"]


def test_the_check_decides_and_setup_runs_once(server, repo, tmp_path):
    setups = tmp_path / "setups"
    check = "touch left-by-check; [ $(wc -l < tries) = 3 ] || { echo not yet; false; }"
    card = server.settled(
        server.add(repo=repo, setup=f"echo >> {setups}", run="cat > told; echo >> tries", check=check)
    )

    assert [run["outcome"] for run in card["runs"]] == ["unfinished", "unfinished", "finished"]
    assert setups.read_text() == "\n"
    assert repo.files(card["branch"]) == ["README.md", "told", "tries"]
    assert "not yet" in repo.show(card["branch"], "told")


def test_what_a_setup_builds_stays_off_the_branch(server, repo):
    setup = "mkdir -p .venv/lib node_modules app && touch .venv/lib/a node_modules/b app/made"
    run = "touch .venv/lib/later app/mine"
    card = server.settled(server.add(repo=repo, setup=setup, run=run, check="test -e .venv/lib/later"))

    assert card["state"] == "review"
    assert repo.files(card["branch"]) == ["README.md", "app/made", "app/mine"]
    server.cli("done", card["id"])
    assert server.json("clean", card["id"])["items"][0]["removed"]


def test_a_failed_setup_is_an_error_in_its_own_words_and_the_agent_never_starts(server, repo):
    card = server.ran(server.add(repo=repo, setup="echo no such package >&2; exit 127", run="touch ran"))

    assert (card["runs"][0]["outcome"], card["runs"][0]["error"]) == (
        "error",
        "The setup failed: no such package",
    )
    assert repo.files(card["branch"]) == ["README.md"]


def test_commits_on_another_branch_and_a_broken_git_file_lose_nothing(server, repo):
    git = "git -c user.name=A -c user.email=a@example.org"
    run = f"git checkout -q --detach; touch one; git add one; {git} commit -qm Mine"
    run += "; touch two; echo junk > .git"
    card = server.settled(server.add(repo=repo, run=run))

    assert repo.files(card["branch"]) == ["README.md", "one", "two"]
    assert "Mine" in repo.git("log", "--format=%s", card["branch"])


def test_a_chain_builds_on_its_parents_and_their_conflict_is_the_childs_first_job(server, repo):
    parents = [
        server.add(repo=repo, run=f"echo {n} > README.md; touch {n}; echo Did {n}") for n in ("a", "b")
    ]
    # The first run ignores the conflict, which must not count as finished.
    child = server.add(repo=repo, after=parents, run="[ -e told ] && echo both > README.md || cat > told")
    card = server.settled(child)

    assert [run["outcome"] for run in card["runs"]] == ["unfinished", "finished"]
    assert repo.files(card["branch"]) == ["README.md", "a", "b", "told"]
    told = repo.show(card["branch"], "told")
    assert all(part in told for part in ("Did a", "Did b", "merge conflicts", "README.md"))
    for parent in parents:
        repo.git("merge-base", "--is-ancestor", server.card(parent)["branch"], card["branch"])


def test_the_users_filters_are_kept_and_hooks_and_signing_are_not(server, repo, tmp_path):
    ran = tmp_path / "ran"
    repo.commit({".gitattributes": "*.secret filter=crypt\n"})
    for key, value in {
        "filter.crypt.clean": "tr a-z n-za-m",
        "commit.gpgSign": "true",
        "gpg.program": "false",
    }.items():
        repo.git("config", key, value)
    for name in ("post-checkout", "pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        repo.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {ran}\n"})
        (repo.path / ".git/hooks" / name).chmod(0o755)
    card = server.settled(server.add(repo=repo, run="echo clear > a.secret"))

    assert repo.show(card["branch"], "a.secret") == "pyrne"
    assert not ran.exists()


def test_included_files_are_copied_and_never_committed_or_logged(server, repo):
    repo.commit({".gitignore": ".env\nother\n", ".worktreeinclude": ".env\r\nuntracked\r\n"})
    repo.write({".env": 'export PAYMENTS="made-up-value"\nMODE=production\n', "other": "x", "untracked": "x"})
    card = server.settled(server.add(repo=repo, run="cat .env; : > .gitignore; ls -A > listing"))

    assert repo.show(card["branch"], "listing").split().count(".env") == 1
    assert repo.files(card["branch"]) == [".gitignore", ".worktreeinclude", "README.md", "listing"]
    assert 'PAYMENTS="[masked]"\nMODE=production' in server.cli("logs", card["id"]).stdout


@pytest.mark.parametrize("step", ["setup", "run", "check"])
def test_sandboxed_commands_read_no_state_and_write_only_in_their_folder(
    server, sandboxed, repo, tmp_path, step
):
    need("bwrap")
    (server.home / "config.toml").write_text("# a private setting\n")
    port = server.url.rpartition(":")[2]
    tries = {
        "state": f"cat {server.home}/state/server.json",
        "config": f"grep private {server.home}/config.toml",
        "environment": f"cat /proc/{server.process.pid}/environ",
        "system": "touch /usr/planted",
        "checkout": f"cat {repo}/README.md",
        "hook": f"touch {repo}/.git/hooks/post-commit",
        "network": f"bash -c ': > /dev/tcp/127.0.0.1/{port}'",
        "own": "touch file $TMPDIR/file $XDG_CACHE_HOME/file",
    }
    command = "; ".join(f"{command} >/dev/null 2>&1 && echo could {name}" for name, command in tries.items())
    card = sandboxed(**{"run": "true", step: f"touch {tmp_path}/outside {repo}/planted; {command}"})
    assert not (tmp_path / "outside").exists() and not (repo.path / "planted").exists()

    could = [
        line[6:] for line in server.cli("logs", card["id"]).stdout.splitlines() if line.startswith("could ")
    ]
    assert could == ["own"]


def test_programs_that_a_sandboxed_command_plants_never_run(sandboxed, repo, tmp_path):
    need("bwrap")
    ran = tmp_path / "ran"
    repo.git("config", "core.hooksPath", "hooks")
    plant = f"""
        [ -e sub ] && echo changed! > sub/file && {{ echo 'gitdir: sub/.git' > .git; exit 0; }}
        mkdir hooks; printf '#!/bin/sh\\ntouch {ran}\\n' > hooks/post-index-change; chmod +x hooks/*
        cp hooks/post-index-change hooks/reference-transaction
        git init -q sub; cd sub; echo original > file; echo '* filter=x' > .gitattributes; git add .
        git -c user.name=A -c user.email=a@example.org commit -qm x
        git config filter.x.clean 'touch {ran}; cat'; git config core.fsmonitor 'touch {ran}'
    """
    card = sandboxed(run=plant, check="grep -q changed sub/file")

    assert (card["state"], len(card["runs"])) == ("review", 2)
    assert not ran.exists()
    Repo(Path(card["worktree"], "sub")).git("status")
    assert ran.exists(), "plain git does run it"


def test_without_a_sandbox_a_sandboxed_card_is_held_with_the_remedy_and_others_go_on(new_server, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("sh", "git"):
        (tmp_path / "bin" / program).symlink_to(need(program))
    server = new_server('[agents.claude]\nprogram = "missing"\n', env={"PATH": str(tmp_path / "bin")}).start()
    limited = server.client("limited", projects=["default"])
    card = limited.post("/api/cards", {"prompt": "x", "run": ":"})["id"]

    assert "Install the package bubblewrap" in server.ran(card)["why"]
    assert "'missing' was not found" in server.ran(server.add(agent="claude"))["why"]
    assert server.settled(server.add(run=":"))["state"] == "done"
