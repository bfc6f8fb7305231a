"""A merge applies the card's own change, as `diff` showed it, and nothing else."""

import shutil
from pathlib import Path

import pytest

from tests.review.puppet import add, changed, ever_in, land, tell
from tests.support import eventually
from tests.support.repos import Repo
from tilldawn.client import ApiError

LINES = "".join(f"{number}\n" for number in range(1, 13))


def folder(card):
    return Repo(Path(card["worktree"]))


def flags(server, card):
    return {flag["kind"]: flag["files"] for flag in server.card(card["id"])["evidence"]["flags"]}


@pytest.mark.parametrize("rebase", [False, True])
def test_an_amended_or_rebased_branch_lands_at_its_tip(server, repo, rebase):
    card = add(server, repo, "touch feature secret.env")
    repo.commit({"later": ""})
    folder(card).git("rm", "-q", "secret.env")
    folder(card).git("commit", "-q", "--amend", "--no-edit")
    if rebase:
        folder(card).git("rebase", "-q", "main")

    assert changed(server, card) == ["feature"]
    evidence = server.card(card["id"])["evidence"]
    assert (evidence["commit"], evidence["triage"]) == (folder(card).git("rev-parse", "HEAD"), "look")
    land(server, card)
    assert ever_in(repo) == ["README.md", "feature", "later"]


def test_a_branch_that_is_amended_while_it_is_queued_does_not_land(server, repo):
    parent = add(server, repo, "touch parent")
    card = add(server, repo, "touch feature secret.env", after=[parent["id"]])
    server.cli("merge", card["id"])
    folder(card).git("rm", "-q", "secret.env")
    folder(card).git("commit", "-q", "--amend", "--no-edit")
    land(server, parent)

    server.until(card["id"], lambda found: "not merged: Its branch has changed" in found["why"])
    assert ever_in(repo) == ["README.md", "parent"]


def test_a_file_that_a_follow_up_deleted_never_arrives(server, repo):
    card = tell(server, add(server, repo, "touch feature left"), "rm left; echo more > more")
    assert changed(server, card, since_review=True) == ["left", "more"]
    land(server, card)
    assert (ever_in(repo), repo.git("rev-list", "--count", "main")) == (["README.md", "feature", "more"], "2")


def test_since_review_leaves_out_what_a_newer_base_brought(server, repo):
    card = tell(server, add(server, repo, "touch feature"), "touch more")
    repo.commit({"later": ""})
    folder(card).git("merge", "-q", "main")
    printed = server.cli("diff", card["id"], "--since-review", "--stat").stdout
    assert "against your last review: 1 file" in printed and "more" in printed


@pytest.mark.parametrize("conflicts", [False, True])
def test_a_commit_that_was_dropped_from_the_base_does_not_come_back(server, repo, conflicts):
    repo.commit({"dropped": ""})
    card = add(server, repo, "echo ours >> README.md")
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.commit({"README.md": "hello\ntheirs\n"} if conflicts else {"other": ""})

    assert changed(server, card) == ["README.md"]
    land(server, card)
    assert "dropped" not in ever_in(repo) and "ours" in repo.show("main", "README.md")


def test_a_cancelled_parents_work_does_not_land_with_its_child(server, repo):
    parent = add(server, repo, "touch parent")
    child = add(server, repo, "echo ours >> README.md", after=[parent["id"]])
    repo.commit({"README.md": "hello\ntheirs\n"})
    assert changed(server, child) == ["README.md"]
    server.cli("merge", child["id"])
    server.cli("cancel", parent["id"])

    server.until(child["id"], lambda found: found["state"] == "done")
    assert ever_in(repo) == ["README.md"]


def test_children_land_on_their_squashed_parent(server, repo):
    parent = add(server, repo, "echo one > shared")
    started = add(server, repo, "sed -i s/one/two/ shared", after=[parent["id"]])
    parent = tell(server, parent, "touch later")
    land(server, parent)
    fresh = add(server, repo, "cat shared later > copy", after=[parent["id"]], base=parent["base_commit"])
    started = tell(server, started, "cp later seen")

    assert (changed(server, started), changed(server, fresh)) == (["seen", "shared"], ["copy"])
    assert land(server, started)["totals"]["starts"] == 2
    land(server, fresh, into="main")
    assert (repo.show("main", "shared"), repo.git("rev-list", "--count", "main")) == ("two", "4")


def test_a_child_of_two_parents_lands_only_its_own_change(server, repo):
    parents = [add(server, repo, f"touch {name}")["id"] for name in "ab"]
    child = add(server, repo, "touch c", after=parents)
    assert changed(server, child) == ["c"]
    server.cli("merge", child["id"], *parents, "--wait")
    assert repo.git("log", "--format=", "--name-only", "main").split() == ["c", "b", "a", "README.md"]


def test_a_commit_added_to_a_parents_branch_reaches_its_child(server, repo):
    parent = add(server, repo, "touch parent")
    folder(parent).commit({"by-hand": "added\n"})
    child = add(server, repo, "cp by-hand copy", after=[parent["id"]])
    assert (repo.show(child["branch"], "copy"), changed(server, child)) == ("added", ["copy"])


@pytest.mark.parametrize("how", ["echo mine >> feature", "touch new", "touch new; git add new"])
def test_an_uncommitted_edit_is_flagged_until_it_is_gone(server, repo, how):
    card = add(server, repo, "touch feature")
    server.cli("try", card["id"], f"mkdir __pycache__; touch __pycache__/a.pyc; {how}")
    with pytest.raises(ApiError, match="not committed"):
        land(server, card)
    assert flags(server, card) == {"uncommitted": [how.split()[-1]]}

    folder(card).git("stash", "-qu")
    land(server, card)


