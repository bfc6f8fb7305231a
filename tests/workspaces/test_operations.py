"""A stopped operation is seen in each ref format that the installed git has. Reftable needs git 2.45."""

import subprocess

import pytest

from tests.support.repos import Repo
from tests.workspaces.harness import worktree
from tilldawn.git import merge
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.runner.versions import too_old

FORMATS = {"files": []}
if not too_old("git", subprocess.check_output(["git", "version"], text=True), "2.45"):
    FORMATS["reftable"] = ["--ref-format=reftable"]


@pytest.fixture(params=FORMATS)
def repo(request, tmp_path):
    """Its branch `other` conflicts with `main`."""
    repo = Repo(tmp_path / "shop")
    repo.write({"file": "first\n"})
    repo.git("init", "-b", "main", *FORMATS[request.param])
    repo.commit({})
    repo.git("switch", "-c", "other")
    repo.commit({"file": "theirs\n"})
    repo.git("switch", "main")
    repo.commit({"file": "ours\n"})
    return repo


@pytest.mark.parametrize("operation", ["cherry-pick", "revert", "merge", "rebase"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_stopped_operation_is_shown_only_in_its_checkout(harness, repo, operation, is_linked):
    linked = worktree(repo, "topic")
    busy, idle = (linked, repo) if is_linked else (repo, linked)
    repo.git("branch", "CHERRY_PICK_HEAD")
    busy.git(operation, "other", check=False)
    assert (harness.read(busy).operation, harness.read(idle).operation) == (operation, None)
    busy.git(operation, "--abort")
    assert harness.read(busy).operation is None


def test_a_cherry_pick_during_a_bisect_is_shown(harness, repo):
    repo.git("bisect", "start")
    assert harness.read(repo).operation == "bisect"
    repo.git("cherry-pick", "other", check=False)
    assert harness.read(repo).operation == "cherry-pick"


@pytest.mark.anyio
async def test_a_branch_is_not_moved_under_a_stopped_cherry_pick(repo):
    old, new = repo.git("rev-parse", "main"), worktree(repo, "topic").commit({"new": "new\n"})
    repo.git("cherry-pick", "other", check=False)
    with pytest.raises(merge.InUse, match="git cherry-pick is under way"):
        await merge.advance(await Repository.discover(Git(), repo.path), "main", old, new)
