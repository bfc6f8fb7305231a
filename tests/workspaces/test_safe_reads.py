"""Reads disturb nobody, and run nothing that a repository names."""

import asyncio
import os
import threading

import pytest

from tests.support.repos import Repo
from tests.workspaces.harness import needs_events, worktree
from tilldawn.git.checkout import stamp


class Canary:
    def __init__(self, folder):
        self.program, self._mark = folder / "canary", folder / "sang"
        self.program.write_text(f"#!/bin/sh\ntouch {self._mark}\nexit 1\n")
        self.program.chmod(0o755)

    def sings_only_for_plain_git(self, repo, *control):
        assert not self._mark.exists()
        repo.git(*control or ("status",), check=False)
        return self._mark.exists()


@pytest.fixture
def canary(tmp_path):
    return Canary(tmp_path)


def touch(path):
    """Git has to read it again, as its size is the same."""
    os.utime(path, (1, 1))


def test_a_tight_commit_loop_never_fails_beside_refreshes(harness, repo):
    key, commits, stop = harness.follow(repo), [], threading.Event()

    def commit():
        while not stop.is_set():
            commits.append(repo.commit({"count": f"{len(commits)}\n"}))

    async def race():
        committing, refreshes = asyncio.create_task(asyncio.to_thread(commit)), 0
        while not committing.done() and min(refreshes, len(commits)) < 40:
            touch(repo.path / "README.md")
            await harness.engine.refresh([key])
            refreshes += 1
        stop.set()
        await committing

    harness.run(race())
    harness.run(harness.engine.refresh([key]))
    assert harness.store.get(key).head == commits[-1]


def test_a_read_leaves_the_index_alone_and_never_waits_for_the_repository_lock(harness, repo):
    repo.commit({"other": "1\n"})
    repo.write({"other": "2\n"})
    touch(repo.path / "README.md")
    before = stamp(repo.path / ".git/index"), stamp(repo.path / ".git")
    harness.run(harness.git.repository_lock(repo.path / ".git").acquire())
    assert harness.read(repo).files == 1
    assert (stamp(repo.path / ".git/index"), stamp(repo.path / ".git")) == before
    repo.git("status")
    assert stamp(repo.path / ".git/index") != before[0]


@pytest.mark.parametrize("key", ["core.fsmonitor", "diff.external", "diff.x.textconv", "diff.x.command"])
def test_no_program_in_the_config_runs(harness, repo, canary, key):
    repo.commit({".gitattributes": "* diff=x\n"})
    repo.write({"README.md": "other\n"})
    repo.git("config", key, canary.program)
    shown = harness.read(repo)
    assert (shown.files, shown.unknown) == (1, [])
    assert canary.sings_only_for_plain_git(repo, "diff")


@pytest.mark.parametrize("kind", ["clean", "process"])
@pytest.mark.parametrize("place", ["config", "include", "worktree"])
def test_what_needs_a_repositorys_own_filter_is_unknown(harness, repo, canary, tmp_path, kind, place):
    repo.commit({".gitattributes": "secret filter=a=b.c\n", "secret": "1\n"})
    repo.git("config", "include.path", tmp_path / "included")
    repo.git("config", "extensions.worktreeConfig", "true")
    key = harness.follow(repo)
    assert harness.shown(key).unknown == []
    file = {"config": ("--local",), "include": ("-f", tmp_path / "included"), "worktree": ("--worktree",)}
    repo.git("config", *file[place], f"filter.a=b.c.{kind}", canary.program)
    touch(repo.path / "secret")
    harness.run(harness.engine.refresh([key]))
    shown = harness.shown(key)
    assert (shown.branch, shown.unknown) == ("main", ["dirty", "files", "additions", "deletions"])
    assert "filter" in shown.error
    assert canary.sings_only_for_plain_git(repo)


def test_a_filter_that_no_changed_file_needs_costs_nothing(harness, repo, canary):
    repo.write({".gitattributes": "secret filter=x\n", "secret": "1\n"})
    touch(repo.path / "secret")
    repo.commit({"README.md": "1\n"})
    repo.git("config", "filter.x.clean", canary.program)
    repo.write({"README.md": "1\n2\n"})
    assert (harness.read(repo).additions, harness.store.get(1).unknown) == (1, [])


def test_the_users_own_filters_are_used(harness, repo, tmp_path):
    repo.commit({".gitattributes": "shout filter=quiet\n", "shout": "hello\n"})
    repo.write({"shout": "HELLO\n"})
    for file in (tmp_path / "gitconfig", ".git/config"):
        repo.git("config", "-f", file, "filter.quiet.clean", "tr A-Z a-z")
    assert harness.read(repo).dirty is False


@pytest.mark.parametrize("base", [None, "main"], ids=["registered", "of a card"])
def test_no_program_in_a_nested_repositorys_config_runs(harness, repo, canary, base):
    nested = Repo.create(repo.path / "lib", {".gitattributes": "* filter=x\n", "file": "1\n"})
    repo.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n'})
    for key in ("filter.x.clean", "core.fsmonitor"):
        nested.git("config", key, canary.program)
    touch(nested.path / "file")
    assert harness.read(repo, base).dirty is (False if base else None)
    assert canary.sings_only_for_plain_git(repo)


def test_a_partial_clone_fetches_nothing_for_a_read(harness, repo, canary, tmp_path):
    repo.commit({"README.md": "second\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", f"file://{repo}", tmp_path / "copy")
    copy = Repo(tmp_path / "copy")
    copy.git("config", "remote.origin.uploadpack", canary.program)
    copy.git("update-ref", "refs/remotes/origin/main", "HEAD~")
    shown = harness.read(copy)
    assert (shown.ahead, shown.unknown) == (1, ["files", "additions", "deletions"])
    assert canary.sings_only_for_plain_git(copy, "diff", "HEAD~")


@needs_events
def test_a_worktrees_own_git_file_is_ignored(harness, repo, tmp_path):
    tree = worktree(repo, "card")
    key = harness.follow(tree, base="main")
    harness.settle()
    tree.write({".git": f"gitdir: {Repo.create(tmp_path / 'other')}/.git\n", "new": "1\n"})
    assert (harness.shown(key).branch, harness.shown(key).files) == ("card", 1)
