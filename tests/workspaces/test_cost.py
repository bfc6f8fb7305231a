"""Git processes, watches and notices, counted."""

import asyncio
import os
import shutil

import pytest

from tests.support.repos import Repo
from tests.workspaces.bay import clone, needs_events, worktree
from tilldawn.git.state import inotify
from tilldawn.workspaces.engine import SWEEP_AGE, SWEEP_GAP
from tilldawn.workspaces.pace import MAX_WAIT, QUIET, VIEW_LASTS

pytestmark = needs_events


def commands(calls):
    return [call[1] for call in calls]


@pytest.fixture
def busy(repo):
    """The dearest case: a repository of its own, ahead, behind, with a merge, edited and with a new file."""
    copy = clone(repo, "busy")
    copy.commit({"src/mine": "1\n"})
    for name in ("first", "second"):
        copy.git("merge", "--no-edit", "origin/main")
        repo.commit({name: "1\n"})
        copy.git("fetch")
    copy.write({"src/mine": "2\n", "new": "1\n"})
    return copy


def test_four_processes_from_cold_two_for_an_edit_and_none_for_a_repeated_read(bay, busy):
    key = bay.follow(busy)
    assert commands(bay.settle()) == ["config", "status", "rev-list", "diff-index"]
    busy.write({"src/mine": "2\n3\n"})
    diff, status = bay.settle()
    assert (status[-2:], diff[-2:]) == (("--", "src/mine"), ("--", "src/mine"))
    busy.write({"new": "1\n2\n"})
    assert commands(bay.settle()) == ["status"]
    bay.engine.view([key])
    assert bay.settle(after=60) == []
    assert (bay.store.get(key).additions, bay.git.started) == (4, 7)


def test_editing_a_changed_file_again_takes_one_process_and_taking_it_back_two(bay, repo):
    repo.write({"README.md": "one\n"})
    key = bay.follow(repo)
    bay.settle()
    repo.write({"README.md": "one\ntwo\n"})
    assert (commands(bay.settle()), bay.store.get(key).additions) == (["diff-index"], 2)
    repo.write({"README.md": "hello\n"})
    assert (commands(bay.settle()), bay.store.get(key).dirty) == (["diff-index", "status"], False)


def test_worktrees_share_what_is_known_of_their_repository(bay, repo):
    trees = [worktree(repo, f"tree{number}") for number in range(4)]
    for tree in trees:
        bay.follow(tree)
    assert sorted(commands(bay.settle())) == ["config", *["status"] * 4]


def test_a_change_starts_git_only_where_it_matters(bay, repo, tmp_path):
    one, two, far = worktree(repo, "one"), worktree(repo, "two"), Repo.create(tmp_path / "far")
    keys = [bay.follow(each) for each in (one, two, far)]
    bay.settle()
    one.write({"README.md": "edited\n"})
    assert {call[0] for call in bay.settle()} == {one.path}
    one.commit({})
    assert {call[0] for call in bay.settle()} == {one.path}
    repo.commit({"more": "1\n"})
    assert {call[0] for call in bay.settle()} == {one.path, two.path}
    assert [bay.store.get(key).behind for key in keys] == [1, 1, 0]


def test_never_more_than_eight_processes_at_once(open_bay, repo, tmp_path, monkeypatch):
    trees, log = [worktree(repo, f"tree{number}") for number in range(12)], tmp_path / "log"
    shim = Repo(tmp_path / "bin")
    shim.write(
        {"git": f'#!/bin/sh\necho 1 >>{log}\n{shutil.which("git")} "$@"; s=$?\necho -1 >>{log}\nexit $s\n'}
    )
    (shim.path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim}:{os.environ['PATH']}")
    bay = open_bay()
    keys = [bay.follow(tree) for tree in trees]

    async def crowd():
        others = [bay.git.run(repo.path, "-c", "alias.rest=!sleep 0.1", "rest") for _ in range(24)]
        await asyncio.gather(bay.engine.refresh(keys), *others)

    bay.run(crowd())
    steps = [int(word) for word in log.read_text().split()]
    assert 1 < max(sum(steps[:end]) for end in range(len(steps))) <= 8


