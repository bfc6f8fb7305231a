import re
import signal
import time
from pathlib import Path

import pytest

from tests.support import eventually, need
from tests.support.repos import Repo
from tests.support.shell import until_exists
from tilldawn.client import ApiError


def merge(server, card, **body):
    return server.api.post(f"/api/cards/{card['id']}/merge", body)


def wait_for_why(server, card, start):
    return server.until(card["id"], lambda found: (found["why"] or "").startswith(start))


def landed(server, card, **body):
    merge(server, card, **body)
    return wait_for_why(server, card, "merged")


def has_no_open_check(server, card):
    return all(check["outcome"] for check in server.card(card["id"])["merge_checks"])


def tree(repo, commit):
    return repo.git("rev-parse", f"{commit}^{{tree}}")


class BlockingCheck:
    """A check that passes at once in a card's folder. In a merge check it notes its start, and waits."""

    def __init__(self, folder):
        self._starts, self._released = folder / "starts", folder / "released"
        self.command = f"[ $TILLDAWN_RUN = 0 ] || exit 0; echo $$ >> {self._starts}; "
        self.command += until_exists(self._released)

    @property
    def starts(self):
        return [int(pid) for pid in self._starts.read_text().split()] if self._starts.exists() else []

    def release(self):
        self._released.touch()


@pytest.fixture
def blocking_check(tmp_path):
    return BlockingCheck(tmp_path)


def test_a_card_lands_on_the_newest_base_after_its_setup_and_check(server, repo, reviewed, tmp_path):
    repo.commit({".gitignore": "built\n"})
    card = reviewed("touch feature", setup="touch built", check=f"ls > {tmp_path}/seen", title="A feature")
    newest = repo.commit({"later": ""})
    repo.write({"README.md": "my own edit\n"})
    printed = server.cli("merge", card["id"], "--wait").stdout

    landed = repo.git("rev-parse", "main")[:12]
    assert f"is done: merged its latest commit {card['head'][:12]} into main as {landed}" in printed
    assert (tmp_path / "seen").read_text().split() == ["README.md", "built", "feature", "later"]
    assert repo.git("log", "-1", "--format=%P %B") == f"{newest} A feature\n\nTilldawn-Card: {card['id']}"
    assert repo.git("status", "--porcelain") == "M README.md"
    assert [file["path"] for file in server.json("diff", card["id"])["files"]] == ["feature"]


def test_a_base_that_is_not_checked_out_is_fast_forwarded(server, repo, reviewed):
    card = reviewed("touch feature")
    repo.git("switch", "-qc", "elsewhere")
    landed(server, card)

    assert tree(repo, "main") == tree(repo, card["head"])
    assert not (repo.path / "feature").exists()


def test_a_resolution_that_does_more_returns_to_review_and_then_merges(server, repo, reviewed):
    card = reviewed(
        "if grep -q '^<<<' README.md; then cat > told; echo both; else echo ours; fi > new; mv new README.md"
    )
    theirs = repo.commit({"README.md": "theirs\n"})
    merge(server, card)
    wait_for_why(server, card, "not merged: Its agent changed more than the conflicts, in told.")

    assert repo.git("rev-parse", "main") == theirs
    assert "It conflicts with main in README.md" in repo.show(card["branch"], "told")
    landed(server, card)
    assert (repo.path / "README.md").read_text() == "both\n"
    assert server.card(card["id"])["base_commit"] == theirs


def test_two_cards_that_pass_alone_but_not_together(server, repo, reviewed):
    check = "if [ -e a -a -e b ]; then echo a and b clash; exit 1; fi"
    first = reviewed("touch a", check=check)
    second = reviewed("if [ -e a ]; then cat > told; rm b; else touch b; fi", check=check)
    server.cli("merge", first["id"], second["id"])
    server.ran(second["id"], 2)

    assert repo.files("main") == ["README.md", "a"]
    assert "The check exited with status 1.\n\na and b clash" in repo.show(second["branch"], "told")
    again = server.card(second["id"])
    assert again["totals"]["failures"] == 0
    assert (again["merge_failure"]["why"], again["merge_failure"]["output"]) == (
        "The check exited with status 1.",
        "a and b clash",
    )
    assert "a and b clash" in server.cli("show", second["id"]).stdout


