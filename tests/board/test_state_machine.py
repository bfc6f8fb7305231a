"""Any order of commands, outcomes and restarts keeps the board's promises."""

import itertools
from collections import Counter, defaultdict
from datetime import datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.night import Night, Plan
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.protocol.messages import Outcome

CARDS = st.integers(1, 3)
WAITS = [5 * MINUTE, 20 * MINUTE, 80 * MINUTE, 320 * MINUTE]
OUTCOMES = st.sampled_from([Outcome.ERROR, Outcome.FATAL] * 5 + [*Outcome])


class Board(RuleBasedStateMachine):
    def __init__(self, night):
        super().__init__()
        self.night = night

    @initialize(chained=st.booleans())
    def add_cards(self, chained):
        for after in ([], [], [1] * chained):
            self.night.add(agent="claude", after=after)

    @precondition(lambda self: self.night.runner.live)
    @rule(
        outcome=OUTCOMES, error=st.sampled_from(["one", "one", "two"]), passed=st.booleans(), how_many=CARDS
    )
    def end_runs(self, outcome, error, passed, how_many):
        def end():
            for live in list(self.night.runner.live.values())[:how_many]:
                self.night.runner.end(
                    live, self.night.clock.now(), outcome=outcome, error=error, passed=passed
                )

        self.night.call(end)
        self.night.pass_time(1)

    @rule(force=st.booleans(), error=st.sampled_from(["one", "two"]), rounds=st.integers(1, 8))
    def hammer(self, force, error, rounds):
        """What a keep-alive script does."""
        for _ in range(rounds):
            for card in (1, 2, 3):
                self.night.act(card, "reset", force=force)
            self.end_runs(Outcome.FATAL, error, False, 3)

    @rule(card=CARDS, action=st.sampled_from(["pause", "resume", "reset"] * 3 + ["cancel", "done"]))
    def command(self, card, action):
        assert self.night.act(card, action).status_code in (200, 409)

    @rule(card=CARDS)
    def say(self, card):
        assert self.night.act(card, "say", text="Go on").status_code in (200, 409)

    @rule(card=CARDS, check=st.sampled_from(["a", "b"]))
    def edit(self, card, check):
        assert self.night.request("PATCH", f"/api/cards/{card}", {"check": check}).status_code in (200, 409)

    @rule(seconds=st.sampled_from([11, 130, 6 * MINUTE, 21 * MINUTE]))
    def wait(self, seconds):
        self.night.pass_time(seconds, stride=HOUR)

    @rule(forget=st.booleans())
    def restart(self, forget):
        if forget:
            self.night.runner.live.clear()
        self.night.restart(after=5)

    def teardown(self):
        try:
            events = self.night.events()
            for card in self.night.get("/api/cards")["items"]:
                check_history(card, [event for event in events if event["card"] == card["id"]])
            check_probes(events)
        finally:
            self.night.close()


def at(event):
    return datetime.fromisoformat(event["at"]).timestamp()


def check_history(card, events):
    """Goes through one card's events with rules of its own, and none of the board's code."""
    state, open_run, is_paid, on_probation = "ready", None, False, False
    streak, failed_probes, tripped_at, skips = 0, 0, 0, []
    for event in events:
        kind, data = event["kind"], event["data"]
        if kind == "run.started":
            assert (state, open_run) == ("ready", None), "a second open run, or a start from another state"
            assert streak < 5 or on_probation, "started beyond the longest streak"
            open_run = data["run"]
        elif kind == "run.ended":
            assert open_run == data["run"]
            open_run, streak = None, streak + data["failure"]
            if data["failure"] and on_probation:
                on_probation, failed_probes, is_paid = False, failed_probes + 1, None
            if data["outcome"] == "finished":
                streak, failed_probes, on_probation = 0, 0, False
        elif kind == "card.tripped":
            tripped_at, is_paid = at(event), False
        elif kind == "card.reset":
            is_paid = True
            if failed_probes and at(event) < tripped_at + WAITS[min(failed_probes, 4) - 1] - 0.01:
                skips = [*(skip for skip in skips if skip > at(event) - DAY), at(event)]
                assert len(skips) <= 5, "the wait was skipped too often"
        elif kind == "card.moved":
            assert data["from"] == state and is_paid is not None, "a failed probe did not trip"
            if state == "tripped" and data["to"] not in ("cancelled", "done"):
                assert is_paid, "left tripped without a reset"
                is_paid, on_probation = False, True
            state = data["to"]
    kinds = Counter(event["kind"] for event in events)
    failures = sum(event["data"]["failure"] for event in events if event["kind"] == "run.ended")
    counted = {"starts": kinds["run.started"], "trips": kinds["card.tripped"], "resets": kinds["card.reset"]}
    assert (card["state"], card["open_run"], card["totals"]) == (
        state,
        open_run,
        counted | {"failures": failures},
    )


def check_probes(events):
    """A cause has one probe at a time, and its wait is skipped five times a day at most."""
    probes, skips = {}, defaultdict(list)
    for event in events:
        kind, data = event["kind"], event["data"]
        if kind == "card.reset" and data["follows"] is None:
            assert data["cause"] not in probes
            probes[data["cause"]] = event["card"]
            skips[data["cause"]] += [at(event)] * data["forced"]
            assert sum(skip > at(event) - DAY for skip in skips[data["cause"]]) <= 5
        elif kind in ("probe.passed", "probe.failed") or data.get("to") in ("cancelled", "done"):
            probes = {cause: card for cause, card in probes.items() if card != event["card"]}


@pytest.mark.slow
@pytest.mark.contract
def test_the_board_keeps_its_promises(tmp_path, new_db_url):
    examples = 15 if new_db_url().startswith("sqlite") else 4
    numbers = itertools.count()

    def board():
        return Board(Night(tmp_path / str(next(numbers)), new_db_url(), lambda order: Plan(DAY), slots=2))

    options = settings(
        max_examples=examples, stateful_step_count=25, deadline=None, derandomize=True, database=None
    )
    run_state_machine_as_test(board, settings=options)
