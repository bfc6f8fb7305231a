"""What a card costs in git processes and in waiting, and that the savings hide no work."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from tests.support.shell import until_exists
from tilldawn.git.process import Git
from tilldawn.git.repository import Repository
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.messages import Ack
from tilldawn.runner.steps.agent import RunAgent
from tilldawn.runner.steps.check import Check
from tilldawn.runner.steps.commit import Baseline, Commit, CommitResult
from tilldawn.runner.steps.examine import Examine

pytestmark = pytest.mark.anyio


def card(command):
    work = RunAgent(prompt="x", command=command)
    return Baseline(), work, Commit(title="Work"), Check(command=None), Examine(command=None)


async def test_a_card_that_commits_a_file_starts_eight_git_processes(harness, repo):
    await harness.run(*card("touch first"), folder="first")
    git = harness.runner.machine.git
    started = git.started
    await harness.run(*card("touch new"))

    assert repo.files("tilldawn/card") == ["README.md", "new"]
    assert git.started - started <= 8


@pytest.mark.parametrize("others", [0, 300])
async def test_an_edit_of_the_same_size_in_the_second_of_the_checkout_is_committed(harness, repo, others):
    repo.commit({"name": "old", **{f"file{number}": "x" for number in range(others)}})
    for folder in ("first", "second"):
        await harness.run(*card("printf new > name"), folder=folder)
        assert repo.show(f"tilldawn/{folder}", "name") == "new"


async def test_no_file_of_a_large_checkout_is_as_young_as_its_index(repo, tmp_path):
    head = repo.commit({f"file{number}": "x" for number in range(300)})
    worktree = await Worktree.create(
        await Repository.discover(Git(), repo.path), tmp_path / "new", "new", head
    )

    newest = max(file.stat().st_mtime_ns for file in worktree.path.glob("file*"))
    assert newest // 10**9 < (worktree.git_dir / "index").stat().st_mtime_ns // 10**9
    assert (await worktree.run("diff-files")).text == ""


async def test_line_endings_that_a_checkout_changes_are_never_the_agents_work(harness, repo):
    repo.commit({"notes.txt": "one\r\ntwo\r\n"})
    repo.write({".gitattributes": "*.txt text\n"})
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "Declare line endings")

    for folder in ("first", "second"):
        ended = await harness.run(*card("true"), folder=folder)
        assert not ended.last(CommitResult).has_work


async def test_a_private_file_over_a_committed_one_is_never_the_agents_work(harness, repo):
    repo.commit({".env": "A=committed\n"})
    repo.git("switch", "-qc", "later")
    repo.git("rm", "-q", "--cached", ".env")
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n", ".env": "A=private\n"})

    assert not (await harness.run(*card("grep -x A=private .env"))).last(CommitResult).has_work


async def test_a_slow_commit_holds_up_no_other_card(harness, repo, tmp_path):
    begun, gate = tmp_path / "begun", tmp_path / "gate"
    repo.commit({".gitattributes": "slow filter=slow\n"})
    repo.git("config", "filter.slow.clean", f"touch {begun}; {until_exists(gate)}; cat")
    slow = harness.send(harness.job(*card("echo x > slow"), folder="slow"))
    await harness.until(begun.exists)

    assert (await harness.run(*card("touch new"))).last(CommitResult).has_work
    gate.touch()
    assert (await harness.ended(slow)).last(CommitResult).has_work


async def test_a_temporary_folder_is_deleted_off_the_event_loop(harness, monkeypatch):
    ended = await harness.run(RunAgent(prompt="x", command="true", attachments={"notes": "x"}))
    temp, threads, rmtree = (
        Path(harness.runner.held[ended.run].executor.context.temp).parent,
        {},
        shutil.rmtree,
    )
    (temp / "tmp").chmod(0o500)

    def recording(path, **options):
        threads[os.fspath(path)] = threading.current_thread()
        rmtree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", recording)
    harness.send(Ack(run=ended.run))
    await harness.until(lambda: not temp.exists())
    assert threads[str(temp)] is not threading.current_thread()