def test_a_failed_setup_alerts_and_leaves_the_card_in_review(server, repo, reviewed, tmp_path):
    def alerts():
        return [each for each in server.api.get("/api/alerts")["items"] if each["cards"] == [card["id"]]]

    card = reviewed("touch feature", setup=f"if [ -e {tmp_path}/down ]; then echo no registry; exit 1; fi")
    (tmp_path / "down").touch()
    assert "is in review: not merged: The setup" in server.cli("merge", card["id"], "--wait", status=1).stdout
    assert "no registry" in alerts()[0]["message"]

    (tmp_path / "down").unlink()
    landed(server, card)
    assert alerts() == []


def test_a_child_waits_for_its_parent(server, repo, reviewed):
    parent = reviewed("touch parent")
    child = reviewed("touch child", after=[parent["id"]])
    merge(server, child)
    wait_for_why(server, child, f"waiting to merge until card {parent['id']} is merged")
    assert repo.files("main") == ["README.md"]

    landed(server, parent)
    wait_for_why(server, child, "merged")
    assert [tree(repo, "main"), tree(repo, "main~")] == [
        tree(repo, child["head"]),
        tree(repo, parent["head"]),
    ]


@pytest.mark.parametrize("edit", ["changed", "staged", "deleted", "untracked", "ignored"])
def test_the_users_own_edits_are_never_touched(server, repo, reviewed, edit):
    card = reviewed("echo theirs | tee README.md > new")
    repo.git("config", "merge.autoStash", "true")
    file = repo.path / ("new" if edit in ("untracked", "ignored") else "README.md")
    file.unlink() if edit == "deleted" else file.write_text("mine\n")
    if edit == "staged":
        repo.git("add", "README.md")
    if edit == "ignored":
        (repo.path / ".git/info/exclude").write_text("new\n")
    before = repo.git("status", "--porcelain=2", "--branch", "--ignored")
    merge(server, card)

    assert file.name in wait_for_why(server, card, "waiting to merge: the checkout")["why"]
    assert repo.git("status", "--porcelain=2", "--branch", "--ignored") == before
    assert edit == "deleted" or file.read_text() == "mine\n"
    server.api.request("DELETE", f"/api/cards/{card['id']}/merge")


def test_a_waiting_merge_lets_others_pass_and_lands_when_the_way_is_free(server, repo, reviewed):
    blocked, other = reviewed("echo theirs > README.md"), reviewed("touch other")
    repo.write({"README.md": "mine\n"})
    merge(server, blocked)
    landed(server, other)
    assert [each["card"] for each in server.api.get("/api/merges")["items"]] == [blocked["id"]]

    repo.git("restore", "README.md")
    wait_for_why(server, blocked, "merged")
    assert (repo.files("main"), repo.git("status", "--porcelain")) == (["README.md", "other"], "")


def test_a_base_in_mid_rebase_is_not_moved(server, repo, reviewed, blocking_check):
    tip = repo.commit({"second": ""})
    card = reviewed("touch feature", check=blocking_check.command)
    blocking_check.release()
    repo.git("rebase", "--exec", "false", "HEAD~", check=False)
    merge(server, card)
    wait_for_why(server, card, "waiting to merge: main is being rebased")
    assert repo.git("rev-parse", "main") == tip

    repo.git("rebase", "--abort")
    wait_for_why(server, card, "merged")
    assert len(blocking_check.starts) == 1


