"""Git processes, watches and notices, counted."""

import asyncio
import os
import shutil

import pytest

from tests.support.repos import Repo
from tests.workspaces.harness import clone, needs_events, worktree
from tilldawn.git.state import inotify
from tilldawn.workspaces import pace
from tilldawn.workspaces.engine import SWEEP_AGE, SWEEP_GAP
from tilldawn.workspaces.pace import MAX_WAIT, QUIET, VIEW_LASTS

pytestmark = needs_events


def commands(calls):
    return [call[1] for call in calls]


@pytest.fixture
def busy(repo):
    """The worst case: a repository of its own, ahead, behind, with a merge, edited and with a new file."""
    copy = clone(repo, "busy")
    copy.commit({"src/mine": "1\n"})
    for name in ("first", "second"):
        copy.git("merge", "--no-edit", "origin/main")
        repo.commit({name: "1\n"})
        copy.git("fetch")
    copy.write({"src/mine": "2\n", "new": "1\n"})
    return copy


def test_four_processes_from_cold_two_for_an_edit_and_none_for_a_repeated_read(harness, busy):
    key = harness.follow(busy)
    assert commands(harness.settle()) == ["config", "status", "rev-list", "diff-index"]
    busy.write({"src/mine": "2\n3\n"})
    diff, status = harness.settle()
    assert (status[-2:], diff[-2:]) == (("--", "src/mine"), ("--", "src/mine"))
    busy.write({"new": "1\n2\n"})
    assert commands(harness.settle()) == ["status"]
    harness.engine.view([key])
    assert harness.settle(after=60) == []
    assert (harness.store.get(key).additions, harness.git.started) == (4, 7)


def test_editing_a_changed_file_again_takes_one_process_and_taking_it_back_two(harness, repo):
    repo.write({"README.md": "one\n"})
    key = harness.follow(repo)
    harness.settle()
    repo.write({"README.md": "one\ntwo\n"})
    assert (commands(harness.settle()), harness.store.get(key).additions) == (["diff-index"], 2)
    repo.write({"README.md": "hello\n"})
    assert (commands(harness.settle()), harness.store.get(key).dirty) == (["diff-index", "status"], False)


def test_worktrees_share_what_is_known_of_their_repository(harness, repo):
    trees = [worktree(repo, f"tree{number}") for number in range(4)]
    for tree in trees:
        harness.follow(tree)
    assert sorted(commands(harness.settle())) == ["config", *["status"] * 4]


def test_a_change_starts_git_only_where_it_matters(harness, repo, tmp_path):
    one, two, far = worktree(repo, "one"), worktree(repo, "two"), Repo.create(tmp_path / "far")
    keys = [harness.follow(each) for each in (one, two, far)]
    harness.settle()
    one.write({"README.md": "edited\n"})
    assert {call[0] for call in harness.settle()} == {one.path}
    one.commit({})
    assert {call[0] for call in harness.settle()} == {one.path}
    repo.commit({"more": "1\n"})
    assert {call[0] for call in harness.settle()} == {one.path, two.path}
    assert [harness.store.get(key).behind for key in keys] == [1, 1, 0]


def test_never_more_than_eight_processes_at_once(new_harness, repo, tmp_path, monkeypatch):
    trees, log = [worktree(repo, f"tree{number}") for number in range(12)], tmp_path / "log"
    shim = Repo(tmp_path / "bin")
    shim.write(
        {"git": f'#!/bin/sh\necho 1 >>{log}\n{shutil.which("git")} "$@"; s=$?\necho -1 >>{log}\nexit $s\n'}
    )
    (shim.path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim}:{os.environ['PATH']}")
    harness = new_harness()
    keys = [harness.follow(tree) for tree in trees]

    async def crowd():
        others = [harness.git.run(repo.path, "-c", "alias.rest=!sleep 0.1", "rest") for _ in range(24)]
        await asyncio.gather(harness.engine.refresh(keys), *others)

    harness.run(crowd())
    steps = [int(word) for word in log.read_text().split()]
    assert 1 < max(sum(steps[:end]) for end in range(len(steps))) <= 8


def test_many_who_wait_share_one_reading_and_one_successor(harness, repo):
    key = harness.follow(repo)

    async def ask():
        first = asyncio.create_task(harness.engine.refresh([key]))
        while not harness.git.calls:
            await asyncio.sleep(0)
        await asyncio.gather(first, *(harness.engine.refresh([key]) for _ in range(20)))

    harness.run(ask())
    assert commands(harness.git.calls) == ["config", "status", "status"]


def test_only_a_difference_is_pushed(harness, repo):
    key = harness.follow(repo)
    first = harness.shown(key)
    os.utime(repo.path / "README.md")
    assert harness.shown(key).at > first.at
    assert len(harness.notices) == 1
    repo.write({"new": "1\n"})
    harness.settle()
    assert len(harness.notices) == 2


