import itertools

import pytest

from tests.support.night import Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.core.fingerprints import mask
from tilldawn.protocol.messages import Outcome

NO_SKILL = "Error: Unknown skill 'deploy' (request 8f3a91, /home/a/skills)"


def by_prompt(order):
    """A card's prompt says how it fails."""
    return Plan() if order.prompt.startswith("fine") else fails(order.prompt.partition("\n")[0])


def tripped(night, count=1, prompt="broken", **fields):
    cards = [night.add(prompt, agent="claude", **fields) for _ in range(count)]
    night.pass_time(3 * MINUTE)
    assert states(night, cards) == ["tripped"] * count
    return cards


def states(night, cards):
    return [night.card(card)["state"] for card in cards]


@pytest.mark.contract
@pytest.mark.parametrize(("seconds", "force", "starts"), [(60, False, 12), (180, False, 12), (60, True, 16)])
@pytest.mark.slow
def test_the_night_of_the_retry_storm(begin_night, seconds, force, starts):
    """Four cards fail alike for 7.6 hours, while a script with the owner's token resets them all."""
    night = begin_night(lambda order: fails(NO_SKILL, seconds) if order.card <= 4 else Plan(600))
    broken = [night.add(agent="claude") for _ in range(4)]
    healthy = [night.add(agent="claude") for _ in range(6)]
    for _ in range(int(7.6 * HOUR // (11 * MINUTE))):
        night.pass_time(11 * MINUTE, stride=11 * MINUTE)
        for card in broken:
            night.act(card, "reset", force=force)
    night.pass_time(7.6 * HOUR % (11 * MINUTE))

    cards = [night.card(card) for card in broken]
    assert sum(card["totals"]["starts"] for card in cards) == starts
    assert {(card["state"], card["why"]) for card in cards} == {("tripped", NO_SKILL)}
    running = {event["card"] for event in night.events("card.moved") if event["data"]["to"] == "running"}
    assert running == set(healthy)
    assert states(night, healthy) == ["done"] * 6


def test_different_causes_trip_on_the_fifth_with_doubling_delays(begin_night):
    words = iter(["one", "two", "three", "four", "five"])
    night = begin_night(lambda order: fails(next(words)))
    card = night.add(agent="claude")
    night.pass_time(HOUR, stride=10 * MINUTE)

    began = [live.began for live in night.runner.history]
    assert [round(b - a - 60) for a, b in itertools.pairwise(began)] == [10, 20, 40, 80]
    assert night.card(card)["totals"] == {"starts": 5, "failures": 5, "trips": 1, "resets": 0}


def test_reaching_running_clears_no_count(begin_night):
    night = begin_night(lambda order: Plan(outcome=Outcome.ERROR, error="broken"))
    (card,) = tripped(night)

    assert night.card(card)["totals"]["starts"] == 2


def test_three_tripped_cards_make_one_failure_enough_in_their_project_only(begin_night):
    night = begin_night(by_prompt)
    tripped(night, 3)
    (fourth,), (elsewhere,) = tripped(night), tripped(night, project="other")

    assert [night.card(card)["totals"]["starts"] for card in (fourth, elsewhere)] == [1, 2]


def test_followers_wait_for_the_probe_and_start_when_it_finishes(begin_night):
    night = begin_night(by_prompt)
    cards = tripped(night, 3)
    night.runner.script = lambda order: Plan()
    assert [night.act(card, "reset").status_code for card in cards[:2]] == [200, 200]
    assert states(night, cards) == ["starting", "tripped", "tripped"]
    assert f"probe of card {cards[0]}" in night.card(cards[1])["why"]

    night.pass_time(3 * MINUTE)
    assert states(night, cards) == ["done", "done", "tripped"]


def test_a_probe_passes_by_outliving_twice_the_longest_failure_and_still_trips_on_any(begin_night):
    night = begin_night(lambda order: fails("broken", 80))
    probe, follower = tripped(night, 2)
    night.runner.script = lambda order: fails("something else", 600)
    for card in (probe, follower):
        night.act(card, "reset")

    night.pass_time(150)
    assert states(night, [follower]) == ["tripped"]
    night.pass_time(40)
    assert states(night, [follower]) == ["starting"]
    night.pass_time(HOUR, stride=10 * MINUTE)
    assert [night.card(card)["totals"]["starts"] for card in (probe, follower)] == [3, 3]


def test_the_wait_grows_and_an_early_reset_is_refused_with_the_ways_on(begin_night):
    night = begin_night(by_prompt)
    card, sibling = tripped(night, 2)
    for minutes in (5, 20, 80, 320, 320):
        assert night.act(card, "reset").status_code == 200
        night.pass_time(60 + minutes * MINUTE - 5, stride=HOUR)
        refused = [night.act(each, "reset") for each in (card, sibling)]
        assert [response.status_code for response in refused] == [409, 409]
        night.pass_time(10)

    assert all(part in refused[0].json()["detail"] for part in ("broken", "2030-03-0", "--force", "edit"))


@pytest.mark.parametrize("way", ["force", "edit"])
def test_the_wait_can_be_skipped_five_times_a_day_for_a_cause(begin_night, way):
    night = begin_night(by_prompt)
    cards = tripped(night, 2)

    def skip(number):
        card = cards[number % 2]
        if way == "edit":
            night.request("PATCH", f"/api/cards/{card}", {"check": f"true {number}"})
        status = night.act(card, "reset", force=way == "force").status_code
        night.pass_time(61)
        return status

    assert [skip(number) for number in range(8)] == [200] * 6 + [409] * 2
    night.pass_time(25 * HOUR, stride=25 * HOUR)
    assert [skip(number) for number in range(8, 10)] == [200, 200]


@pytest.mark.slow
def test_nothing_but_a_reset_moves_a_tripped_card(begin_night):
    night = begin_night(by_prompt)
    parent = night.add("fine", agent="claude", repo=None)
    night.pass_time(MINUTE + 1)
    (card,) = tripped(night, after=[parent])
    child = night.add("fine", agent="claude", after=[card])

    refused = [night.act(card, "resume"), night.act(card, "pause"), night.act(card, "say", text="go")]
    refused.append(night.request("PATCH", f"/api/cards/{card}", {"state": "ready"}))
    night.request("PATCH", f"/api/cards/{card}", {"after": [night.add("fine", agent="claude")]})
    night.restart()
    night.pass_time(11 * HOUR, stride=HOUR)

    assert [response.status_code for response in refused] == [409, 409, 409, 422]
    assert (night.card(card)["state"], night.card(card)["totals"]["starts"]) == ("tripped", 2)
    assert night.card(child)["why"] == f"waiting for card {card}, which is tripped"


def test_pausing_between_failures_clears_neither_the_count_nor_the_delay(begin_night):
    night = begin_night(by_prompt)
    card = night.add("broken", agent="claude")
    night.pass_time(61)
    night.act(card, "pause")
    assert night.act(card, "resume").json()["not_before"] is not None

    night.pass_time(HOUR, stride=10 * MINUTE)
    assert night.card(card)["totals"] == {"starts": 2, "failures": 2, "trips": 1, "resets": 0}


def test_a_cancelled_probe_hands_over_and_a_paused_one_does_not(begin_night):
    night = begin_night(by_prompt)
    cards = tripped(night, 3)
    for card in cards:
        night.act(card, "reset")

    night.act(cards[0], "pause")
    assert states(night, cards) == ["paused", "tripped", "tripped"]
    night.act(cards[0], "cancel")
    assert states(night, cards) == ["cancelled", "starting", "tripped"]


def test_a_reset_needs_a_tripped_card(night):
    assert night.act(night.add(agent="claude"), "reset").json()["code"] == "wrong_state"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("pid 4411 died at 03:14:07", "pid 12 died at 11:02:59"),
        ("cannot open /tmp/a/b.txt: denied", "cannot open /var/c.txt: denied"),
        ("request 01a2ca35-b9af-7410 failed", "request ffab0c35-0000-abcd failed"),
        ("Thu Dec 31 23:59:59 UTC 2026 boom", "Fri Jan  1 00:00:09 UTC 2027 boom"),
    ],
)
def test_what_differs_from_try_to_try_is_masked(one, other):
    assert mask(one) == mask(other) != mask("another error")


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_probe_that_parks_or_is_handed_in_undecided_hands_over(begin_night, keep_going):
    night = begin_night(by_prompt)
    night.post("/api/shift/start", {"until": "20m"})
    (probe,), (follower,) = tripped(night, keep_going=keep_going), tripped(night)
    night.runner.script = lambda order: Plan(changed=order.card == follower)
    for card in (probe, follower):
        night.act(card, "reset")
    night.pass_time(HOUR, stride=10 * MINUTE)

    assert states(night, [probe, follower]) == ["done" if keep_going else "asking", "done"]
