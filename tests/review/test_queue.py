"""Batches, bisection, conflicts that keep their place, and the warm merge worktree."""

from pathlib import Path

import pytest

from tests.review.puppet import PUPPET, add, changed, land
from tests.review.queue import run_for
from tests.support.night import Plan
from tests.support.repos import Repo
from tilldawn.board.records import Card
from tilldawn.board.review.batches import PLACE_KEPT_FOR
from tilldawn.board.review.records import Review
from tilldawn.protocol.jobs import JobKind

FAILED = {"passed": False, "failure": "The check exited with status 1.\nit broke"}


class Checks:
    """Scripted merge checks on real commits. One fails if its commit has the file `bad`."""

    def __init__(self, repo):
        self.repo, self.count, self.flaky = repo, 0, set()

    def __call__(self, job):
        if job.purpose != JobKind.MERGE_CHECK:
            return Plan(10 * PLACE_KEPT_FOR)
        self.count += 1
        has_failed = "bad" in self.repo.files(job.source.base_commit) or self.count in self.flaky
        return Plan(1, ending=FAILED if has_failed else {"passed": True})


@pytest.fixture
def checks(repo):
    return Checks(repo)


@pytest.fixture
def night(begin_night, checks):
    return begin_night(checks)


def queue(night, repo, files, **options):
    """A card in review for each file, all queued one after another."""
    ids = []
    for name in files:
        card_id = night.add(repo=str(repo), draft=True, **{"check": "true"} | options)
        card = night.read(lambda db, card_id=card_id: Card.get(db, card_id))
        repo.git("switch", "-qc", card.branch)
        card.head, card.state, card.starts = repo.commit({name: f"{card_id}\n"}), "review", 1
        repo.git("switch", "-q", "main")
        night.write(lambda tx, card=card: card.save(tx.db))
        ids.append(card_id)
    for card_id in ids:
        night.post(f"/api/cards/{card_id}/merge")
    return ids


def states(night, ids):
    return [night.card(card)["state"] for card in ids]


@pytest.mark.slow
def test_twenty_cards_land_with_at_most_three_checks(night, repo, checks):
    ids = queue(night, repo, [f"file{number}" for number in range(20)])
    run_for(night, 6)

    assert states(night, ids) == ["done"] * 20 and checks.count <= 3
    assert repo.git("log", "--format=", "--name-only", "--reverse", "main").split()[1:] == [
        f"file{number}" for number in range(20)
    ]
    assert all(night.card(card)["merge_checks"] for card in ids)


@pytest.mark.parametrize("place", [0, 1, 10, 19])
@pytest.mark.slow
def test_one_bad_card_among_twenty_is_found_in_at_most_thirteen(night, repo, checks, place):
    ids = queue(night, repo, ["bad" if number == place else f"file{number}" for number in range(20)])
    run_for(night, 20)

    assert checks.count <= 13 and len(repo.files("main")) == 20 and "bad" not in repo.files("main")
    assert [card for card in ids if night.card(card)["state"] != "done"] == [ids[place]]
    assert night.card(ids[place])["merge_failure"]["output"] == "it broke"


@pytest.mark.contract
def test_a_check_that_fails_once_blames_no_card(night, repo, checks):
    checks.flaky = {1, 3}
    ids = queue(night, repo, ["a", "b", "c"])
    run_for(night, 10)
    assert states(night, ids) == ["done"] * 3 and night.events("merge.rejected") == []


def test_only_cards_that_are_checked_alike_share_a_check(night, repo):
    night.frozen.add("merges")
    alike = queue(night, repo, ["a", "b"])
    others = [
        *queue(night, repo, ["c"], check="other"),
        *queue(night, repo, ["d"], lock="gpu"),
        *queue(night, repo, ["e"], network=True),
        *queue(night, repo, ["f"], run="plain"),
    ]
    night.frozen.clear()
    run_for(night, 10)

    jobs = [night.card(card)["merge_checks"][0]["id"] for card in (*alike, *others)]
    assert jobs[0] == jobs[1] and len(set(jobs)) == 5


