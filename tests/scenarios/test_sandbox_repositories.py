"""Ordinary repositories and habits work in the sandbox."""

import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support import need
from tests.support.repos import Repo
from tilldawn.client import ApiError

MADE_UP_KEY = "ghp_" + "a1B2" * 9


@pytest.fixture(scope="module")
def server(shared_server):
    """Its `shell` cards come from a limited token, so they are sandboxed."""
    bot = shared_server.client("bot", projects=["shop"])

    def run(repo, command, **fields):
        shared_server.tie(repo, f"{repo}/main")  # the second is for a `.bare` layout
        card = bot.post("/api/cards", {"prompt": "Work", "repo": str(repo), "run": command} | fields)
        return shared_server.settled(card["id"])

    shared_server.run = run
    return shared_server


def test_a_check_has_a_private_home_and_tmp(server, repo):
    temp = Path(f"/tmp/{uuid.uuid4()}")
    card = server.run(
        repo, "touch new ~/kept", check=f"test -e ~/kept && mkdir -p ~/.cache/x && touch {temp}"
    )
    assert not temp.exists()
    assert card["state"] == "review" and not (server.folder / "user/kept").exists()


def test_submodules_are_filled_and_an_edit_in_one_is_not_lost_in_silence(server, repo, tmp_path):
    library = Repo.create(tmp_path / "library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/library")
    repo.git("commit", "-m", "Add the library")
    fields = {"setup": "git submodule update --init", "check": "test -s vendor/library/README.md"}
    card = server.run(repo, "touch new", **fields)
    assert (card["state"], repo.git("diff", "--name-only", "main", card["branch"])) == ("review", "new")
    server.cli("merge", card["id"], "--wait")

    card = server.run(repo, "echo edited >> vendor/library/README.md")
    assert (
        card["state"] == "asking" and "submodule" in card["why"] and "vendor/library/README.md" in card["why"]
    )


def test_lfs_works_inside_and_its_objects_are_kept(server, repo):
    need("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old content"})
    work = (
        "rm old.bin && git restore old.bin && cp old.bin copy.txt"
        " && echo new > new.bin && git add . && git commit -m Add"
    )
    card = server.run(repo, work, check='s=$(git status --porcelain) && test -z "$s"')
    assert (card["state"], repo.show(card["branch"], "copy.txt")) == ("review", "old content")
    assert repo.show(card["branch"], "new.bin").startswith("version https://git-lfs")
    assert repo.git("cat-file", "--filters", f"{card['branch']}:new.bin") == "new"


def test_an_unlocked_git_crypt_repository_works_and_stays_encrypted(server, repo):
    subprocess.run([need("git-crypt"), "init"], cwd=repo.path, check=True, capture_output=True)
    repo.commit({".gitattributes": "*.key filter=git-crypt\n", "old.key": "old words\n"})
    card = server.run(
        repo,
        "echo x > old.key && git restore old.key && cp old.key new.key && git add . && git commit -m Copy",
        check="grep old new.key",
    )
    assert card["state"] == "review" and repo.git("rev-list", "--count", f"main..{card['branch']}") == "1"
    assert repo.git("grep", "-l", "GITCRYPT", card["branch"], "--", "new.key")


def test_a_card_of_a_sparse_checkout_sees_all_files(server, repo):
    repo.commit({"in/a": "a", "out/b": "b"})
    repo.git("sparse-checkout", "set", "in")
    card = server.run(repo, "touch out/c", check="test -e out/b -a -e out/c")
    server.cli("merge", card["id"], "--wait")
    assert "out/c" in repo.files("main") and not (repo.path / "out").exists()


def test_a_cards_own_commands_start_in_its_subfolder_and_the_projects_at_the_top(new_server, repo):
    repo.commit({"packages/api/Makefile": "test:\n\ttest -e new\n"})
    server = new_server('[projects.shop]\nsetup = "test -e packages"\n').start()
    added = server.json(
        "add", "Work", "--run", "touch new", "--check", "make test", cwd=repo.path / "packages/api"
    )
    assert server.settled(added["id"])["dir"] == "packages/api"
    server.cli("merge", added["id"], "--wait")
    assert "packages/api/new" in repo.files("main")


def test_a_check_that_fixes_files_has_them_committed_and_runs_once_more(server, repo):
    card = server.run(
        repo, "echo bad > new", check="grep good new || { echo good > new; touch litter; false; }"
    )
    assert (card["state"], card["totals"]["starts"], card["evidence"]["check"]) == ("review", 1, "passed")
    assert (repo.show(card["head"], "new"), repo.files(card["head"])) == ("good", ["README.md", "new"])


def test_the_setup_runs_again_only_when_a_manifest_has_changed(server, repo):
    repo.commit({"requirements.txt": "one\n"})
    fields = {"setup": "cat requirements.txt >> ~/installed", "check": "cat ~/installed"}
    assert (
        "one\ntwo"
        in server.cli("logs", server.run(repo, "echo two >> requirements.txt", **fields)["id"]).stdout
    )
    assert server.cli("logs", server.run(repo, "touch new", **fields)["id"]).stdout.count("setup: ") == 1