def test_a_checkout_in_mid_revert_is_not_moved(server, repo, reviewed):
    tip = repo.commit({"second": ""})
    card = reviewed("touch feature")
    repo.git("revert", "--no-commit", "HEAD")
    merge(server, card)
    assert "revert is under way" in wait_for_why(server, card, ("waiting to merge", "merged"))["why"]
    assert repo.git("rev-parse", "main") == tip

    repo.git("revert", "--abort")
    wait_for_why(server, card, "merged")


def test_a_checkout_that_points_at_another_repository_is_not_followed(server, repo, reviewed, tmp_path):
    parent = reviewed("touch first")
    card = reviewed("touch second", base=parent["branch"])
    repo.git("clone", "-q", "--shared", "-b", parent["branch"], ".", other := tmp_path / "other")
    Path(parent["worktree"], ".git").write_text(f"gitdir: {other}/.git\n")
    merge(server, card)

    assert "no longer belongs" in wait_for_why(server, card, ("waiting to merge", "merged"))["why"]
    assert Repo(other).git("rev-parse", "HEAD") == parent["head"]
    server.api.request("DELETE", f"/api/cards/{card['id']}/merge")


def test_a_base_that_moves_during_the_check_is_checked_again(server, repo, reviewed, blocking_check):
    card = reviewed("touch feature", check=blocking_check.command)
    merge(server, card)
    eventually(lambda: blocking_check.starts)
    merge(server, card)
    repo.commit({"meanwhile": ""})
    blocking_check.release()
    wait_for_why(server, card, "merged")

    assert (repo.files("main"), len(blocking_check.starts)) == (["README.md", "feature", "meanwhile"], 2)


@pytest.mark.parametrize("command", [("cancel",), ("merge", "--withdraw"), ("say", "One more thing")])
def test_a_merge_that_is_no_longer_wanted_is_stopped(server, repo, reviewed, blocking_check, command):
    card = reviewed("date +%N > feature", check=blocking_check.command)
    merge(server, card)
    (check,) = eventually(lambda: blocking_check.starts)
    server.cli(command[0], card["id"], *command[1:])
    eventually(lambda: has_no_open_check(server, card))

    assert check not in [process.pid for process in server.processes()]
    assert repo.files("main") == ["README.md"]


@pytest.mark.parametrize(("flags", "value"), [(("--best",), "9"), ((), "5")])
def test_a_commit_from_before_a_follow_up_is_offered_only_on_request(server, repo, reviewed, flags, value):
    repo.commit({"value": "1\n"})
    card = reviewed("grep -qx 1 value && echo 9 > value || echo 5 > value", score="cat value")
    server.api.post(f"/api/cards/{card['id']}/say", {"text": "Again"})
    server.ran(card["id"], 2)
    printed = server.cli("diff", card["id"], *flags).stdout

    assert f"its {'best' if flags else 'latest'} commit" in printed.splitlines()[0]
    assert printed.endswith(f"-1\n+{value}\n")
    server.cli("merge", card["id"], "--wait", *flags)
    assert repo.show("main", "value") == value


def test_work_that_scores_below_the_base_is_merged_only_on_purpose(server, repo, reviewed):
    repo.commit({"value": "7\n"})
    card = reviewed("echo 3 > value", score="cat value")
    with pytest.raises(ApiError, match="scored better than the base"):
        merge(server, card)
    landed(server, card, take="latest")


def test_commits_added_by_hand_are_merged_unless_another_was_reviewed(server, repo, reviewed):
    card = reviewed("touch feature")
    Repo(Path(card["worktree"])).commit({"by-hand": ""})
    with pytest.raises(ApiError, match="Review it again"):
        merge(server, card, commit=card["head"])
    landed(server, card)
    assert repo.files("main") == ["README.md", "by-hand", "feature"]