def test_a_withdrawn_card_leaves_its_batch(night, repo):
    night.frozen.add("merges")
    ids = queue(night, repo, ["a", "b", "c"])
    night.frozen.clear()
    run_for(night, 1)
    assert night.card(ids[1])["why"].startswith("merging")
    night.request("DELETE", f"/api/cards/{ids[1]}/merge")
    run_for(night, 4)
    assert repo.files("main") == ["README.md", "a", "c"]


def test_the_queue_waits_for_a_resolution_but_not_for_ever(night, repo):
    _, resolving, later = queue(night, repo, ["same", "same", "other"])
    run_for(night, 5)
    assert f"after card {resolving}" in night.card(later)["why"]

    night.clock.advance(PLACE_KEPT_FOR)
    run_for(night, 8)
    assert states(night, [resolving, later]) == ["running", "done"]


def test_six_cards_that_all_conflict_land_from_one_command(server, repo):
    repo.commit({"CHANGES": "start\n"})
    check = "! grep -q '^[<=>]' CHANGES"
    ids = [server.add(f"$ echo line {n} >> CHANGES", run=PUPPET, repo=repo, check=check) for n in range(6)]
    for card in ids:
        server.settled(card)
    cards = server.json("merge", *ids, "--wait")

    assert repo.show("main", "CHANGES").splitlines() == ["start", *(f"line {n}" for n in range(6))]
    assert sum(card["totals"]["starts"] for card in cards) == 6 + 5
    assert repo.git("rev-list", "--count", "main") == "8" and "<<<" not in repo.git("log", "-p", "main")
    assert cards[-1]["resolution"]["files"] == changed(server, cards[-1], resolution=True) == ["CHANGES"]
    assert "-<<<<<<< the base" in server.cli("diff", ids[-1], "--resolution").stdout


@pytest.mark.parametrize(
    ("resolve", "why"),
    [
        ("sed -i '/^[<=>]/d; s/^far$/edited/' text", "changed more than the conflicts, in text"),
        ("sed -i '/^[<=>]/d' text; chmod +x text", "changed more than the conflicts, in text"),
        ("sed -i '/^[<=>]/d' text; truncate -s 51M core", "left uncommitted"),
    ],
)
def test_a_resolution_that_goes_further_returns_to_review(server, repo, resolve, why):
    repo.commit({"text": "far\n1\n2\n3\n4\n"})
    card = add(server, repo, ":", run=f"if grep -q '^<' text; then {resolve}; else echo ours >> text; fi")
    base = repo.commit({"text": "far\n1\n2\n3\n4\ntheirs\n"})

    assert why in server.cli("merge", card["id"], "--wait", status=1).stdout
    assert (server.card(card["id"])["state"], repo.git("rev-parse", "main")) == ("review", base)


def test_the_rounds_of_a_card_that_keeps_conflicting_are_bounded(server, repo):
    git = f"git -C {repo} -c user.name=T -c user.email=t@t"
    moves_the_base = f"echo $TILLDAWN_RUN > {repo}/README.md; {git} commit -qam Meanwhile"
    card = add(server, repo, ":", run=f"echo ours$TILLDAWN_RUN > README.md; {moves_the_base}")
    assert "3 times already" in server.cli("merge", card["id"], "--wait", status=1).stdout
    assert server.card(card["id"])["totals"]["starts"] == 4