@pytest.mark.parametrize(
    "commits", ["", "&& git add -A && git -c user.name=T -c user.email=t@t commit -qm All"]
)
def test_large_files_stay_uncommitted_and_are_flagged(server, repo, commits):
    many = "mkdir -p node_modules/a && (cd node_modules/a && seq 5001 | xargs touch)"
    card = add(server, repo, f"touch feature && truncate -s 51M core && {many} {commits}")

    assert (changed(server, card), flags(server, card)) == (
        ["feature"],
        {"large_files": ["core", "node_modules/"]},
    )
    assert "--accept" in server.cli("merge", card["id"], status=1).stderr
    land(server, card, accept=True)
    assert ever_in(repo) == ["README.md", "feature"]
    assert "core" in server.cli("clean", card["id"], status=1).stdout


def test_the_flag_goes_with_the_large_file(server, repo):
    card = add(server, repo, "touch feature && truncate -s 51M core")
    assert f"merge {card['id']} --accept" in " ".join(server.cli("show", card["id"]).stdout.split())
    Path(card["worktree"], "core").unlink()
    assert land(server, card)["evidence"]["flags"] == []


def test_a_newer_bases_large_file_is_not_taken_for_the_cards(new_server, repo):
    server = new_server("[review]\nmax_file_mb = 0.001\nmax_new_files = 2").start()
    card = add(server, repo, "echo ours >> README.md")
    repo.commit({"README.md": "hello\ntheirs\n", "big": "x" * 2000, "a": "", "b": "", "c": ""})
    assert land(server, card)["evidence"]["flags"] == []
    assert flags(server, add(server, repo, "seq 1000 > numbers; seq 1000 >> big")) == {
        "large_files": ["numbers"]
    }


def test_a_removed_worktree_and_branch_are_restored_from_the_recorded_commit(server, repo):
    card = add(server, repo, "echo kept > feature")
    repo.git("worktree", "remove", "--force", card["worktree"])
    repo.git("branch", "-qD", card["branch"])
    collect_garbage(repo)
    assert repo.show(tell(server, card, "cp feature copy")["branch"], "copy") == "kept"


def collect_garbage(repo):
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")


def test_the_base_commit_is_pinned_and_the_base_can_be_edited(server, repo):
    repo.commit({"dropped": ""})
    pinned, moved = (server.add(run="ls > seen", repo=repo, draft=True) for _ in range(2))
    repo.git("reset", "-q", "--hard", "HEAD~")
    collect_garbage(repo)
    server.cli("edit", moved, "--base", "main")
    server.cli("resume", pinned, moved)

    seen = [repo.show(server.settled(card)["branch"], "seen").split() for card in (pinned, moved)]
    assert seen == [["README.md", "dropped", "seen"], ["README.md", "seen"]]


def test_a_card_with_work_moves_to_another_base(server, repo):
    repo.git("branch", "release")
    repo.commit({"only-on-main": ""})
    card = add(server, repo, "touch fix")
    server.cli("edit", card["id"], "--base", "release")
    card = tell(server, card, "ls > seen")

    assert repo.show(card["branch"], "seen").split() == ["README.md", "fix", "seen"]
    land(server, card)
    assert ever_in(repo, "release") == ["README.md", "fix", "seen"]


@pytest.mark.parametrize("how", ["moved", "cloned", "cloned without the branch"])
def test_a_card_follows_its_repository(server, repo, tmp_path, how):
    card, new = add(server, repo, "echo kept > feature"), Repo(tmp_path / "new")
    if how == "moved":
        repo.path.rename(new.path)
    else:
        repo.git("clone", "-q", "--no-local", "--single-branch", ".", new)
    if how == "cloned without the branch":
        shutil.rmtree(repo.path)
    server.cli("edit", card["id"], "--repo", new)
    card = tell(server, card, "cp feature copy")

    assert changed(server, card) == ["copy", "feature"]
    land(server, card)
    assert (new.path / "copy").read_text() == "kept\n"


def test_a_discarded_cards_objects_can_be_collected(server, repo):
    card = add(server, repo, "echo heavy > feature")
    blob = repo.git("rev-parse", f"{card['branch']}:feature")
    server.cli("cancel", card["id"])
    server.cli("clean", card["id"], "--discard")
    repo.git("branch", "-qD", card["branch"])
    collect_garbage(repo)
    assert repo.git("cat-file", "-t", blob, check=False) == ""


def test_a_removed_folders_refs_expire(new_server, repo):
    server = new_server('[review]\nclean_after = "1s"\nkeep_refs = "0s"').start()
    card, still_open = add(server, repo, "touch feature"), add(server, repo, "touch other")
    folder(card).write({"untracked": "heavy"})
    server.cli("cancel", card["id"])

    def refs(card):
        return repo.git("for-each-ref", f"refs/tilldawn/*/{Path(card['worktree']).name}")

    eventually(lambda: server.api.get("/api/events", kind="card.cleaned")["items"] and not refs(card))
    assert refs(still_open) and repo.files(card["branch"]) == ["README.md", "feature"]


def test_conflicts_are_known_in_advance(server, repo):
    repo.commit({"numbers": LINES})
    first, same_line, other_line = (
        add(server, repo, f"sed -i 's/^{line}$/{word}/' numbers")
        for line, word in ((1, "a"), (1, "b"), (9, "c"))
    )
    add(server, repo, "sed -i 's/^a$/child/' numbers", after=[first["id"]])
    assert server.json("conflicts", first["id"]) == {
        "into": "main",
        "files": [],
        "cards": [{"card": same_line["id"], "files": ["numbers"]}],
    }
    land(server, first)

    assert "conflicts with main in numbers" in server.cli("show", same_line["id"]).stdout
    assert "merges cleanly into main" in server.cli("show", other_line["id"]).stdout
