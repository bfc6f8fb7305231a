"""The times that a cron expression names in a zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import Invalid

MAX_COUNTED = 1000
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SYNTAX_HINT = "Write minute, hour, day, month and weekday, as in '30 2 * * MON-FRI', or @daily."


@dataclass(frozen=True)
class Cron:
    """A cron expression in a time zone. A time that daylight saving skips or repeats fires exactly once."""

    expression: str
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str, zone: str, now: float) -> "Cron":
        fields = _SHORTHANDS.get(text.strip().lower(), text).split()
        if len(fields) != 5:
            raise Invalid("bad_cron", f"{text!r} does not have five fields. {_SYNTAX_HINT}")
        cron = cls(" ".join(fields), zone_named(zone))
        try:
            cron.first_after(now)
        except (CronSimError, ValueError) as error:
            raise Invalid("bad_cron", f"{error} in {text!r}. {_SYNTAX_HINT}") from None
        except StopIteration:
            raise Invalid("bad_cron", f"{text!r} names a day that never comes.") from None
        return cron

    def first_after(self, at: float) -> float:
        return next(self._between(at, float("inf")))

    def count(self, after: float, until: float) -> int:
        """Stops at `MAX_COUNTED`."""
        return len(list(islice(self._between(after, until), MAX_COUNTED)))

    def latest(self, first: float, until: float) -> float:
        """The last scheduled time from `first` to `until`. It searches backwards, so long spans are cheap."""
        span = MINUTE
        while not (found := list(self._between(until - span, until))) and until - span > first:
            span *= 2
        return max([first, *found])

    def in_words(self) -> str:
        return CronSim(self.expression, datetime.min).explain()

    def show(self, at: float) -> str:
        return datetime.fromtimestamp(at, self.zone).strftime("%Y-%m-%d %H:%M %Z")

    def _between(self, after: float, until: float) -> Iterator[float]:
        times = (at.timestamp() for at in CronSim(self.expression, datetime.fromtimestamp(after, self.zone)))
        # Started in an hour that repeats, cronsim begins with that hour's first pass.
        return takewhile(lambda at: at <= until, (at for at in times if at > after))


def local_zone() -> str:
    """This machine's time zone by name, because an offset would not include daylight saving rules."""
    import tzlocal

    try:
        name = tzlocal.get_localzone_name()
    except (ZoneInfoNotFoundError, ValueError):
        name = None
    if not name:
        raise Invalid("bad_zone", "This machine's time zone has no name. Give one, as in --zone Asia/Tokyo.")
    return name


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid("bad_zone", f"There is no time zone {name!r}. Write it like Asia/Tokyo.") from None
