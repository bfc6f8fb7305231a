"""Pushing a card's work and opening its pull request, on the simulated clock."""

import hashlib
from dataclasses import replace

import pytest

from tests.github.working import holders, later, lose_the_answer, opened, refuse
from tests.support import need
from tilldawn.background.claims import CLAIM_LASTS
from tilldawn.board.review import pull_requests
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.core.errors import Invalid
from tilldawn.git.repository import Repository
from tilldawn.review.pr_description import END
from tilldawn.runner.steps.examine import ExamineResult
from tilldawn.runner.steps.merge_parents import MergeParentsResult
from tilldawn.runner.steps.scan_secrets import SecretsResult


def follow_up(night, card):
    night.act(card["id"], "say", text="More")
    later(night, MINUTE)
    return night.card(card["id"])


def alerts(night):
    return [alert["message"] for alert in night.alerts(pull_requests.FAILED)]


@pytest.mark.contract
def test_only_a_card_that_asks_is_pushed_and_its_title_stays_text(night, repo, github):
    night.add(repo=str(repo))
    card = opened(night, repo, title="--web $(reboot)")

    assert [(pull["title"], pull["_base"], pull["draft"]) for pull in github.pulls] == [
        ("--web $(reboot)", "main", False)
    ]
    assert github.remote.git("branch", "--format=%(refname:short)").split() == ["main", card["branch"]]


@pytest.mark.parametrize("fault", ["refuse", "lose the answer"])
def test_a_failure_alerts_and_is_retried_without_a_double(night, repo, github, fault):
    hooks, hook = (github.api.before, refuse) if fault == "refuse" else (github.api.after, lose_the_answer)
    hooks["POST .*/pulls"] = hook
    card = opened(night, repo)
    assert (card["pr_url"], len(alerts(night))) == (None, 1)
    assert ("Bad credentials" if fault == "refuse" else "EOF") in alerts(night)[0]

    hooks.clear()
    night.restart()
    later(night, MINUTE)
    assert [pull["html_url"] for pull in github.pulls] == [night.card(card["id"])["pr_url"]]
    assert alerts(night) == []


def test_retries_back_off_and_end_with_the_card(night, repo, github):
    github.program.unlink()
    card = opened(night, repo)
    for _ in range(20):
        later(night, MINUTE)
    assert night.read(lambda db: PullRequest.get(db, card["id"])).failures == 7
    assert "Install the GitHub CLI" in alerts(night)[0]

    night.act(card["id"], "cancel")
    later(night, HOUR)
    assert (alerts(night), night.read(pull_requests.next_due)) == ([], None)


def test_a_closed_pull_request_is_shown_and_a_forks_is_not_taken_for_ours(night, repo, github):
    card = opened(night, repo)
    github.close_pull(github.pulls[0])
    github.add_from_fork(card["branch"])
    later(night, 5 * MINUTE)

    assert [night.card(card["id"])[name] for name in ("state", "pr_state")] == ["review", "closed"]


def test_a_follow_up_that_misses_the_merge_gets_a_pull_request_of_its_own(night, repo, github):
    card = opened(night, repo)
    github.merge(github.pulls[0])
    card = follow_up(night, card)

    assert (card["state"], card["pr_state"], card["pr_url"]) == (
        "review",
        "open",
        github.pulls[1]["html_url"],
    )
    assert github.remote.git("rev-parse", f"{card['branch']}^{{tree}}") == repo.git(
        "rev-parse", f"{card['head']}^{{tree}}"
    )


def test_each_hand_in_is_one_clean_commit(night, repo, github):
    card = night.add("Add a feature", repo=str(repo), pr=True, draft=True)
    repo.git("switch", "-qc", branch := night.card(card)["branch"])
    repo.commit({"left.env": "a secret"})
    repo.git("rm", "-q", "left.env")
    repo.commit({})
    night.act(card, "resume")
    later(night, MINUTE)
    follow_up(night, night.card(card))

    history = github.remote.git("log", "--format=%s", "--name-only", f"main..{branch}").splitlines()
    assert history == ["Add a feature", "", "file-1", "Add a feature", "", "file-0"]


def test_what_a_colleague_pushed_is_taken_in_and_never_overwritten(night, repo, github):
    card = opened(night, repo)
    theirs = github.push_as_colleague(card["branch"], {"suggestion": ""})
    follow_up(night, card)
    assert github.remote.git("rev-parse", card["branch"]) == theirs

    later(night, MINUTE)
    assert "Someone else has pushed" in night.runner.orders[-1].follow_up
    assert github.remote.files(card["branch"]) == ["README.md", "file-0", "file-1", "file-2", "suggestion"]
    assert len(github.pulls) == 1


