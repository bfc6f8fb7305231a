from datetime import datetime

import pytest

from tests.support.clocks import time_zone
from tilldawn.agents.reset_times import reset_time

NOW = datetime.fromisoformat("2026-07-04T22:00-04:00").timestamp()


@pytest.fixture(autouse=True)
def in_new_york():
    with time_zone("America/New_York"):
        yield


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Claude AI usage limit reached|1749924000", "2025-06-14T18:00+00:00"),
        ("5-hour limit reached · resets 2am", "2026-07-05T02:00-04:00"),
        ("resets 12am", "2026-07-05T00:00-04:00"),
        ("resets 2:30pm (Pacific/Auckland)", "2026-07-05T14:30+12:00"),
        ("resets Jan 2, 9am (UTC)", "2027-01-02T09:00+00:00"),
        ("or try again at Jul 5th, 2026 8:19 PM.", "2026-07-05T20:19-04:00"),
        ("try again at 9:59 PM.", "2026-07-04T21:59-04:00"),
        ("Your quota will reset after 8h44m7s.", "2026-07-05T06:44:07-04:00"),
        ("try again in 2 days 3 hours", "2026-07-07T01:00-04:00"),
    ],
)
def test_each_wording(text, expected):
    assert reset_time(text, NOW) == datetime.fromisoformat(expected).timestamp()


@pytest.mark.parametrize("text", [None, "Usage limit reached", "resets 2pm (Nowhere/Land)", "resets 99:99"])
def test_no_time_is_unknown(text):
    assert reset_time(text, NOW) is None
