"""The times that a cron expression names in a zone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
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
_RANGE = re.compile(r"(?:(\w+)-(\w+)|[*\w]+)(?:/([0-9]+))?")


@dataclass(frozen=True)
class _Field:
    unit: str
    values: range
    names: str = ""

    def value(self, text: str) -> int | None:
        names = self.names.split()
        if text.upper() in names:
            return self.values[names.index(text.upper())]
        number = int(text) if text.isascii() and text.isdigit() else None
        number = 0 if (self.unit, number) == ("weekday", 7) else number
        return number if number in self.values else None

    def plain(self, term: str) -> str:
        """Lists a range that wraps around, such as SAT-SUN or 22-6, which cronsim would refuse."""
        if not (found := _RANGE.fullmatch(term)) or not found[1] or not (step := int(found[3] or 1)):
            return term
        first, last = self.value(found[1]), self.value(found[2])
        if first is None or last is None or first <= last:
            return term
        wrapped = [*range(first, self.values.stop), *range(self.values.start, last + 1)]
        return ",".join(map(str, wrapped[::step]))

    def check_step(self, term: str) -> None:
        """A step starts again with each hour, day, month or week, so one that is longer is never taken."""
        if (found := _RANGE.fullmatch(term)) and int(found[3] or 1) > len(self.values):
            raise Invalid(
                "bad_cron",
                f"{term!r} steps over more than the {len(self.values)} {self.unit}s that there are, so only "
                "the first would count. Use the next larger field, as in '0 */2 * * *' for every two hours.",
            )


_FIELDS = (
    _Field("minute", range(60)),
    _Field("hour", range(24)),
    _Field("day", range(1, 32)),
    _Field("month", range(1, 13), "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    _Field("weekday", range(7), "SUN MON TUE WED THU FRI SAT"),
)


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
        for field, terms in zip(_FIELDS, fields, strict=True):
            for term in terms.split(","):
                field.check_step(term)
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
        return CronSim(self._plain, datetime.min).explain()

    def show(self, at: float) -> str:
        return datetime.fromtimestamp(at, self.zone).strftime("%Y-%m-%d %H:%M %Z")

    @cached_property
    def _plain(self) -> str:
        fields = zip(_FIELDS, self.expression.split(), strict=True)
        return " ".join(",".join(map(field.plain, terms.split(","))) for field, terms in fields)

    def _between(self, after: float, until: float) -> Iterator[float]:
        times = (at.timestamp() for at in CronSim(self._plain, datetime.fromtimestamp(after, self.zone)))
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