def test_another_servers_claim_is_left_alone_until_it_expires(night, repo, github):
    night.add(repo=str(repo), pr=True)
    night.pass_time(MINUTE)
    night.write(lambda tx: pull_requests.claim(tx, "another server"))

    night.pass_time(CLAIM_LASTS - 1)
    night.make_a_pass("pull_requests")
    assert night.read(holders) == ["another server"]
    later(night, 2)
    assert len(github.pulls) == 1


def test_an_ssh_alias_is_resolved_among_two_remotes(night, repo, github, tmp_path):
    (config := tmp_path / "ssh-config").write_text("Host work\n  HostName ssh.github.com\n")
    # Only the real ssh's reading of its settings is used. Git's connection stays on this machine.
    (ssh := tmp_path / "ssh").write_text(
        f'[ "$1" = -G ] && exec {need("ssh")} -F {config} "$@"\n'
        f"for last; do :; done; exec ${{last%% *}} {github.remote}\n"
    )
    repo.git("config", "core.sshCommand", f"sh {ssh}")
    repo.git("config", "ssh.variant", "simple")
    repo.git("remote", "set-url", "origin", "git@work:acme/shop.git")
    repo.git("remote", "add", "upstream", "https://github.example/other/shop.git")

    assert opened(night, repo)["pr_url"] == github.pulls[0]["html_url"]
    assert {request.host for request in github.requests()} == {"api.github.com"}


def test_lfs_objects_are_uploaded(night, repo, github):
    need("git-lfs")
    repo.git("lfs", "install", "--local", "--skip-repo")
    repo.git("config", "lfs.url", f"file://{github.remote}")
    card = night.add(repo=str(repo), pr=True, draft=True)
    repo.git("switch", "-qc", night.card(card)["branch"])
    not_in_lfs = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large", "example.txt": not_in_lfs})
    night.act(card, "resume")
    later(night, MINUTE)

    [uploaded] = [path for path in (github.remote.path / "lfs/objects").rglob("*") if path.is_file()]
    assert (uploaded.name, uploaded.read_text()) == (hashlib.sha256(b"large").hexdigest(), "large")
    assert len(github.pulls) == 1


def test_reaching_the_remote_never_prompts_and_tells_no_secret(night, repo, github):
    card = night.add(repo=str(repo), pr=True)
    repo.git("remote", "set-url", "origin", "ssh://github.example/acme/shop")
    ssh = 'echo "https://me:secret@github.example/?token=secret askpass=$SSH_ASKPASS_REQUIRE" >&2; false'
    repo.git("config", "core.sshCommand", ssh)
    later(night, MINUTE)
    with pytest.raises(Invalid) as refused:
        night.do(Repository(night.server.git, repo.path, repo.path / ".git").fetched_base(None))

    assert night.card(card)["pr_url"] is None
    for said in (alerts(night)[0], str(refused.value)):
        assert "askpass=never" in said and "secret" not in said


def test_a_card_that_is_marked_done_at_once_still_gets_its_pull_request(night, repo, github):
    card = night.add(repo=str(repo), pr=True)
    night.pass_time(MINUTE)
    night.act(card, "done")
    night.restart()
    later(night, MINUTE)
    assert [pull["html_url"] for pull in github.pulls] == [night.card(card)["pr_url"]]


def test_a_card_in_review_can_be_given_a_pull_request(night, repo, github):
    card = night.add(repo=str(repo))
    later(night, MINUTE)
    night.request("PATCH", f"/api/cards/{card}", {"pr": True})
    later(night, 1)
    assert [pull["html_url"] for pull in github.pulls] == [night.card(card)["pr_url"]]


@pytest.mark.parametrize(("outage", "pulls"), [(HOUR, 1), (DAY, 0)])
def test_a_done_cards_pull_request_is_tried_for_a_day(night, repo, github, outage, pulls):
    card = night.add(repo=str(repo), pr=True)
    night.pass_time(MINUTE)
    night.act(card, "done")
    github.api.before[""] = refuse
    later(night, MINUTE)
    assert "Bad credentials" in alerts(night)[0]

    later(night, outage)
    github.api.before.clear()
    later(night, HOUR)
    assert (len(github.pulls), len(night.events("pr.abandoned")), alerts(night)) == (pulls, 1 - pulls, [])


def reporting(night, kind, **found):
    """The next runs also give this result about their commit."""
    work = night.runner.script

    def run(order):
        plan = work(order)
        plan.ending["scores"] = [kind(commit=plan.ending["head"], **found)]
        return plan

    night.runner.script = run


