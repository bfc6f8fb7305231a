from dataclasses import replace

import pytest

from tilldawn.background import claims
from tilldawn.notifications.outbox import ChannelCursor


@pytest.mark.contract
def test_claims_are_exclusive_and_can_be_renewed_released_and_taken_over(night):
    def scenario(tx):
        def take(holder, **options):
            return claims.take(tx, [ChannelCursor.get(tx.db, key) for key in "abc"], holder, **options)

        for key in "abc":
            ChannelCursor(digest=key, cursor=0).save(tx.db)
        first, second = take("one", limit=2, lasts=30)
        assert [row.digest for row in take("two")] == ["c"]

        first.release(tx, 0)
        assert ChannelCursor.get(tx.db, "a").holder is None
        [renewed] = take("one", limit=1)
        assert ChannelCursor.get(tx.db, "b").held_until == renewed.held_until > second.held_until

        renewed.held_until = 0
        renewed.save(tx.db)
        assert {row.digest for row in take("two")} == set("abc")
        assert second.still_held(tx) is None

    night.write(scenario)


@pytest.mark.postgres
def test_a_server_whose_clock_runs_ahead_takes_no_claim_over(night):
    def scenario(tx):
        (row := ChannelCursor(digest="a", cursor=0)).save(tx.db)
        claims.take(tx, [row], "one")
        return claims.take(replace(tx, now=row.held_until + 1), [row], "two")

    assert night.write(scenario) == []
