import pytest
from pydantic import ValidationError

from tilldawn.config.fleet import FailoverSettings
from tilldawn.relay.address import Address
from tilldawn.relay.client.failover import Failover

A, B, C, D = (Address(urls=(f"wss://{name}",)) for name in "abcd")


def failover(*relays):
    return Failover(relays, FailoverSettings(), 0)


def fail_at(rules, *times):
    """The relay that is chosen after each failure."""
    return [rules.failed(now) or rules.next(now).relay for now in times]


def test_it_switches_after_three_failures_or_fifteen_seconds():
    assert fail_at(failover(A, B), 1, 2, 3) == [A, A, B]
    assert fail_at(failover(A, B), 12, 15) == [A, B]


def test_an_attempt_gets_twelve_seconds_and_the_switch_thirty():
    rules = failover(A, B, C, D)
    assert rules.next(0).timeout == 12
    assert fail_at(rules, 15, 27) == [B, C]
    rules.failed(39)
    attempt = rules.next(39)
    assert attempt.relay == D
    assert 39 + attempt.wait + attempt.timeout == pytest.approx(15 + 30)


@pytest.mark.parametrize(("now", "chosen"), [(200, C), (400, A)])
def test_a_failed_relay_cools_down(now, chosen):
    rules = failover(A, B, C)
    fail_at(rules, 1, 2, 3)
    rules.connected(4)
    rules.lost(now)
    assert fail_at(rules, now, now, now) == [B, B, chosen]


def test_a_relay_that_accepts_and_drops_at_once_is_abandoned():
    rules, chosen = failover(A, B), []
    for now in (1, 2, 3):
        rules.connected(now)
        rules.lost(now + 0.1)
        chosen.append(rules.next(now + 0.1).relay)
    assert chosen == [A, A, B]


def test_when_all_relays_cool_down_the_oldest_failure_is_retried_with_backoff():
    rules = failover(A, B)
    assert fail_at(rules, *range(1, 11)) == [A, A, B, A, B, A, B, A, B, A]
    waits = {rules.next(11).wait for _ in range(20)}
    assert len(waits) == 20
    assert all(5 <= wait <= 10 for wait in waits)


def test_a_planned_restart_buys_fifteen_seconds_of_quick_retries():
    rules = failover(A, B)
    rules.restarting(100, spread=0)
    assert set(fail_at(rules, *range(100, 115))) == {A}
    assert rules.next(114).wait <= 1
    assert fail_at(rules, 115, 116, 117) == [A, A, B]


def test_the_runners_of_a_large_relay_spread_their_return():
    crowd = [failover(A) for _ in range(100)]
    for rules in crowd:
        rules.restarting(0, spread=10)
    assert 5 < max(rules.next(0).wait for rules in crowd) <= 11
    assert max(rules.next(now).wait for rules in crowd for now in range(11, 17)) <= 1


def test_a_cooldown_of_zero_is_refused():
    with pytest.raises(ValidationError, match="cooldown"):
        FailoverSettings(cooldown=0)
