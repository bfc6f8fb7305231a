"""Times and amounts as people type them."""

from datetime import UTC, datetime

import pytest

from tilldawn.core.amounts import parse_dollars, parse_tokens
from tilldawn.core.clock import parse_deadline

EVENING = datetime(2030, 3, 4, 22, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        *((text, 9) for text in ("7", "07", "07.00", "0700", "7 a.m.", "tomorrow 7", "Tomorrow at 7am")),
        ("23", 1),
        ("24:00", 2),
        ("tomorrow 24:00", 26),
        ("tomorrow 23:00", 25),
        ("8 hours", 8),
        ("90min", 1.5),
        ("1 hour and 30 minutes", 1.5),
        ("3600", 1),
    ],
)
def test_a_deadline(text, hours):
    assert parse_deadline(text, EVENING) == EVENING + hours * 3600


@pytest.mark.parametrize(
    "text", ["730", "1900", "2400", "2430", "24:30", "7.5", "25", "7.60", "tomorrow", "8 months"]
)
def test_a_deadline_that_could_mean_two_things_or_none_is_refused(text):
    with pytest.raises(ValueError, match="Invalid deadline"):
        parse_deadline(text, EVENING)


def test_amounts():
    assert [*map(parse_dollars, ("$40", "40 USD", "$1,200.50", ".5"))] == [40, 40, 1200.5, 0.5]
    assert [*map(parse_tokens, ("1,000,000", "2M", "1.1m", "500k tokens", "1e6"))] == [
        1_000_000,
        2_000_000,
        1_100_000,
        500_000,
        1_000_000,
    ]


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_dollars, "12,50"), (parse_dollars, "€40"), (parse_dollars, "nan"), (parse_tokens, "1.000")],
)
def test_an_amount_that_could_be_misread_is_refused(parse, text):
    with pytest.raises(ValueError, match=r"Invalid (amount|token count) .*\. Use "):
        parse(text)
