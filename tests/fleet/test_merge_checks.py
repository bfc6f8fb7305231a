"""A merge check is a job like any other, so it runs on a runner that has the card's labels."""

import pytest

from tests.fleet.helpers import config, invite, log_of
from tests.support import eventually
from tests.support.repos import Repo
from tests.support.shell import until_exists


@pytest.fixture
def server(new_server):
    server = new_server(config()).start("--slots", 1)
    yield server
    assert "Traceback" not in server.log


@pytest.fixture
def box(server, start_runner):
    box = start_runner("--invite", invite(server, "box", labels=["gpu"]))
    yield box
    assert "Traceback" not in box.log


def ended_checks(server, card, count=1):
    def have_ended(found):
        return sum(bool(check["outcome"]) for check in found["merge_checks"]) == count

    return server.until(card, have_ended)["merge_checks"]


def assert_only_the_merge_worktree_is_left(box):
    [mirror] = box.home.glob("work/repos/*/")
    [folder] = box.home.glob("work/merge-*")
    own = "--format=%(refname)", f"**/{folder.name}*"
    eventually(
        lambda: Repo(mirror).git("for-each-ref", *own).split() == [Repo(folder).git("symbolic-ref", "HEAD")]
    )


def test_a_merge_check_runs_on_the_remote_runner_and_its_log_is_on_the_server(server, box, repo):
    repo.commit({".gitignore": ".env\nbuilt\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": "KEY=made-up-private-value\n"})
    check = 'test -e .env && test -e built && echo "checked in $PWD:" $(ls | grep -x -e newer -e work)'
    card = server.add(run="touch work", repo=repo, on=["gpu"], setup="touch built", check=check)
    assert server.settled(card)["state"] == "review"
    repo.commit({"newer": "on the base since the card began\n"})

    server.cli("merge", card)
    found = server.until(card, lambda found: found["state"] == "done")

    [job] = found["merge_checks"]
    assert (job["runner"], job["outcome"], len(found["runs"])) == ("box", "finished", 1)
    assert {"work", "newer"} <= set(repo.files("main"))
    assert_only_the_merge_worktree_is_left(box)
    box.stop()
    [line] = [line for line in log_of(server, job["id"]) if line.startswith("checked in /")]
    assert line.startswith(f"checked in {box.home}/work/merge-")
    assert line.endswith(": newer work")

    (box.home / "config.toml").write_text("[review]\nclean_after = 0")
    box.launch("runner", "up")
    eventually(lambda: not any(box.home.glob("work/merge-*")))


def test_a_remote_merge_check_that_fails_leaves_the_base_alone(server, box, repo):
    check = "if test -e newer; then echo clashes with newer; exit 1; fi"
    card = server.add(run="touch work", repo=repo, on=["gpu"], check=check)
    assert server.settled(card)["state"] == "review"
    repo.commit({"newer": "on the base since the card began\n"})
    base = repo.git("rev-parse", "main")

    server.cli("merge", card)

    job, again = ended_checks(server, card, 2)
    assert again["outcome"] == job["outcome"]
    assert (job["runner"], job["outcome"]) == ("box", "unfinished")
    assert "clashes with newer" in log_of(server, job["id"])
    assert repo.git("rev-parse", "main") == base
    assert_only_the_merge_worktree_is_left(box)


def test_a_remote_merge_check_survives_restarts_of_the_server_and_the_runner(
    server, box, start_runner, repo, tmp_path
):
    starts, go = tmp_path / "starts", tmp_path / "go"
    check = f"if test -e newer; then echo once >> {starts}; {until_exists(go)}; fi"
    card = server.add(run="touch work", repo=repo, on=["gpu"], check=check)
    assert server.settled(card)["state"] == "review"
    repo.commit({"newer": "on the base since the card began\n"})
    server.cli("merge", card)
    eventually(starts.exists)

    server.kill()
    box.kill()
    start_runner(machine=box)
    server.start()
    go.touch()

    found = server.until(card, lambda found: found["state"] == "done")
    assert [job["outcome"] for job in found["merge_checks"]] == ["finished"]
    assert starts.read_text() == "once\n"
    assert_only_the_merge_worktree_is_left(box)


def test_a_remote_cards_branch_that_is_amended_here_is_what_lands_and_what_its_child_gets(server, box, repo):
    card = server.settled(server.add(run="touch work secret.env", repo=repo, on=["gpu"], check="true"))
    repo.git("switch", "-q", card["branch"])
    repo.git("rm", "-q", "secret.env")
    repo.git("commit", "-q", "--amend", "--no-edit")
    repo.git("switch", "-q", "main")
    child = server.settled(server.add(run="ls > seen", repo=repo, on=["gpu"], after=[card["id"]]))

    server.cli("merge", card["id"], child["id"], "--wait")
    assert repo.show("main", "seen").split() == ["README.md", "seen", "work"]
    assert "secret.env" not in repo.git("log", "--name-only", "main")