def test_writing_that_never_pauses_is_still_shown(harness, repo):
    key = harness.follow(repo)
    harness.settle()
    writes = 0
    while not harness.store.get(key).dirty:
        assert writes * QUIET / 2 < MAX_WAIT + QUIET
        repo.write({"log": "line\n" * (writes := writes + 1)})
        harness.run(harness.drain_events())
        harness.clock.advance(QUIET / 2)
        harness.run(harness.work())
    assert harness.store.get(key).additions == writes > 10


def test_ignored_folders_get_no_watch_and_ignored_files_start_no_git(harness, repo):
    repo.commit({".gitignore": "node_modules\n*.log\n"})
    repo.write({"build.log": ""})
    harness.read(repo)
    watches = harness.engine.stats().inotify_watches
    repo.write({f"node_modules/{number}/index.js": "" for number in range(20)})
    harness.settle()
    assert harness.engine.stats().inotify_watches == watches
    repo.write({"node_modules/1/index.js": "1\n", "build.log": "1\n"})
    assert harness.settle() == []


def test_past_the_budget_a_workspace_is_polled_ever_less_often(new_harness, repo):
    repo.commit({f"folder{number}/file": "" for number in range(30)})
    harness = new_harness(inotify_budget=20, fetch=False)
    key = harness.follow(repo)
    harness.settle()
    assert (harness.engine.stats().polled, harness.engine.stats().inotify_watches < 10) == (1, True)
    polls = [second for second in range(120) if harness.settle(after=1 - QUIET)]
    assert len(polls) <= 8
    repo.write({"folder7/file": "1\n"})
    harness.settle(after=30)
    assert harness.store.get(key).additions == 1
    repo.write({"folder7/file": "1\n2\n"})
    harness.settle(after=1)
    assert harness.store.get(key).additions == 2


@needs_events
def test_idle_workspaces_share_a_rate_of_polls_that_leaves_out_running_ones(new_harness, repo, monkeypatch):
    monkeypatch.setattr(pace, "MAX_IDLE_POLL_RATE", 0.02)
    harness = new_harness(inotify_budget=0, fetch=False)
    other = clone(repo, "other")
    idle, running = harness.follow(repo), harness.follow(other)
    harness.engine.set_running({running})
    harness.settle()
    harness.settle(after=SWEEP_GAP)
    for each in (repo, other):
        each.write({"new": "1\n"})

    harness.settle(after=pace.MAX_POLL)
    assert [harness.store.get(key).additions for key in (idle, running)] == [0, 1]
    harness.settle(after=2 / 0.02)
    assert harness.store.get(idle).additions == 1


def test_a_poll_counts_again_only_if_a_listed_file_has_changed(new_harness, repo):
    def poll():
        commands = [call[1] for call in harness.settle(after=30)]
        shown = harness.store.get(key)
        return commands, shown.files, shown.additions

    repo.commit({f"folder{number}/file": "" for number in range(30)})
    repo.write({"folder7/file": "1\n", "folder8/file": "1\n", "new": "1\n"})
    harness = new_harness(inotify_budget=20, fetch=False)
    key = harness.follow(repo)
    harness.settle()
    poll()
    assert poll() == (["status"], 3, 3)
    repo.write({"folder7/file": "\n\n", "new": "\n\n"})  # of the same sizes
    assert poll() == (["status", "diff-index"], 3, 5)
    repo.write({"folder8/file": ""})
    assert poll()[1:] == (2, 4)
    repo.write({".gitattributes": "file binary\n"})
    assert poll()[1:] == (3, 3)


def test_the_last_of_the_budget_goes_to_a_tree_that_changes(new_harness, repo):
    repo.commit({f"folder{number}/file": "" for number in range(75)})
    harness = new_harness(inotify_budget=100, fetch=False)
    harness.read(repo)
    assert harness.engine.stats().polled == 1
    repo.write({"folder7/file": "1\n"})
    harness.settle(after=30)
    assert harness.engine.stats().polled == 0


def test_most_of_the_users_inotify_limit_is_left_to_others(new_harness):
    assert new_harness(inotify_budget=10**9).engine.stats().inotify_budget == inotify.user_limit() // 4


def test_a_tree_is_watched_only_while_in_use_and_swept_otherwise(harness, repo):
    repo.commit({f"folder{number}/file": "" for number in range(5)})
    key = harness.follow(repo)
    harness.settle()
    viewed = harness.engine.stats().inotify_watches
    harness.settle(after=VIEW_LASTS + SWEEP_GAP)
    assert harness.engine.stats().inotify_watches == viewed - 6
    repo.write({"new": "1\n"})
    assert harness.settle() == []
    harness.settle(after=SWEEP_AGE)
    assert harness.store.get(key).additions == 1
    repo.write({"new": "1\n2\n"})
    harness.engine.set_running({key})
    assert (harness.shown(key).additions, harness.engine.stats().inotify_watches) == (2, viewed)
    harness.engine.forget(key)
    assert harness.engine.stats().inotify_watches == 0


def test_events_that_the_kernel_dropped_are_made_up_for(harness, repo):
    key = harness.follow(repo)
    repo.commit({"a": "", "b": ""})
    harness.settle()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(int(limit.read()) + 1):
            os.utime(repo.path / "ab"[number % 2])
    repo.write({"new": "1\n"})
    assert harness.shown(key).additions == 1
