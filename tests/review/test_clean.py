import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import eventually
from tests.support.repos import Repo


@pytest.fixture
def finished(server, repo, reviewed):
    """A card that is done, and its worktree."""
    repo.commit({".gitignore": ".env\n*.db\nnode_modules/\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": "TOKEN=the-users-own\n"})
    card = reviewed("touch feature")
    server.api.post(f"/api/cards/{card['id']}/done")
    return card, Repo(Path(card["worktree"]))


def clean(server, card, **body):
    (cleaned,) = server.api.post("/api/clean", {"cards": [card["id"]], **body})["items"]
    assert cleaned["removed"] != Path(card["worktree"]).exists()
    assert (server.card(card["id"])["worktree"] is None) == cleaned["removed"]
    return cleaned


def test_a_tidy_worktree_goes_and_its_branch_stays(server, repo, finished):
    card, worktree = finished
    worktree.write({"node_modules/left-pad/index.js": ""})
    (worktree.path / "node_modules/left-pad").chmod(0o500)
    ref = f"refs/tilldawn/saved/{worktree.path.name}"

    assert f"its work is in {ref}\nRemoved 1, kept 0." in server.cli("clean", card["id"]).stdout
    assert repo.git("rev-parse", ref, card["branch"]).split() == [card["head"]] * 2
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert not [
        *server.home.glob(f"work/*{worktree.path.name}"),
        *server.home.glob(f"state/folders/{card['id']}-*"),
    ]
    assert server.json("diff", card["id"])["files"][0]["path"] == "feature"


def test_all_that_git_worktree_remove_would_lose_is_saved(server, repo, finished):
    card, worktree = finished
    repo.git("config", "status.showUntrackedFiles", "no")
    worktree.git("switch", "-q", "--detach")
    abandoned = worktree.commit({"abandoned": ""})
    worktree.git("switch", "-q", "--detach", "HEAD~")
    detached = worktree.commit({"detached": ""})
    worktree.write({"feature": "staged\n"})
    worktree.git("add", "feature")
    worktree.git("update-index", "--assume-unchanged", "README.md")
    worktree.write({"feature": "edited\n", "README.md": "hidden\n", "caf\udce9": "untracked\n"})
    ref = clean(server, card)["saved_as"]
    repo.git("gc", "-q", "--prune=now")

    assert [repo.show(ref, name) for name in ("feature", "README.md", "caf\udce9")] == [
        "edited",
        "hidden",
        "untracked",
    ]
    assert repo.show(f"{ref}~", "feature") == "staged"
    assert {abandoned, detached} <= set(repo.git("rev-list", ref).split())
    assert repo.git("rev-parse", card["branch"]) == card["head"]


def test_a_private_file_is_not_saved_even_when_no_longer_ignored(server, repo, finished):
    card, worktree = finished
    worktree.write({".gitignore": ""})
    worktree.git("add", "-A")
    assert ".env" not in repo.git("log", "--name-only", "--format=", clean(server, card)["saved_as"])


DOUBTS = {
    "nowhere else: .env": lambda worktree: worktree.write({".env": "TOKEN=another\n"}),
    "nowhere else: results.db": lambda worktree: worktree.write({"results.db": "a night's numbers"}),
    "inner/ is a repository of its own": lambda worktree: Repo.create(worktree.path / "inner"),
    "it is locked": lambda worktree: worktree.git("worktree", "lock", "."),
    "a rebase is under way": lambda worktree: worktree.git("rebase", "-x", "false", "HEAD~", check=False),
    "cannot lock ref": lambda worktree: worktree.git("update-ref", "refs/tilldawn/saved", "HEAD"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_when_in_doubt_nothing_is_removed(server, finished, doubt):
    card, worktree = finished
    DOUBTS[doubt](worktree)
    before = sorted(worktree.path.rglob("*")), worktree.git("status", "--porcelain=2", "--branch")

    assert doubt in clean(server, card)["why"]
    assert (sorted(worktree.path.rglob("*")), worktree.git("status", "--porcelain=2", "--branch")) == before
    assert clean(server, card, discard=True)["removed"]


def test_a_worktree_that_someone_is_in_is_kept(server, finished):
    card, worktree = finished
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=worktree) as shell:
        assert clean(server, card)["why"] == f"process {shell.pid} is working in it"
    assert clean(server, card)["removed"]


def test_a_worktree_whose_repository_is_gone_is_kept(server, repo, finished):
    shutil.rmtree(repo)
    assert "is not a git repository" in clean(server, finished[0])["why"]


def test_the_commits_of_a_deleted_folder_are_saved(server, repo, finished):
    card, worktree = finished
    worktree.git("switch", "-q", "--detach")
    detached = worktree.commit({"detached": ""})
    shutil.rmtree(worktree)

    assert repo.git("rev-parse", clean(server, card)["saved_as"]) == detached


def test_the_users_other_worktrees_stay_registered(server, repo, finished, tmp_path):
    repo.git("worktree", "add", "-q", tmp_path / "disk")
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    clean(server, finished[0])

    assert str(tmp_path / "disk") in repo.git("worktree", "list")


def test_a_deleted_upstream_authorises_nothing(server, repo, remote, reviewed):
    card = reviewed("touch feature")
    repo.git("push", "-qu", "origin", card["branch"])
    repo.git("push", "-q", "origin", "--delete", card["branch"])
    assert "gone" in repo.git("branch", "-v")

    server.cli("clean")
    assert "only done and cancelled cards" in server.cli("clean", card["id"], "--discard", status=1).stderr
    assert Path(card["worktree"], "feature").exists()


def test_a_scratch_folder_goes_only_if_it_is_empty(server):
    empty, full = (server.settled(server.add(run=run)) for run in ("true", "touch result"))

    assert clean(server, empty)["removed"]
    assert "exist nowhere else" in server.cli("clean", full["id"], status=1).stdout
    assert "Name the cards" in server.cli("clean", "--discard", status=1).stderr
    assert server.client("other", projects=["other"]).post("/api/clean") == {"items": []}
    assert clean(server, full, discard=True)["removed"]


def test_clean_up_happens_by_itself(new_server, repo):
    server = new_server('[review]\nclean_after = "1s"\n').start()
    card = server.settled(server.add(run="touch feature", repo=repo))
    server.cli("merge", card["id"])
    eventually(lambda: server.api.get("/api/events", kind="card.cleaned")["items"])

    assert not Path(card["worktree"]).exists()
    assert (repo.path / "feature").exists()


def test_a_tracked_folder_with_a_disposable_name_does_not_make_its_files_disposable(server, finished):
    card, worktree = finished
    worktree.commit({"tools/build/release.sh": ""})
    worktree.write({"tools/build/keys.db": "the only copy", "tools/build/node_modules/index.js": ""})
    assert clean(server, card)["why"].endswith("nowhere else: tools/build/keys.db")
