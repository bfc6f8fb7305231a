"""On the simulated clock, with real repositories; each scripted run makes a real commit."""

import itertools

import pytest

from tests.review.github import GitHub
from tests.support.night import Plan
from tilldawn.background.claims import CLAIM_LASTS
from tilldawn.board.review import pull_requests
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.core.errors import Invalid
from tilldawn.git.repository import Repository
from tilldawn.runner.steps.scan_secrets import SecretsResult


@pytest.fixture
def github(tmp_path, repo):
    return GitHub(tmp_path / "github", repo)


@pytest.fixture
def night(begin_night, repo, github):
    numbers = itertools.count()

    def work(order):
        source = order.source
        is_new = not repo.git("branch", "--list", source.branch)
        repo.git("switch", "-q", *(("-c", source.branch, source.base_commit) if is_new else (source.branch,)))
        for commit in source.merges:
            repo.git("merge", "-q", "--no-edit", commit)
        head = repo.commit({f"file-{next(numbers)}": ""})
        repo.git("switch", "-q", "main")
        return Plan(ending={"head": head, "summary": "It is done."})

    night = begin_night(work, review={"gh": str(github.program)})
    night.frozen.add("pull_requests")
    return night


def holders(db):
    return [row.holder for row in db.execute(PullRequest.table.select()) if row.holder]


def later(night, seconds):
    """Lets time pass, and then the server do all that is due, which takes real time."""
    night.pass_time(seconds, stride=seconds)
    while (due := night.read(pull_requests.next_due)) is not None and due <= night.clock.now():
        night.make_a_pass("pull_requests")
        night.do(night.journal.until(lambda db: not holders(db), 0.1))


def opened(night, repo, **fields):
    card = night.add(repo=str(repo), pr=True, **fields)
    later(night, MINUTE)
    return night.card(card)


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

    assert [(pull["title"], pull["base"], pull["isDraft"]) for pull in github.pulls] == [
        ("--web $(reboot)", "main", True)
    ]
    assert github.remote.git("branch", "--format=%(refname:short)").split() == ["main", card["branch"]]


@pytest.mark.parametrize("fault", ["refuse", "lose the answer"])
def test_a_failure_alerts_and_is_retried_without_a_double(night, repo, github, fault):
    github.fault(fault)
    card = opened(night, repo)
    assert (card["pr_url"], len(alerts(night))) == (None, 1)
    assert ("Bad credentials" if fault == "refuse" else "unexpected EOF") in alerts(night)[0]

    github.fault("")
    night.restart()
    later(night, MINUTE)
    assert [pull["url"] for pull in github.pulls] == [night.card(card["id"])["pr_url"]]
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
    github.end(card["pr_url"], "CLOSED")
    github.add_from_fork(card["branch"])
    later(night, 5 * MINUTE)

    assert [night.card(card["id"])[name] for name in ("state", "pr_state")] == ["review", "closed"]


def test_a_follow_up_that_misses_the_merge_gets_a_pull_request_of_its_own(night, repo, github):
    card = opened(night, repo)
    github.end(card["pr_url"], "MERGED")
    card = follow_up(night, card)

    assert (card["state"], card["pr_state"], card["pr_url"]) == ("review", "draft", github.pulls[1]["url"])
    assert github.remote.git("rev-parse", card["branch"]) == card["head"]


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


def test_gh_is_told_which_of_several_remotes_without_credentials(night, repo, github):
    card = opened(night, repo)
    repo.git("config", "protocol.https.allow", "never")  # the address below is only to be read
    repo.git("remote", "add", "upstream", github.remote)
    repo.git("remote", "set-url", "origin", "https://me:secret@github.example/acme/shop.git")
    github.program.write_text(f'#!/bin/sh\necho "$@" > {github.folder}/said; echo []\n')
    later(night, 5 * MINUTE)

    assert (github.folder / "said").read_text().split()[-1] == "--repo=github.example/acme/shop"
    assert night.card(card["id"])["pr_url"] == card["pr_url"]


def test_reaching_the_remote_never_prompts_and_tells_no_secret(night, repo, github):
    card = night.add(repo=str(repo), pr=True)
    repo.git("remote", "set-url", "origin", "ssh://github.example/shop")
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
    assert [pull["url"] for pull in github.pulls] == [night.card(card)["pr_url"]]


def test_a_card_in_review_can_be_given_a_pull_request(night, repo, github):
    card = night.add(repo=str(repo))
    later(night, MINUTE)
    night.request("PATCH", f"/api/cards/{card}", {"pr": True})
    later(night, 1)
    assert [pull["url"] for pull in github.pulls] == [night.card(card)["pr_url"]]


@pytest.mark.parametrize(("outage", "pulls"), [(HOUR, 1), (DAY, 0)])
def test_a_done_cards_pull_request_is_tried_for_a_day(night, repo, github, outage, pulls):
    card = night.add(repo=str(repo), pr=True)
    night.pass_time(MINUTE)
    night.act(card, "done")
    github.fault("refuse")
    later(night, MINUTE)
    assert "Bad credentials" in alerts(night)[0]

    later(night, outage)
    github.fault("")
    later(night, HOUR)
    assert (len(github.pulls), len(night.events("pr.abandoned")), alerts(night)) == (pulls, 1 - pulls, [])


def test_a_card_with_a_secret_is_pushed_only_once_it_is_accepted(night, repo, github):
    work = night.runner.script

    def leak(order):
        plan = work(order)
        plan.ending["scores"] = [
            SecretsResult(commit=plan.ending["head"], files=["config.py"], kinds_found=["GitHub Token"])
        ]
        return plan

    night.runner.script = leak
    card = opened(night, repo)
    assert (card["state"], github.pulls) == ("review", []) and "config.py" in card["why"]
    night.act(card["id"], "accept")
    later(night, MINUTE)
    assert len(github.pulls) == 1
