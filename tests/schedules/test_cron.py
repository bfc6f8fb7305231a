from datetime import datetime

import pytest

from tilldawn.core.clock import DAY
from tilldawn.core.errors import Invalid
from tilldawn.triggers.schedules.cron import MAX_COUNTED, Cron


def at(text):
    return datetime.fromisoformat(text).timestamp()


def following(expression, start, count, zone="Europe/Berlin"):
    cron, now, found = Cron.parse(expression, zone, at(start)), at(start), []
    for _ in range(count):
        now = cron.first_after(now)
        found.append(cron.show(now)[5:])
    return found


def test_a_time_that_spring_skips_comes_when_the_gap_ends():
    assert following("0,30 2 * * *", "2030-03-30T02:15+01:00", 3) == [
        "03-30 02:30 CET",
        "03-31 03:00 CEST",
        "04-01 02:00 CEST",
    ]


def test_a_time_that_autumn_repeats_comes_once():
    assert following("30 2 * * *", "2030-10-27T00:00+02:00", 2) == ["10-27 02:30 CEST", "10-28 02:30 CET"]
    assert following("30 2 * * *", "2030-10-27T02:10+01:00", 1) == ["10-28 02:30 CET"]


def test_an_hourly_schedule_keeps_its_pace_through_the_change():
    assert following("@hourly", "2030-10-27T01:30+02:00", 3) == [
        "10-27 02:00 CEST",
        "10-27 02:00 CET",
        "10-27 03:00 CET",
    ]


@pytest.mark.parametrize(
    ("wrapping", "listed"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * 6,0"),
        ("0 9 * * fri-mon,3", "0 9 * * 5,6,0,1,3"),
        ("0 9 * * 5-7", "0 9 * * 5,6,0"),
        ("0 9 * * 0-7", "0 9 * * *"),
        ("0 22-6/2 * * *", "0 22,0,2,4,6 * * *"),
        ("0 9 1 NOV-FEB *", "0 9 1 11,12,1,2 *"),
    ],
)
def test_a_range_may_wrap_around(wrapping, listed):
    assert following(wrapping, "2030-01-01T00:00Z", 9) == following(listed, "2030-01-01T00:00Z", 9)
    assert Cron.parse(wrapping, "UTC", 0).in_words().startswith("At")


def test_years_of_missed_minutes_are_not_gone_through():
    first = at("2030-01-01T00:00Z")
    cron, now = Cron.parse("* * * * *", "UTC", first), first + 3650 * DAY + 59
    assert (cron.count(first, now), cron.latest(first, now)) == (MAX_COUNTED, now - 59)


def test_the_latest_time_may_be_long_ago():
    first = at("2030-01-01T00:00Z")
    cron = Cron.parse("@monthly", "UTC", first)
    assert cron.latest(first, at("2030-01-30T00:00Z")) == first
    assert cron.latest(first, at("2030-04-30T00:00Z")) == at("2030-04-01T00:00Z")


@pytest.mark.parametrize(
    ("expression", "zone", "expected"),
    [
        ("* * * *", "UTC", "five fields"),
        ("0 0 2 * * *", "UTC", "five fields"),
        ("@reboot", "UTC", "five fields"),
        ("0 24 * * *", "UTC", "Bad hour"),
        ("*/0 * * * *", "UTC", "Bad minute"),
        ("*/90 * * * *", "UTC", "more than the 60 minutes"),
        ("0 1,*/36 * * *", "UTC", "more than the 24 hours"),
        ("0 0 */45 * *", "UTC", "more than the 31 days"),
        ("0 0 * * MON/14", "UTC", "more than the 7 weekdays"),
        ("0 0 * * SAT-SUN/0", "UTC", "Bad day-of-week"),
        ("0 0 30 2 *", "UTC", "Bad day-of-month"),
        ("0 0 */31 * MON#5", "UTC", "never comes"),
        ("0 0 * * MON#1/2", "UTC", "Bad day-of-week"),
        ("0 0 L/2,LW-3 * *", "UTC", "Bad day-of-month"),
        ("@daily", "Europe", "no time zone"),
        ("@daily", "../UTC", "no time zone"),
    ],
)
def test_bad_input_is_refused_by_name(expression, zone, expected):
    with pytest.raises(Invalid, match=expected):
        Cron.parse(expression, zone, at("2030-01-01T00:00Z"))