def test_a_card_with_a_secret_is_pushed_only_once_it_is_accepted(night, repo, github):
    reporting(night, SecretsResult, files=["config.py"], kinds_found=["GitHub Token"])
    card = opened(night, repo)
    assert (card["state"], github.pulls) == ("review", []) and "config.py" in card["why"]
    unread = night.request("POST", f"/api/cards/{card['id']}/accept", {"flags": ["tests_changed:1"]})
    assert unread.status_code == 409 and "config.py" in unread.json()["detail"]
    night.act(card["id"], "accept", flags=[flag["fingerprint"] for flag in card["evidence"]["flags"]])
    later(night, MINUTE)
    [pull] = github.pulls
    assert "`secret`**, accepted" in pull["body"] and "config.py" not in pull["body"]


@pytest.mark.parametrize("asked_at_first", [True, False])
def test_a_change_to_workflows_is_pushed_only_once_it_is_accepted(night, repo, github, asked_at_first):
    reporting(night, ExamineResult, workflows=[".github/workflows/ci.yml"])
    card = night.add(repo=str(repo), pr=asked_at_first)
    later(night, MINUTE)
    night.request("PATCH", f"/api/cards/{card}", {"pr": True})
    later(night, MINUTE)
    assert [flag["kind"] for flag in night.card(card)["evidence"]["flags"]] == ["workflows"]
    assert not github.tip(night.card(card)["branch"])

    night.act(card, "accept")
    later(night, MINUTE)
    assert len(github.pulls) == 1


def test_work_that_was_stopped_before_it_was_examined_is_not_pushed(night, repo, github):
    reporting(night, SecretsResult)
    work = night.runner.script
    night.runner.script = lambda order: replace(work(order), seconds=DAY)
    night.post("/api/shift/start", {"until": "1h"})
    card = night.add(repo=str(repo), pr=True, keep_going=True)
    later(night, MINUTE)
    night.post("/api/shift/end")
    later(night, 10 * MINUTE)

    card = night.card(card)
    assert (card["state"], [flag["kind"] for flag in card["evidence"]["flags"]]) == ("review", ["workflows"])
    assert not github.tip(card["branch"])


def test_a_flagged_hand_in_makes_it_a_draft_until_that_is_accepted(night, repo, github):
    card = opened(night, repo)
    [pull] = github.pulls
    reporting(night, ExamineResult, check_files=["test_`tea`.py"], failure="private output")
    follow_up(night, card)
    later(night, MINUTE)  # the agent is told of the flag once
    assert (night.card(card["id"])["pr_state"], pull["draft"]) == ("draft", True)
    assert "**Flag `tests_changed`**: " in pull["body"] and "`` test_`tea`.py ``" in pull["body"]
    assert "private output" not in pull["body"]

    night.act(card["id"], "accept")
    later(night, 1)
    assert (night.card(card["id"])["pr_state"], pull["draft"]) == ("open", False)


def test_the_description_is_rewritten_between_what_people_wrote(night, repo, github):
    card = opened(night, repo)
    [pull] = github.pulls
    pull["body"] = f"Above\r\n{pull['body']}\r\nBelow"
    pull["draft"] = True  # a person's choice, which stands
    work = night.runner.script

    def summarise(order):
        plan = work(order)
        plan.ending["summary"] = "Now <!-- end of tilldawn's part --> with \x1b milk."
        return plan

    night.runner.script = summarise
    follow_up(night, card)
    later(night, MINUTE)
    assert pull["body"].startswith("Above\n") and pull["body"].endswith("milk.\n" + END + "\nBelow")
    assert (len(github.requests("PATCH")), pull["draft"]) == (1, True)


@pytest.mark.parametrize(
    ("kind", "found"),
    [(ExamineResult, {"workflows": [".github/workflows/ci.yml"]}), (SecretsResult, {"files": ["config.py"]})],
)
def test_a_parents_flagged_work_is_not_pushed_by_the_cards_after_it(night, repo, github, kind, found):
    def after(parent, **fields):
        merged = MergeParentsResult(is_done=True, parents={parent: night.card(parent)["head"]})
        night.runner.script = lambda order: replace(
            plan := work(order), ending=plan.ending | {"scores": [merged]}
        )
        card = night.add(repo=str(repo), after=[parent], **fields)
        later(night, 2 * MINUTE)
        return card

    work = night.runner.script
    reporting(night, kind, **found)
    first = night.add(repo=str(repo))
    later(night, MINUTE)
    third = after(after(first), pr=True)
    fourth = after(third, pr=True)
    assert github.remote.git("branch") == "* main" and "work of card 1" in night.card(fourth)["why"]

    night.act(third, "accept")
    later(night, 1)
    assert (len(github.pulls), night.card(fourth)["why"]) == (2, None)
