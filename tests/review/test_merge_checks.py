"""How merge checks are placed, stopped and tried again, on the simulated clock."""

import pytest

from tests.review.queue import run_for
from tests.support.night import Plan
from tilldawn.board.cards import commands
from tilldawn.board.records import Card
from tilldawn.board.review.batches import MAX_TRIES
from tilldawn.git.review.commits import Committer
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage

CHECK_SECONDS = 20


@pytest.fixture
def plans():
    """For the next merge checks. Any further one passes."""
    return []


@pytest.fixture
def night(begin_night, plans):
    def script(job):
        if job.purpose != JobKind.MERGE_CHECK:
            return Plan(usage=Usage(tokens=1000))
        return plans.pop(0) if plans else Plan(CHECK_SECONDS, ending={"passed": True})

    return begin_night(script, slots=1, budget={"daily_tokens": 1000})


@pytest.fixture
def queue(night, repo):
    """Queues the merge of a new card that adds a file, and returns the card's id."""

    def queue(name="feature", **options):
        card_id = night.add(repo=str(repo), draft=True, check="true", **options)
        card = night.read(lambda db: Card.get(db, card_id))
        repo.git("switch", "-qc", card.branch)
        card.head, card.state, card.starts = repo.commit({name: ""}), "review", 1
        repo.git("switch", "-q", "main")
        night.write(lambda tx: card.save(tx.db))
        night.post(f"/api/cards/{card_id}/merge")
        run_for(night, 1)
        return card_id

    return queue


def outcomes(night, card):
    return [check["outcome"] for check in night.card(card)["merge_checks"]]


@pytest.mark.slow
def test_it_waits_for_a_free_slot_and_goes_before_ready_cards(night, queue):
    night.add(run="first")
    second = night.add(run="second")
    card = queue()
    assert (night.card(card)["why"], outcomes(night, card)) == (
        "waiting to merge: waiting for a free slot",
        [],
    )

    run_for(night, 60)
    assert (outcomes(night, card), night.card(second)["state"]) == ([None], "ready")
    run_for(night, CHECK_SECONDS)
    assert night.card(card)["state"] == "done"


@pytest.mark.slow
def test_it_waits_for_a_runner_with_its_labels_and_lets_others_pass(night, repo, queue):
    card, other = queue(on=["gpu"]), queue("other")
    run_for(night, CHECK_SECONDS + 10)
    assert night.card(card)["why"] == "waiting to merge: no runner is online with a slot and the label gpu"
    assert (outcomes(night, card), repo.files("main")) == ([], ["README.md", "other"])
    assert night.card(other)["state"] == "done"

    night.runner.labels = ["gpu"]
    night.restart()
    run_for(night, CHECK_SECONDS + 10)
    assert (outcomes(night, card), repo.files("main")) == (["finished"], ["README.md", "feature", "other"])


@pytest.mark.slow
def test_a_spent_budget_does_not_hold_it(night, queue):
    night.add()
    night.pass_time(100)
    held, card = night.add(), queue()
    run_for(night, CHECK_SECONDS + 1)

    assert night.card(card)["state"] == "done"
    assert (night.card(held)["state"], night.card(held)["runs"]) == ("ready", [])


def test_a_lost_check_is_started_again(night, queue, plans):
    plans.append(Plan(1, Outcome.LOST))
    card = queue()
    run_for(night, CHECK_SECONDS + 3)

    assert (night.card(card)["state"], outcomes(night, card)) == ("done", ["lost", "finished"])
    assert [event["data"]["run"] for event in night.events("merge.started")] == [1, 2]


def test_a_check_that_keeps_getting_lost_raises_an_alert(night, repo, queue, plans):
    plans += [Plan(1, Outcome.LOST)] * MAX_TRIES
    card = queue()
    run_for(night, 10)

    assert night.card(card)["why"] == "not merged: The check ended as lost."
    assert (outcomes(night, card), len(night.alerts("merge_failed"))) == (["lost"] * MAX_TRIES, 1)
    assert repo.files("main") == ["README.md"]


@pytest.mark.slow
def test_a_merge_that_is_withdrawn_and_queued_again_gets_a_new_check(night, queue):
    card = queue()
    night.frozen.add("dispatch")  # so the first check is still open
    night.request("DELETE", f"/api/cards/{card}/merge")
    night.post(f"/api/cards/{card}/merge")
    run_for(night, 1)
    night.frozen.clear()
    run_for(night, CHECK_SECONDS + 3)

    assert (night.card(card)["state"], outcomes(night, card)) == ("done", ["stopped", "finished"])


def test_a_card_that_is_cancelled_just_before_its_landing_is_not_merged(night, repo, queue, monkeypatch):
    card, commit = queue(), Committer.commit

    async def cancel_first(*args):
        await night.journal.write(lambda tx: commands.cancel(tx, card))
        return await commit(*args)

    monkeypatch.setattr(Committer, "commit", cancel_first)
    run_for(night, CHECK_SECONDS + 3)

    assert (night.card(card)["state"], repo.files("main")) == ("cancelled", ["README.md"])


def test_it_shows_as_its_runners_load_and_stops_when_its_card_is_cancelled(night, queue):
    card = queue()
    assert night.get("/api/board/load") == {"scripted": [card]}
    night.act(card, "cancel")
    assert outcomes(night, card) == ["stopped"]
    assert night.events("merge.checked")[0]["data"]["outcome"] == "stopped"