def test_a_branch_named_tilldawn_is_no_obstacle(server, repo):
    repo.git("branch", "tilldawn")
    card = server.run(repo, "touch new", check="true")
    server.cli("merge", card["id"], "--wait")
    assert "new" in repo.files("main")


def test_a_bare_layout_is_one_project_from_its_top_and_its_worktrees(server, repo, tmp_path):
    top = tmp_path / "layout/shop"
    repo.git("clone", "--bare", str(repo), str(top / ".bare"))
    (top / ".git").write_text("gitdir: ./.bare\n")
    repo.git("-C", str(top), "worktree", "add", "main", "main")
    for folder in (top, top / "main"):
        card = server.run(folder, "touch new && git status")
        assert (card["project"], card["state"]) == ("shop", "review")


def test_a_no_break_space_in_the_path_works(server, tmp_path):
    repo = Repo.create(tmp_path / "my\N{NO-BREAK SPACE}code/shop")
    assert server.run(repo, "touch new && git status")["state"] == "review"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_included_files_are_copied_whatever_the_line_ends(server, repo, ending):
    repo.commit({".gitignore": ".env\n"})
    (repo.path / ".env").write_text("A=1\n")
    (repo.path / ".worktreeinclude").write_bytes(ending.join(["# local", ".env", ""]).encode())
    assert server.run(repo, "test -e .env && touch new")["state"] == "review"


@pytest.mark.parametrize(
    ("work", "files"),
    [
        (". ./.env; echo $DB_PASSWORD > copied", ["copied"]),
        ("seq 400000 | cat - .env | base64 > large; seq 400001 > honest", ["large"]),
        (f"echo sk-ant-api03-{'x1' * 20} > key", ["key"]),
        (f"echo {MADE_UP_KEY} > gone; git add .; git commit -m Add; git rm gone; touch new", None),
        ("cp known.txt again.txt; echo api.shop.example > host", None),
    ],
)
def test_a_secret_that_the_base_lacks_flags_the_card_until_it_is_accepted(server, repo, work, files):
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n", "known.txt": "ghp_" + "z9" * 18})
    (repo.path / ".env").write_text("DB_PASSWORD='made-up-password' # staging\nHOST=api.shop.example\n")
    card = server.run(repo, work)
    assert [flag["files"] for flag in card["evidence"]["flags"]] == ([files] if files else [])
    if files:
        with pytest.raises(ApiError, match="--accept"):
            server.api.post(f"/api/cards/{card['id']}/merge", {})
        assert "made-up-password" not in str(card["evidence"]) and files[0] in card["why"]
    server.cli("merge", card["id"], "--wait", *["--accept"] * bool(files))
    assert MADE_UP_KEY not in repo.git("log", "--patch", "main")


def test_a_secret_in_an_lfs_file_is_flagged_and_an_encoded_one_is_masked_in_the_log(server, repo):
    need("git-lfs")
    repo.git("lfs", "install", "--local")
    attributes = "*.bin filter=lfs -text\n"
    repo.commit({".gitattributes": attributes, ".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    (repo.path / ".env").write_text("DB_PASSWORD=made-up-password\n")
    card = server.run(repo, f"base64 .env | tee own.bin; echo {MADE_UP_KEY} > key.bin; echo 1 > honest.bin")
    assert [flag["files"] for flag in card["evidence"]["flags"]] == [["key.bin", "own.bin"]]
    assert "REJfUEFTU1dPUkQ9[masked]" in server.cli("logs", card["id"]).stdout


def test_commits_that_hold_a_private_file_are_not_kept(server, repo):
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    (repo.path / ".env").write_text("A=1\n")
    card = server.run(
        repo, "git add -f .env; git commit -m Add; git rm --cached .env; git commit -m Undo; touch new"
    )
    assert repo.git("log", "--format=", "--name-only", f"main..{card['branch']}") == "new"


def test_accepting_one_secret_accepts_no_later_one(server, repo):
    card = server.run(repo, f"echo {MADE_UP_KEY[:-1]}$(cat keys | wc -l) >> keys")["id"]
    server.cli("accept", card)
    server.cli("say", card, "Once more")
    assert server.settled(card)["evidence"]["accepted"] is False


def test_a_run_that_is_stopped_in_its_check_has_been_scanned(server, repo):
    fields = {
        "prompt": "Work",
        "repo": str(repo),
        "run": f"echo {MADE_UP_KEY} > key",
        "check": "touch begun; sleep 600",
    }
    server.tie(repo)
    card = server.client("other", projects=["shop"]).post("/api/cards", fields)["id"]
    server.until(card, lambda found: found["worktree"] and Path(found["worktree"], "begun").exists())
    server.cli("pause", card)
    assert server.settled(card)["evidence"]["flags"][0]["files"] == ["key"]


def test_a_stash_lasts_until_the_next_run_and_a_side_branch_is_kept(server, repo):
    side = "git switch -c try && git commit --allow-empty -m Try && git switch -"
    card = server.run(
        repo,
        f"git stash pop || {{ {side} && echo kept > README.md && git stash; }}",
        check="grep kept README.md",
    )
    assert (card["state"], card["totals"]["starts"]) == ("review", 2)
    assert repo.git("for-each-ref", "--format=%(subject)", "refs/tilldawn/side") == "Try"
