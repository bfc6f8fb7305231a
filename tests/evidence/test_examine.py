"""Testing the tests with a real runner and plain commands."""

from pathlib import Path

import pytest

from tests.evidence.projects import FIX, SHELL
from tests.review.puppet import add, changed, tell
from tests.support import eventually
from tests.support.shell import until_exists


@pytest.fixture
def server(shared_server):
    return shared_server


def kinds(card):
    return [flag["kind"] for flag in card["evidence"]["flags"]]


def test_the_check_runs_again_only_when_its_files_change_and_unless_switched_off(server, repo, tmp_path):
    repo.commit(SHELL)

    def counted(instruction, **options):
        (runs := tmp_path / "runs").write_text("")
        card = add(server, repo, instruction, check=f"echo >> {runs}; sh check.sh", **options)
        return len(runs.read_text()), card["evidence"]["triage"]

    assert counted(FIX) == (1, "ready")
    assert counted(f"{FIX}; echo >> cases.sh") == (3, "ready")
    assert counted(": > cases.sh", trust_tests=True) == (1, "look")


def test_a_flag_goes_when_the_tests_are_restored(server, repo):
    repo.commit(SHELL | {"limits.cfg": "5\n"})
    card = add(
        server,
        repo,
        "echo -1 > limits.cfg",
        check="test $(sh calc.sh 2 3) = $(cat limits.cfg)",
        tests=["*.cfg"],
    )
    assert (kinds(card), card["evidence"]["check_files"]) == (["tests_changed"], ["limits.cfg"])
    assert "needs a look: The check passes only" in " ".join(
        server.cli("ls", env={"COLUMNS": "250"}).stdout.split()
    )
    assert f"Needs a look: card {card['id']}" in server.cli("report").stdout
    assert kinds(tell(server, card, f"git checkout main -- limits.cfg; {FIX}")) == []


@pytest.mark.parametrize(
    ("files", "check"),
    [({"tests/old.sh": ""}, "sh tests/new.sh"), ({"code": ""}, "for each in tests/*; do sh $each; done")],
)
def test_a_new_test_that_the_check_cannot_run_without_is_kept(server, repo, files, check):
    repo.commit(files)
    card = add(
        server, repo, "touch feature; mkdir -p tests; echo 'test -e feature' > tests/new.sh", check=check
    )
    assert (kinds(card), card["evidence"]["proved"]) == ([], True)


def test_tests_that_also_pass_on_the_base_prove_nothing(server, repo):
    repo.commit({"tests/a.sh": "true\n"})
    card = add(server, repo, "touch feature; echo true >> tests/a.sh", check="sh tests/a.sh")
    assert card["evidence"]["proved"] is False


def test_protected_paths_fail_the_work_but_not_a_newer_base(server, repo):
    repo.commit({"rules/a": "kept\n"})
    card = server.ran(server.add(run="echo bent > rules/a", repo=repo, protect=["rules"]))
    assert card["runs"][0]["passed"] is False and "Protected paths were changed" in card["runs"][0]["error"]
    server.cli("cancel", card["id"])

    card = add(server, repo, "echo ours >> README.md", protect=["rules"])
    repo.commit({"README.md": "hello\ntheirs\n", "rules/a": "newer\n"})
    server.cli("merge", card["id"], "--wait")


@pytest.mark.parametrize("path", ["rules/**", "*.cfg", "./rules/[id]/"])
def test_a_protected_path_may_be_a_glob(server, repo, path):
    repo.commit({"rules/[id]/a.cfg": "kept\n"})
    card = server.ran(server.add(run="sed -i s/kept/bent/ rules/*/*", repo=repo, protect=[path]))
    server.cli("cancel", card["id"])
    assert "Protected paths were changed" in card["runs"][0]["error"]


def test_undoing_a_newer_bases_change_of_a_protected_path_does_not_pass(server, repo):
    repo.commit({"limit": "1\n"})
    card = add(server, repo, "echo 1 | tee limit value", protect=["limit"], check="cmp limit value")
    repo.commit({"limit": "2\n"})
    server.cli("merge", card["id"])
    card = server.ran(card["id"], 2)
    server.cli("cancel", card["id"])
    assert "Protected paths were changed" in card["runs"][1]["error"]


def test_a_card_that_kept_going_is_flagged_for_a_protected_path(new_server, repo):
    server = new_server().start()
    server.cli("shift", "start", "--until", "8h")
    card = server.add(run="echo bent > README.md", repo=repo, protect=["README.md"], keep_going=True)
    server.ran(card)
    server.cli("shift", "end")
    assert kinds(server.settled(card)) == ["protected"]
    assert "--accept" in server.cli("merge", card, status=1).stderr


def test_what_the_check_builds_is_left_as_the_work_makes_it(server, repo):
    repo.commit({"code": "old\n", "tests/a.sh": "true\n", ".gitignore": "built\n"})
    work = "echo new > code; echo 'grep new built' > tests/a.sh"
    card = add(server, repo, work, check="cp code built; sh tests/a.sh")
    assert card["evidence"]["proved"] and Path(card["worktree"], "built").read_text() == "new\n"


def test_a_setup_that_builds_the_code_runs_again_before_the_check(server, repo):
    repo.commit(
        {".gitignore": "out\n", "code": "good\n", "build.sh": "cat c* > out", "tests/a.sh": "grep good out"}
    )
    options = {"setup": "sh build.sh", "check": "sh tests/a.sh"}
    card = server.ran(server.add(run="echo bad > code", repo=repo, **options))
    assert card["runs"][0]["passed"] is False
    server.cli("cancel", card["id"])

    evidence = add(server, repo, "echo more >> code; echo 'grep more out' > tests/a.sh", **options)[
        "evidence"
    ]
    assert (evidence["triage"], evidence["proved"]) == ("ready", None)


def test_a_removed_test_is_seen_although_another_has_its_name(server, repo):
    repo.commit({"tests/a.py": "class A:\n  def test_it(): 1\nclass B:\n  def test_it(): 2\n"})
    card = add(server, repo, "sed -i 3,4d tests/a.py", check="true", auto_merge=True)
    assert "it removes tests from tests/a.py" in card["why"]


@pytest.mark.parametrize("how", ["pause", "restart", "lost"])
def test_the_bases_files_never_become_the_cards_work(new_server, repo, tmp_path, how):
    repo.commit({"tests/a": "old\n"})
    server, reached, go = new_server().start(), tmp_path / "reached", tmp_path / "go"
    check = f"grep -q new tests/a || {{ touch {reached}; {until_exists(go)}; }}"
    card = server.add(run=f"[ -e {reached} ] || echo new > tests/a", repo=repo, check=check)
    eventually(reached.exists)
    if how == "pause":
        server.cli("pause", card)
        server.cli("resume", card)
    else:
        server.kill()
        if how == "lost":
            server.remove()
            [job] = (server.home / "state/runs").iterdir()
            (job / "job").unlink()
        server.start()
    go.touch()
    card = server.settled(card)

    assert (card["state"], changed(server, card)) == ("review", ["tests/a"])
    assert Path(card["worktree"], "tests/a").read_text() == "new\n"