def test_the_target_of_a_base_that_is_no_local_branch(server, repo, remote, reviewed):
    landed(server, reviewed("touch tracked", base="origin/main"))
    card = reviewed("touch pinned", base=repo.git("rev-parse", "HEAD"))
    with pytest.raises(ApiError, match="--into"):
        merge(server, card)
    with pytest.raises(ApiError, match="no local branch '--force'"):
        merge(server, card, into="--force")
    landed(server, card, into="main")

    assert (repo.files("main"), remote.files("main")) == (["README.md", "pinned", "tracked"], ["README.md"])


def test_a_limited_tokens_card_is_merged_by_the_owner_and_checked_sandboxed(server, repo, tmp_path):
    need("bwrap")
    server.tie(repo)
    guest = server.client("guest", projects=["shop"])
    fields = {
        "prompt": "Work",
        "repo": str(repo),
        "run": "touch new",
        "check": f"! test -e {tmp_path}/private",
    }
    (tmp_path / "private").touch()
    card = server.settled(guest.post("/api/cards", fields)["id"])
    with pytest.raises(ApiError, match="Only a token without limits may merge"):
        guest.post(f"/api/cards/{card['id']}/merge")
    landed(server, card)
    with pytest.raises(ApiError, match="does not allow merge"):
        merge(server, card)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_during_the_check_loses_no_merge_and_leaves_nothing(
    new_server, repo, blocking_check, number
):
    server = new_server().start()
    card = server.settled(server.add(run="touch feature", repo=repo, check=blocking_check.command))
    merge(server, card)
    (check,) = eventually(lambda: blocking_check.starts)
    server.stop(number)
    server.start()
    blocking_check.release()
    wait_for_why(server, card, "merged")

    assert blocking_check.starts == [check]

    eventually(lambda: not any((server.home / "state/runs").iterdir()))
    assert tree(repo, "main") == tree(repo, card["head"])


def test_a_merge_check_has_a_log_that_show_names_and_logs_prints(server, reviewed):
    card = reviewed("touch feature", check='echo "checking in ${PWD##*/}"')
    (check,) = landed(server, card)["merge_checks"]

    assert re.search(
        rf"MERGE CHECK.*\n *{check['id']} .*finished.*passed", server.cli("show", card["id"]).stdout
    )
    assert f"merge check {check['id']} on " in server.cli("logs", card["id"]).stdout
    assert "checking in merge-" in server.cli("logs", card["id"], "--run", check["id"]).stdout


def test_a_merge_check_waits_for_the_cards_lock(server, repo, reviewed, tmp_path):
    lock, held, released = f"lock-{tmp_path.name}", tmp_path / "held", tmp_path / "released"
    card = reviewed("touch feature", lock=lock, check=f"[ ! -e {held} -o -e {released} ]")
    server.add(run="touch other", repo=repo, lock=lock, check=f"touch {held}; {until_exists(released)}")
    eventually(held.exists)
    merge(server, card)
    eventually(lambda: "merge-" in repo.git("worktree", "list"))
    time.sleep(1)  # long enough for a check that ignored the lock to fail
    assert server.card(card["id"])["merge_checks"][0]["outcome"] is None

    released.touch()
    wait_for_why(server, card, "merged")


def test_two_servers_on_one_database_merge_each_card_once(new_server, postgres, repo, blocking_check):
    url = postgres.new_database()
    one, other = new_server().start("--db", url), new_server()
    cards = [
        one.settled(one.add(run=f"touch {name}", repo=repo, check=blocking_check.command)) for name in "abc"
    ]
    other.start("--db", url, "--slots", 0)
    for card, server in zip(cards, (one, other, other), strict=True):
        merge(server, card)
        merge(one, card)
    blocking_check.release()
    wait_for_why(other, cards[-1], "merged")

    assert repo.git("log", "--format=", "--name-only", "main").split() == ["c", "b", "a", "README.md"]
    checks = {check["id"] for card in cards for check in one.card(card["id"])["merge_checks"]}
    assert len(blocking_check.starts) == len(checks) <= 3
    assert len(one.api.get("/api/events", kind="merge.landed")["items"]) == 3
