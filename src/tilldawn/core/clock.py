"""Time: the clock that tests replace, and how times and durations are read and written."""

import math
import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_DURATION = 3650 * DAY

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
_NUMBER = r"\d{1,20}(?:\.\d{1,20})?"
_PART = rf"({_NUMBER}) ?(ms|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_TIME_OF_DAY = (
    r"(?:(?P<day>today|tomorrow) (?:at )?)?(?P<hour>\d\d?)(?:(?:[:.]|(?<=0\d))(?P<minute>\d\d))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?(?: (?P<day_after>today|tomorrow))?"
)


class Clock:
    """The source of the current time, which tests replace."""

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def awake(self) -> float:
        """Seconds on a clock that never jumps and stands still while the machine sleeps."""
        return time.monotonic()


def parse_duration(value: str | float) -> float:
    """Seconds, from a number or from text such as `90s`, `15m` or `1h30m`."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(_NUMBER, text):
            value = float(text)
        elif re.fullmatch(rf"(?:{_PART},? ?(?:and )?){{1,5}}", text):
            parts = re.findall(_PART, text)
            value = sum(float(number) * _UNITS.get(unit, _UNITS[unit[0]]) for number, unit in parts)
        else:
            raise ValueError(f"Invalid duration {value[:40]!r}. Use 90s, 15m or 1h30m.")
    if not 0 <= value <= MAX_DURATION:
        raise ValueError("The duration is out of range. Use one between 0 and 10 years.")
    return float(value)


def parse_deadline(value: str | float, now: float, zone: tzinfo | None = None) -> float:
    """From the next such time of day, a duration, or a date and time; local unless it has an offset."""
    text = " ".join(str(value).split())
    try:
        if isinstance(value, str) and (found := re.fullmatch(_TIME_OF_DAY, text.lower())):
            return _next_time_of_day(found, now, zone)
        if isinstance(value, str) and re.fullmatch(r"([01]?\d|2[0-4])[0-5]\d|\d\d?\.\d", text):
            raise ValueError  # 730 may be 07:30 or a number of seconds
        if re.match(r"\d{4}-", text):
            at = datetime.fromisoformat(text)
            return at.replace(tzinfo=at.tzinfo or zone).timestamp()
        return now + parse_duration(value)
    except (ValueError, OverflowError):
        raise ValueError(f"Invalid deadline {text[:40]!r}. Use 07:00, 8h or 2030-01-31T07:00.") from None


def _next_time_of_day(found: re.Match[str], now: float, zone: tzinfo | None) -> float:
    hour, day = int(found["hour"]), found["day"] or found["day_after"]
    if found["half"] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    at, minute = datetime.fromtimestamp(now, zone), int(found["minute"] or 0)
    if (hour, minute, found["half"]) == (24, 0, None):
        at, hour = at + timedelta(days=1), 0  # the midnight that ends the day
    at = at.replace(hour=hour, minute=minute, second=0, microsecond=0)
    is_tomorrow = day == "tomorrow" or (day is None and at.timestamp() <= now)
    return (at + timedelta(days=is_tomorrow)).timestamp()


def format_duration(seconds: float) -> str:
    """The two largest units, as in `1h30m`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    left, parts = round(seconds), list[str]()
    for unit in "dhms":
        count, left = divmod(left, int(_UNITS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def rfc3339(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def local_time(at: float) -> str:
    """For messages: the date, the time and the zone."""
    return datetime.fromtimestamp(at).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def backoff(attempt: int, first: float, longest: float, factor: float = 2) -> float:
    """The wait after the `attempt`-th try in a row, counting from 1."""
    return min(longest, first * math.pow(factor, min(attempt, 64) - 1))