def test_many_who_wait_share_one_reading_and_one_successor(bay, repo):
    key = bay.follow(repo)

    async def ask():
        first = asyncio.create_task(bay.engine.refresh([key]))
        while not bay.git.calls:
            await asyncio.sleep(0)
        await asyncio.gather(first, *(bay.engine.refresh([key]) for _ in range(20)))

    bay.run(ask())
    assert commands(bay.git.calls) == ["config", "status", "status"]


def test_only_a_difference_is_pushed(bay, repo):
    key = bay.follow(repo)
    first = bay.shown(key)
    os.utime(repo.path / "README.md")
    assert bay.shown(key).at > first.at
    assert len(bay.notices) == 1
    repo.write({"new": "1\n"})
    bay.settle()
    assert len(bay.notices) == 2


def test_writing_that_never_pauses_is_still_shown(bay, repo):
    key = bay.follow(repo)
    bay.settle()
    writes = 0
    while not bay.store.get(key).dirty:
        assert writes * QUIET / 2 < MAX_WAIT + QUIET
        repo.write({"log": "line\n" * (writes := writes + 1)})
        bay.run(bay.hear())
        bay.clock.advance(QUIET / 2)
        bay.run(bay.work())
    assert bay.store.get(key).additions == writes > 10


def test_ignored_folders_get_no_watch_and_ignored_files_start_no_git(bay, repo):
    repo.commit({".gitignore": "node_modules\n*.log\n"})
    repo.write({"build.log": ""})
    bay.read(repo)
    watches = bay.engine.effort().inotify_watches
    repo.write({f"node_modules/{number}/index.js": "" for number in range(20)})
    bay.settle()
    assert bay.engine.effort().inotify_watches == watches
    repo.write({"node_modules/1/index.js": "1\n", "build.log": "1\n"})
    assert bay.settle() == []


def test_past_the_budget_a_workspace_is_polled_ever_less_often(open_bay, repo):
    repo.commit({f"folder{number}/file": "" for number in range(30)})
    bay = open_bay(inotify_budget=20, fetch=False)
    key = bay.follow(repo)
    bay.settle()
    assert (bay.engine.effort().polled, bay.engine.effort().inotify_watches < 10) == (1, True)
    polls = [second for second in range(120) if bay.settle(after=1 - QUIET)]
    assert len(polls) <= 8
    repo.write({"folder7/file": "1\n"})
    bay.settle(after=30)
    assert bay.store.get(key).additions == 1
    repo.write({"folder7/file": "1\n2\n"})
    bay.settle(after=1)
    assert bay.store.get(key).additions == 2


def test_the_last_of_the_budget_goes_to_a_tree_that_changes(open_bay, repo):
    repo.commit({f"folder{number}/file": "" for number in range(75)})
    bay = open_bay(inotify_budget=100, fetch=False)
    bay.read(repo)
    assert bay.engine.effort().polled == 1
    repo.write({"folder7/file": "1\n"})
    bay.settle(after=30)
    assert bay.engine.effort().polled == 0


def test_most_of_the_users_inotify_limit_is_left_to_others(open_bay):
    assert open_bay(inotify_budget=10**9).engine.effort().inotify_budget == inotify.user_limit() // 4


def test_a_tree_is_watched_only_while_in_use_and_swept_otherwise(bay, repo):
    repo.commit({f"folder{number}/file": "" for number in range(5)})
    key = bay.follow(repo)
    bay.settle()
    viewed = bay.engine.effort().inotify_watches
    bay.settle(after=VIEW_LASTS + SWEEP_GAP)
    assert bay.engine.effort().inotify_watches == viewed - 6
    repo.write({"new": "1\n"})
    assert bay.settle() == []
    bay.settle(after=SWEEP_AGE)
    assert bay.store.get(key).additions == 1
    repo.write({"new": "1\n2\n"})
    bay.engine.set_running({key})
    assert (bay.shown(key).additions, bay.engine.effort().inotify_watches) == (2, viewed)
    bay.engine.forget(key)
    assert bay.engine.effort().inotify_watches == 0


def test_events_that_the_kernel_dropped_are_made_up_for(bay, repo):
    key = bay.follow(repo)
    repo.commit({"a": "", "b": ""})
    bay.settle()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(int(limit.read()) + 1):
            os.utime(repo.path / "ab"[number % 2])
    repo.write({"new": "1\n"})
    assert bay.shown(key).additions == 1
