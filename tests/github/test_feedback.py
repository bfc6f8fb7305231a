"""CI, reviews and conflicts reach the agent by themselves, on the simulated clock."""

import re

import pytest

from tests.github.working import later, opened
from tests.support.github.server import Refused
from tests.support.night import Plan
from tilldawn.core.clock import MINUTE

LOG = """\
2030-03-04T22:00:01.0000000Z \x1b[31mFAILED test_tea\x1b[0m
2030-03-04T22:00:02.0000000Z ##[error]Process completed with exit code 1.
2030-03-04T22:00:03.0000000Z Post job cleanup.
"""


@pytest.fixture
def pull(night, repo, github):
    opened(night, repo)
    return github.pulls[0]


def poll(night):
    """Returns the follow-ups that came of one poll, once the agent's answer to them is pushed."""
    before = len(night.runner.orders)
    later(night, 5 * MINUTE)
    if night.card(1)["state"] in ("ready", "starting", "running"):
        later(night, MINUTE)
    return [order.follow_up for order in night.runner.orders[before:]]


@pytest.mark.contract
def test_failed_checks_go_to_the_agent_together_with_their_logs_and_only_once(night, github, pull):
    github.api.page_size = 2
    github.run_ci(pull, "success", "lint")
    github.run_ci(pull, None, "slow")
    github.run_ci(pull, "failure", log="x" * (2 << 20) + "\n" + LOG)
    github.set_status(pull, "error", "other/ci", "Out of disk")
    assert (poll(night), night.card(1)["pr_ci"]) == ([], "failed")

    github.run_ci(pull, "timed_out", "slow")
    night.runner.script = lambda order: Plan(changed=False, ending={"head": head})
    head = night.card(1)["head"]
    [told] = poll(night)
    fenced = re.search(r"<(untrusted-\w+)>(.*)</\1>", told, re.DOTALL)[2]
    assert "\nFAILED test_tea\n##[error]Process completed with exit code 1.\n" in fenced
    assert re.findall("Failed: (.*)", fenced) == ["tests", "slow", "other/ci"]
    assert "Out of disk" in fenced and "log cannot be read" in fenced
    assert "cleanup" not in told and len(told) < 10_000

    github.run_ci(pull, "failure", log=LOG)
    assert (poll(night), night.card(1)["state"]) == ([], "review")


def test_only_what_someone_with_write_access_has_sent_goes_to_the_agent(night, github, pull):
    github.review(pull, "From a stranger", [("a.py", 1, "From a stranger")], "CHANGES_REQUESTED", "stranger")
    github.comment(pull["number"], "From an app", by="coverage[bot]")
    github.review(pull, "Looks good", state="APPROVED")
    unsent = github.review(pull, lines=[("tea.py", 7, "Name the price")], state="PENDING")
    github.run_ci(pull, "success")
    assert (poll(night), night.card(1)["pr_ci"]) == ([], "passed")

    unsent |= {"state": "CHANGES_REQUESTED", "body": "Nearly", "submitted_at": github.stamp()}
    github.comment(pull["number"], "And a test, please", by="owner")
    [told] = poll(night)
    assert sorted(re.findall(r"(.* wrote.*):\n(.*)", told)) == [
        ("maintainer wrote", "Nearly"),
        ("maintainer wrote on tea.py:7", "Name the price"),
        ("owner wrote", "And a test, please"),
    ]
    assert (poll(night), night.card(1)["pr_ci"], len(github.pulls)) == ([], None, 1)

    github.api.requests.clear()
    poll(night)
    assert {request.status for request in github.requests()} == {304}


def test_a_conflict_with_the_base_is_resolved_on_top_of_it(night, github, pull):
    theirs = github.push_as_colleague("main", {"file-0": "theirs"})
    [told] = poll(night)

    assert "conflicts with main" in told
    assert github.remote.git("merge-base", "main", pull["_head"]) == theirs
    assert poll(night) == []


def test_a_failure_on_a_colleagues_commit_is_fixed_on_top_of_it(night, github, pull):
    theirs = github.push_as_colleague(pull["_head"], {"suggestion": ""})
    github.run_ci(pull, "failure", log=LOG)

    assert len(poll(night)) == 1
    assert github.remote.git("rev-parse", f"{pull['_head']}^") == theirs


def test_after_three_rounds_the_card_asks_and_an_answer_gives_it_three_more(night, github, pull):
    for attempt in range(4):
        github.run_ci(pull, "failure", log=f"attempt {attempt}")
        assert len(poll(night)) == (attempt < 3)
    card = night.card(1)
    assert card["state"] == "asking" and "3 automatic rounds" in card["why"] and "(tests)" in card["why"]

    night.act(1, "say", text="Try the other parser")
    later(night, MINUTE)
    assert all(text in night.runner.orders[-1].follow_up for text in ("attempt 3", "other parser"))
    github.run_ci(pull, "failure", log=LOG)
    assert len(poll(night)) == 1


def test_a_card_that_asks_is_done_when_its_pull_request_is_merged(night, github, pull):
    night.settings.review = night.settings.review.model_copy(update={"pr_rounds": 0})
    github.comment(pull["number"], "One more thing")
    assert (poll(night), night.card(1)["state"]) == ([], "asking")

    github.merge(pull)
    assert (poll(night), night.card(1)["state"]) == ([], "done")


def test_a_secondary_rate_limit_is_waited_out(night, github, pull):
    def limit(request):
        raise Refused(403, "You have exceeded a secondary rate limit.", {"Retry-After": 600})

    github.api.before[""] = limit
    github.api.requests.clear()
    later(night, 5 * MINUTE)
    github.api.before.clear()
    later(night, 9 * MINUTE)
    assert (len(github.requests()), night.alerts("pull_request_failed")) == (1, [])
    later(night, MINUTE)
    assert github.requests()[-1].status in (200, 304)


def test_an_automatic_round_does_not_replace_a_pull_request_that_was_closed(night, github, pull):
    github.run_ci(pull, "failure", log=LOG)
    later(night, 5 * MINUTE)
    github.close_pull(pull)
    later(night, 5 * MINUTE)
    assert (len(night.runner.orders), len(github.pulls), night.card(1)["pr_state"]) == (2, 1, "closed")

    night.act(1, "say", text="Offer it again")
    later(night, MINUTE)
    assert len(github.pulls) == 2
