"""When a usage limit ends, from the sentence that announces it."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tilldawn.core.clock import DAY, HOUR, MINUTE

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_EPOCH = re.compile(r"\|(\d{10})\b")
_PART = r"(\d{1,6}(?:\.\d+)?) ?([dhms])[a-z]*"
_SPAN = re.compile(rf"(?:resets?|try again|retry) (?:after|in) ((?:{_PART},? ?(?:and )?)+)", re.I)
_CLOCK = re.compile(
    rf"(?:resets?(?: at| on)?|try again (?:at|on)) "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)?(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)
_ISO_DATE = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_JUST_PASSED = 30 * MINUTE


def reset_time(text: str | None, now: float) -> float | None:
    """None if it names no time. A time without a zone is this machine's. The result may lie in the past."""
    if found := _EPOCH.search(text or ""):
        return float(found[1])
    if found := _ISO_DATE.search(text or ""):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}Z").timestamp()
    if found := _SPAN.search(text or ""):
        return now + sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, found[1].lower()))
    if (found := _CLOCK.search(text or "")) and (found["half"] or found["minute"]):
        try:
            return _on_the_clock(found, now)
        except (ValueError, ZoneInfoNotFoundError):
            return None
    return None


def _on_the_clock(found: re.Match[str], now: float) -> float:
    hour = int(found["hour"])
    if half := found["half"]:
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    today = datetime.fromtimestamp(now, ZoneInfo(found["zone"]) if found["zone"] else None)
    at = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or today.year + (today.month - month >= 6))
        at = at.replace(year=year, month=month, day=int(found["day"]))
    elif at.timestamp() < now - _JUST_PASSED:
        # A time that has only just passed is late news, not tomorrow's.
        at += timedelta(days=1)
    return at.timestamp()
