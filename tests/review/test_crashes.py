"""A crash before each step of making and of removing a worktree, and of landing a merge."""

import itertools
import os
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from tests.review.queue import run_for
from tests.support import eventually
from tests.support.repos import Repo
from tests.support.shell import until_exists
from tilldawn.background.claims import CLAIM_LASTS
from tilldawn.board.cards import commands
from tilldawn.board.records import Card
from tilldawn.board.review import batches, merges
from tilldawn.core.clock import DAY
from tilldawn.core.principal import OWNER
from tilldawn.git.process import Git
from tilldawn.journal import Journal
from tilldawn.options.models import RunOptions
from tilldawn.protocol.jobs import Job, SandboxSpec, Source, WorkspaceSpec
from tilldawn.review.cleanup import Cleaner
from tilldawn.runner.workspace.choice import folder_for

STEPS = [(Git, "run"), (Journal, "write"), *((os, name) for name in ("rename", "replace", "unlink", "rmdir"))]


class Crash(BaseException):
    """Passes every `except` in the code under test."""


@contextmanager
def crashing(at):
    """From its step number `at` on, the process can do nothing more."""
    steps = itertools.count()

    def guarded(real):
        def step(*args, **options):
            if next(steps) >= at:
                raise Crash
            return real(*args, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, guarded(getattr(owner, name)))
        yield


def crashes(night, at, work):
    async def attempt():
        try:
            with crashing(at):
                await work
        except Crash:
            return True
        return False

    return night.do(attempt())


@pytest.fixture
def quiet_night(begin_night):
    return begin_night(slots=0)


def new_folder(night, card):
    source = Source(repo=card.repo, base_commit=card.base_commit, branch=card.branch)
    job = Job(
        run=1,
        card=card.id,
        project="shop",
        log="run.log",
        workspace=WorkspaceSpec(folder=card.folder, source=source),
        sandbox=SandboxSpec(is_wanted=False),
        options=RunOptions(),
        steps=[],
    )
    return folder_for(night.home, job, night.server.git)


def new_card(night, repo):
    card_id = night.add(repo=str(repo), draft=True)
    return night.read(lambda db: Card.get(db, card_id))


def finished_card(night, repo):
    """Returns its id and its worktree, which holds an unsaved edit."""
    card = new_card(night, repo)
    night.do((folder := new_folder(night, card)).open())
    (folder.path / "README.md").write_text("unsaved\n")
    card.runner, card.worktree, card.git_dir = (
        night.server.runner_name,
        str(folder.path),
        folder.state.git_dir,
    )
    night.write(lambda tx: (card.save(tx.db), commands.done(tx, card.id)))
    return card.id, folder.path


@pytest.mark.slow
def test_a_removal_is_finished_or_undone_at_the_next_start(quiet_night, repo):
    night, endings = quiet_night, set()
    for at in itertools.count():
        card, path = finished_card(night, repo)
        cleaner = Cleaner(
            night.journal,
            night.server.runner.machine,
            night.server.runner_name,
            remote_remover=None,
            beat=lambda: None,
        )
        if not crashes(night, at, cleaner.clean(OWNER, [card], "keep")):
            break
        night.make_a_pass("clean_up")
        endings.add(is_undone := night.card(card)["worktree"] is not None)
        if is_undone:
            assert Repo(path).git("status", "--porcelain") == "M README.md"
            night.post("/api/clean")

        assert repo.show(f"refs/tilldawn/saved/{path.name}", "README.md") == "unsaved"
        assert [*night.home.work.iterdir(), *night.home.state.glob("folders/*")] == []
        assert list(repo.path.glob(".git/worktrees/*")) == []
    assert endings == {True, False}
    assert len(night.events("card.cleaned")) == at + 1


def test_an_edit_between_a_crash_and_the_next_start_is_saved_too(quiet_night, repo, monkeypatch):
    def crash(*_):
        raise Crash

    night = quiet_night
    card, path = finished_card(night, repo)
    cleaner = Cleaner(
        night.journal,
        night.server.runner.machine,
        night.server.runner_name,
        remote_remover=None,
        beat=lambda: None,
    )
    with monkeypatch.context() as patch:
        patch.setattr(type(path), "rename", crash)
        assert crashes(night, 1000, cleaner.clean(OWNER, [card], "keep"))
    (path / "README.md").write_text("later\n")
    night.restart()

    assert not path.exists()
    assert repo.show(f"refs/tilldawn/saved/{path.name}", "README.md") == "later"


@pytest.mark.contract
def test_a_worktree_is_kept_for_three_days_and_a_kept_one_is_looked_at_daily(night, repo):
    repo.commit({".gitignore": "*.db\n"})
    (_, plain), (_, precious) = finished_card(night, repo), finished_card(night, repo)
    (precious / "results.db").touch()

    def after(days):
        night.clock.advance(days * DAY)
        night.make_a_pass("clean_up")
        return plain.exists(), precious.exists()

    assert [after(2.9), after(0.2), after(1)] == [(True, True), (False, True), (False, True)]
    (precious / "results.db").unlink()
    assert after(1) == (False, False)
    assert len(night.events("card.kept")) == 1


