"""What is read from git's files, or remembered, is what git itself would say now."""

import os

import pytest

from tests.support.repos import Repo, add_remote
from tilldawn.core.errors import Invalid
from tilldawn.git.process import Git
from tilldawn.git.repository import Base, Repository
from tilldawn.git.shortcuts import refs

pytestmark = pytest.mark.anyio

NAMES = (
    *("HEAD", "main", "main~1", "heads/main", "refs/heads/main", "refs/heads/mai", "refs/heads/a", "a/b"),
    *("origin", "origin/main", "refs/remotes/origin/HEAD", "alias", "both", "v1", "größe", "config", "gone"),
    *(
        "refs/heads/gone",
        "refs/heads/main/x",
        "refs/heads/../../HEAD",
        "refs/heads/main.lock",
        "ORIG_HEAD",
        "",
    ),
)


@pytest.mark.parametrize("storage", ["loose", "packed", "too long to search"])
async def test_every_kind_of_name_resolves_as_in_git(repo, tmp_path, monkeypatch, storage):
    add_remote(repo, tmp_path / "remote")
    repo.git("remote", "set-head", "origin", "main")
    repo.git("tag", "both")
    repo.git("tag", "-a", "-m", "One", "v1")
    repo.commit({"second": "x"})
    for name in ("a/b", "both", "größe", "ORIG_HEAD"):
        repo.git("branch", name)
    repo.git("symbolic-ref", "refs/heads/alias", "refs/heads/a/b")
    repo.git("update-ref", "ORIG_HEAD", "v1^{}")
    if storage != "loose":
        repo.git("pack-refs", "--all")
    if storage == "too long to search":
        monkeypatch.setattr(refs, "MAX_PACKED", 10)
    (repo.path / ".git/refs/heads/main.lock").write_text(repo.git("rev-parse", "main"))
    repository = await Repository.discover(Git(), repo.path)

    for name in NAMES:
        expected = repo.git("rev-parse", "-q", "--verify", f"{name}^{{commit}}", check=False) or None
        assert await repository.resolve(name) == expected, name


async def test_the_base_follows_each_checkout_without_a_git_process(repo, tmp_path):
    git, linked = Git(), Repo(tmp_path / "linked")
    repo.git("worktree", "add", "-q", "-b", "side", linked)
    for each in (repo, linked):
        await Repository.discover(git, each.path)
    repo.git("pack-refs", "--all")
    started, heads = git.started, {"main": repo.commit({"a": "x"}), "side": linked.commit({"b": "x"})}

    for each, name in ((repo, "main"), (linked, "side")):
        assert await (await Repository.discover(git, each.path)).base(None) == Base(name, heads[name])
    assert git.started == started
    repo.git("switch", "-q", "--detach")
    assert await (await Repository.discover(git, repo.path)).base(None) == Base(heads["main"], heads["main"])


async def test_a_repository_that_has_moved_or_gained_an_inner_one_is_found_anew(repo):
    git, inner = Git(), repo.path / "inner"
    inner.mkdir()
    assert (await Repository.discover(git, inner)).root == repo.path
    Repo(inner).git("init", "-q")
    assert (await Repository.discover(git, inner)).root == inner
    repo.path.rename(repo.path.with_name("moved"))
    with pytest.raises(Invalid):
        await Repository.discover(git, inner)


@pytest.mark.parametrize("place", ["own", "global", "included", "included twice", "for a branch"])
async def test_a_hook_that_is_added_to_any_config_file_is_off_for_the_next_write(
    repo, tmp_path, monkeypatch, place
):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "global"))
    repo.git("config", "include.path", os.path.relpath(tmp_path / "included", repo.path / ".git"))
    repo.git("config", "includeIf.onbranch:side.path", tmp_path / "for a branch")
    (tmp_path / "included").write_text('[include]\npath = "included twice"\n')
    repository = await Repository.discover(git := Git(), repo.path)
    assert "hook.late.enabled" not in await repository.write_config()
    started = git.started
    await repository.write_config()
    assert git.started == started

    with (repo.path / ".git/config" if place == "own" else tmp_path / place).open("a") as file:
        file.write('[hook "late"]\ncommand = false\n')
    if place == "for a branch":
        assert "hook.late.enabled" not in await repository.write_config()
        repo.git("switch", "-qc", "side")
    assert (await repository.write_config())["hook.late.enabled"] == "false"