def test_the_merge_worktree_is_set_up_again_only_when_it_must_be(server, repo, tmp_path):
    repo.commit({".gitignore": "deps\ncache\n", "package.json": "{}"})
    log = tmp_path / "log"
    options = {
        "setup": f"mkdir -p deps; touch deps/a; [ $TILLDAWN_RUN != 0 ] || echo setup >> {log}",
        "check": f"[ $TILLDAWN_RUN = 0 ] || exit 0; echo $(ls -d * deps/* cache/* 2>&-) >> {log}; sh ./step",
    }

    def merged(step, also=":"):
        log.write_text("")
        card = add(server, repo, f"echo '{step}' > step; {also}", **options)
        server.cli("merge", card["id"], "--wait", status=None)
        if server.card(card["id"])["state"] != "done":
            server.cli("cancel", card["id"])
        return log.read_text().replace("README.md ", "").replace(" package.json step", "").splitlines()

    warm = "cache cache/landed deps deps/a"
    assert merged("mkdir cache; touch cache/landed untracked") == ["setup", "deps deps/a"]
    assert merged("touch cache/rejected junk; false") == [warm, "setup", warm]
    assert merged("touch deps/planted; false") == ["setup", "deps deps/a"] * 2
    assert merged("true") == ["setup", "deps deps/a"]
    assert merged("true # 2") == ["deps deps/a"]
    assert merged("true", also="echo >> package.json")[0] == "setup"


def test_the_merge_check_does_not_test_an_old_build(server, repo):
    repo.commit({".gitignore": "out\n", "code": "good\n", "build.sh": "cat c* > out"})
    options = {"setup": "sh build.sh", "check": "grep good out"}
    first, breaking = (add(server, repo, work, **options) for work in ("touch a", "touch b"))
    Repo(Path(breaking["worktree"])).commit({"code": "bad\n"})
    land(server, first)
    server.cli("merge", breaking["id"], "--wait", status=1)
    server.cli("cancel", breaking["id"])
    assert repo.show("main", "code") == "good"


def test_an_old_setup_does_not_get_a_card_blamed(server, repo):
    repo.commit({".gitignore": "out\n", "schema": "1\n"})
    options = {"setup": "cat s* > out", "check": "cmp schema out"}
    for card in [add(server, repo, work, **options) for work in ("touch a", "echo 2 | tee schema out")]:
        server.cli("merge", card["id"], "--wait")


def test_a_conflict_without_markers_that_is_left_alone_returns_to_review(server, repo):
    repo.commit({"logo": "old\0"})
    card = add(server, repo, "[ -e note ] || printf 'ours\\0' | tee logo note")
    base = repo.commit({"logo": "theirs\0"})
    assert "left the conflict in logo" in server.cli("merge", card["id"], "--wait", status=1).stdout
    assert (server.card(card["id"])["state"], repo.git("rev-parse", "main")) == ("review", base)


def test_a_command_that_resolves_nothing_is_not_run_over_and_over(server, repo):
    card = add(server, repo, ":", run="echo ours >> README.md")
    repo.commit({"README.md": "hello\ntheirs\n"})
    assert "does not resolve them" in server.cli("merge", card["id"], "--wait", status=1).stdout
    assert server.card(card["id"])["totals"]["starts"] == 3


def test_the_queue_does_not_wait_for_a_card_that_cannot_start(night, repo):
    _, resolving, later = (
        *queue(night, repo, ["same"]),
        *queue(night, repo, ["same"], keep_going=True),
        *queue(night, repo, ["other"]),
    )
    run_for(night, 12)
    assert states(night, [resolving, later]) == ["ready", "done"]


def test_a_resolution_keeps_the_message_that_was_reviewed(night, repo):
    _, card = queue(night, repo, ["same", "same"])
    night.write(lambda tx: Review(card=card, commit_message="feat: the work").save(tx.db))
    run_for(night, 5)
    token = next(step.token for step in night.runner.orders[-1].steps if step.kind == "agent")
    body = {"text": "Resolved.", "commit_message": "Resolve conflicts"}
    assert night.request("POST", "/api/run/finish", body, token).is_success
    assert night.card(card)["commit_message"] == "feat: the work"


def test_a_merge_worktree_that_the_user_removed_is_made_again(server, repo):
    land(server, add(server, repo, "touch a", check="true"))
    [line] = [line for line in repo.git("worktree", "list").splitlines() if "/merge-" in line]
    repo.git("worktree", "remove", "--force", line.split()[0])
    land(server, add(server, repo, "touch b", check="test -e a -a -e b"))
