"""What snapshots say in the corners of git."""

import os
import shutil

import pytest

from tests.support.repos import Repo
from tests.workspaces.harness import clone, needs_events, worktree
from tilldawn.workspaces.snapshot import FACTS, Upstream

COUNTS = ["files", "additions", "deletions"]


def counts(snapshot):
    return snapshot.files, snapshot.additions, snapshot.deletions


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_a_repository_without_commits_is_unborn_and_counts_from_nothing(harness, tmp_path, hash_name):
    repo = Repo(tmp_path / "new")
    repo.write({"staged": "1\n2\n", "loose": "no newline"})
    repo.git("init", "-b", "trunk", f"--object-format={hash_name}")
    repo.git("add", "staged")
    shown = harness.read(repo)
    assert (shown.unborn, shown.head, shown.branch, shown.base) == (True, None, "trunk", "trunk")
    assert (counts(shown), shown.remote, shown.unknown) == ((2, 3, 0), None, [])


def test_a_worktree_in_mid_rebase_is_shown_with_its_operation(harness, repo):
    tree = worktree(repo, "topic")
    tree.commit({"README.md": "theirs\n"})
    repo.commit({"README.md": "ours\n"})
    tree.git("rebase", "main", check=False)
    shown = harness.read(tree)
    assert (shown.operation, shown.detached, shown.linked, shown.dirty) == ("rebase", True, True, True)
    assert (shown.files, shown.unknown) == (1, [])


def test_a_branch_with_the_name_that_git_has_for_none_is_a_branch(harness, repo):
    named, loose = worktree(repo, "named"), worktree(repo, "loose")
    named.git("switch", "-c", "(detached)")
    loose.git("switch", "--detach")
    shown = [harness.read(named), harness.read(loose)]
    assert [(each.branch, each.detached) for each in shown] == [("(detached)", False), (None, True)]


def test_a_deleted_upstream_is_gone_and_its_distance_is_not_zero(harness, repo):
    repo.git("branch", "topic")
    copy = clone(repo, "copy")
    copy.git("switch", "topic")
    repo.git("branch", "-D", "topic")
    copy.git("fetch", "--prune")
    assert harness.read(copy).upstream == Upstream(ref="origin/topic", ahead=None, behind=None, gone=True)


@needs_events
def test_names_that_are_not_utf8_count_like_any_other(harness, repo):
    odd = os.fsdecode(b"caf\xe9")
    repo.git("switch", "-c", odd)
    key = harness.follow(repo)
    repo.commit({odd: "1\n"})
    harness.settle()
    repo.write({odd: "1\n2\n", f"{odd}s/{odd}\n": "3\n"})
    assert counts(harness.shown(key)) == (2, 3, 0)
    assert "caf\ufffd" in harness.notices[-1].json


def test_binary_files_add_no_lines_and_nothing_is_followed_or_waited_for(harness, repo, tmp_path):
    (tmp_path / "outside").write_text("line\n" * 50)
    (repo.path / "link").symlink_to(tmp_path / "outside")
    (repo.path / "image").write_bytes(b"\0\n\n\n")
    os.mkfifo(repo.path / "pipe")
    assert counts(harness.read(repo)) == (2, 1, 0)


def test_a_binary_file_that_was_only_touched_is_no_change(harness, repo):
    repo.commit({"same": "\0a", "other": "\0b"})
    repo.git("switch", "-c", "topic")
    repo.commit({"README.md": "more\n"})
    repo.write({"other": "\0c"})
    os.utime(repo.path / "same", (1, 1))
    assert counts(harness.read(repo)) == (2, 1, 1)


@needs_events
def test_a_rename_stays_one_file_when_only_one_end_is_edited(harness, repo):
    lines = "".join(f"line {number}\n" for number in range(100))
    repo.commit({"old": lines})
    tree = worktree(repo, "topic")
    tree.git("mv", "old", "new")
    tree.commit({})
    key = harness.follow(tree)
    assert counts(harness.shown(key)) == (1, 0, 0)
    tree.write({"new": lines + "more\n"})
    assert counts(harness.shown(key)) == (1, 1, 0)


def test_counts_run_from_the_newest_merge_base(harness, repo):
    tree = worktree(repo, "topic")
    tree.commit({"mine": "1\n"})
    repo.commit({"theirs": "1\n"})
    tree.git("merge", "main", "--no-edit")
    repo.git("switch", "-c", "side", "main~1")
    repo.commit({"side": "1\n"})
    repo.git("switch", "main")
    repo.git("merge", "side", "--no-edit")
    shown = harness.read(tree)
    assert (shown.ahead, shown.behind, counts(shown)) == (2, 2, (1, 1, 0))


@pytest.mark.parametrize(
    ("branches", "base"), [(("main", "master"), "main"), (("master",), "master"), ((), "work")]
)
def test_the_default_branch(harness, repo, branches, base):
    repo.git("branch", "-m", "work")
    for branch in branches:
        repo.git("branch", branch)
    assert harness.read(repo).base == base
    assert harness.read(clone(repo, "copy")).base == "origin/work"


def test_what_cannot_be_worked_out_is_unknown_and_says_why(harness, repo):
    shown = harness.read(worktree(repo, "card"), base="deleted")
    assert (shown.unknown, shown.files, shown.dirty) == (["ahead", "behind", *COUNTS], None, False)
    assert "the base deleted is gone" in shown.error
    repo.git("switch", "--orphan", "pages")
    repo.commit({"index.html": "hi\n"})
    shown = harness.read(repo)
    assert (shown.ahead, shown.behind, shown.unknown) == (1, 1, COUNTS)
    assert "shares no history" in shown.error


@needs_events
def test_a_deleted_folder_is_unknown_until_it_is_back(harness, repo, tmp_path):
    key = harness.follow(repo)
    harness.settle()
    repo.path.rename(tmp_path / "away")
    assert (harness.shown(key).unknown, harness.shown(key).error) == (FACTS, f"The folder {repo} is gone.")
    shutil.copytree(tmp_path / "away", repo.path)
    harness.settle(after=30)
    repo.write({"new": "1\n"})
    assert counts(harness.shown(key)) == (1, 1, 0)
