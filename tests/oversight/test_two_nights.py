"""The two nights that tilldawn exists to prevent, on a simulated clock."""

import random

import pytest

from tests.support.night import EVENING, Plan, fails
from tilldawn.core.clock import HOUR, MINUTE
from tilldawn.protocol.usage import Usage
from tilldawn.runner.steps.commit import CommitResult

MISSING = "Error: Unknown skill(s): benchmark-runner"


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.slow
def test_a_retry_storm_is_reported_at_once_and_only_a_few_times(begin_night, receiver, force):
    night = begin_night(lambda job: fails(MISSING), notify={"urls": [receiver.channel]})
    receiver.clock = night.clock
    night.post("/api/shift/start", {"until": "7.6h"})
    cards = [night.add() for _ in range(4)]
    for _ in range(42):
        night.pass_time(11 * MINUTE, stride=HOUR)
        for card in cards:
            night.act(card, "reset", force=force)

    first, *_, last = receiver.notifications
    assert MISSING in first["message"] and first["at"] - EVENING <= 3 * MINUTE
    assert len(receiver.notifications) <= 6
    assert last["title"].startswith("tilldawn: Shift 1") and "by owner" in last["message"]
    assert night.get("/api/audit")["ok"]


@pytest.mark.slow
def test_agents_that_stop_early_work_all_night(begin_night):
    rng = random.Random(2)

    def stops_early(job):
        usage = Usage(tokens=rng.randrange(10**6), cost_usd=rng.randrange(500) / 100)
        return Plan(rng.randint(5, 90) * MINUTE, changed=rng.random() < 0.8, usage=usage)

    night = begin_night(stops_early, slots=7)
    night.post("/api/shift/start", {"until": "8h"})
    cards = [night.add(keep_going=True) for _ in range(7)]
    night.pass_time(8 * HOUR + MINUTE)

    endings = [live.ended for live in night.runner.history]
    worked = sum(ended.seconds for ended in endings)
    assert worked >= 0.98 * 7 * 8 * HOUR
    expected = {
        "starts": len(endings),
        "productive_seconds": sum(ended.seconds for ended in endings if ended.last(CommitResult).changed),
        "wasted_seconds": sum(ended.seconds for ended in endings if not ended.last(CommitResult).changed),
        "tokens": sum(ended.usage.tokens for ended in endings),
        "cost_usd": sum(ended.usage.cost_usd for ended in endings),
        **dict.fromkeys(("trips", "resets", "failures", "held_seconds", "idle_seconds", "gap_seconds"), 0),
    }
    report = night.get("/api/report")
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=0.001)
    assert report["is_final"] and report["cards"] == cards and report["done"]["total"] == 7