def test_a_folder_is_not_removed_until_its_run_has_ended(begin_night):
    night = begin_night()
    card = night.read(partial(Card.find, principal=OWNER, card_id=night.add()))
    (path := night.home.work / card.folder).mkdir()
    card.runner, card.worktree = night.server.runner_name, str(path)
    night.frozen.add("dispatch")  # so the stop does not reach the run
    night.write(lambda tx: (card.save(tx.db), commands.cancel(tx, card.id)))

    assert night.post("/api/clean") == {"items": []}
    assert "live run" in night.request("POST", "/api/clean", {"cards": [card.id], "discard": True}).text
    night.frozen.clear()
    night.pass_time(1)
    assert night.post("/api/clean")["items"][0]["removed"]


def test_a_half_made_worktree_is_made_again(quiet_night, repo):
    night = quiet_night
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": "TOKEN=1\n"})
    for at in itertools.count():
        card = new_card(night, repo)
        if not crashes(night, at, new_folder(night, card).open()):
            break
        night.do((folder := new_folder(night, card)).open())

        assert Repo(folder.path).git("status", "-sb", "--ignored") == f"## {card.branch}\n!! .env"
        assert len(list(repo.path.glob(".git/worktrees/*"))) == at + 1
    assert at > 5


def test_a_power_cut_in_mid_checkout_is_repaired_from_the_stored_job(new_server, repo, tmp_path):
    repo.commit({".gitattributes": "slow filter=slow\n", "slow": "whole\n"})
    repo.git("config", "filter.slow.smudge", f"touch {tmp_path}/reached; sleep 600")
    server = new_server().start()
    card = server.add(run="cp slow copy", repo=repo)
    eventually((tmp_path / "reached").exists)
    server.signal_all(signal.SIGSTOP)
    server.remove()
    repo.git("config", "--unset", "filter.slow.smudge")
    card = server.start().settled(card)

    assert (card["state"], card["totals"]["starts"]) == ("review", 1)
    assert repo.show(card["branch"], "copy") == "whole"
    assert len(repo.git("worktree", "list").splitlines()) == 2


@pytest.mark.parametrize("crashed", ["before the landing", "after the landing"])
def test_a_dead_servers_merge_is_taken_over_when_its_claim_expires(night, repo, crashed):
    card = new_card(night, repo)
    repo.git("switch", "-qc", card.branch)
    card.head, card.state = repo.commit({"feature": ""}), "review"
    repo.git("switch", "-q", "main")
    night.write(lambda tx: card.save(tx.db))
    night.frozen.add("merges")
    night.post(f"/api/cards/{card.id}/merge")
    night.write(lambda tx: batches.claim(tx, "another server"))
    if crashed == "after the landing":
        repo.git("merge", "-q", card.branch)
    night.frozen.clear()

    night.pass_time(CLAIM_LASTS - 10)
    assert night.read(merges.queued)[0].holder == "another server"
    night.pass_time(20)
    run_for(night, 1)
    assert night.card(card.id)["state"] == "done"
    assert repo.git("log", "--format=", "--name-only", "main").split() == ["feature", "README.md"]


def test_a_checkout_that_outlives_its_server_does_not_take_the_new_worktree(new_server, repo, tmp_path):
    repo.commit({".gitattributes": "slow filter=slow\n", "slow": "whole\n"})
    repo.git(
        "config", "filter.slow.smudge", f"touch {tmp_path}/reached; {until_exists(tmp_path / 'go')}; cat"
    )
    server = new_server().start()
    card = server.add(run=f"touch work {tmp_path}/begun; {until_exists(tmp_path / 'end')}", repo=repo)
    eventually((tmp_path / "reached").exists)
    server.kill()
    orphans = set(server.processes(named="git"))
    assert orphans
    repo.git("config", "--unset", "filter.slow.smudge")
    server.start()
    eventually((tmp_path / "begun").exists)
    (tmp_path / "go").touch()
    eventually(lambda: not orphans & set(server.processes()))
    (tmp_path / "end").touch()
    card = server.ran(card)

    assert (card["state"], card["runs"][0]["error"]) == ("review", None)
    assert repo.files(card["branch"]) == [".gitattributes", "README.md", "slow", "work"]


def test_the_servers_own_git_does_not_keep_a_folder(quiet_night, repo):
    card, path = finished_card(quiet_night, repo)
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=path, stdin=subprocess.PIPE):
        quiet_night.post("/api/clean", {"cards": [card]})
    assert not path.exists()
