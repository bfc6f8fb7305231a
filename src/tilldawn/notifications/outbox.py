"""Sends alerts and reports to a notification channel.

The journal is the outbox, and each channel has a cursor in it. So a notification is as durable as its
event, arrives at least once and in order, and a backlog becomes one message instead of a flood.
"""

from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import Connection, select

from tilldawn.core.clock import MINUTE, backoff
from tilldawn.core.principal import SYSTEM, digest
from tilldawn.db import Record
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import channels
from tilldawn.journal import Event, Journal, Tx, read_events
from tilldawn.journal.alerts import Alert, open_alerts, raise_alert, resolve_alert
from tilldawn.journal.events import last_event_id
from tilldawn.notifications import notifier
from tilldawn.notifications.notifier import Message

REPORT = "report.made"
CLAIM = 2 * notifier.TIMEOUT
"""After this, another server takes over from one that died while sending."""
FAILURES_TO_ALERT = 3
MAX_BACKLOG = 1000
MAX_TOLD = 10


@dataclass
class ChannelCursor(Record):
    table = channels

    digest: str
    """Of its URL, which is never stored."""
    cursor: int
    not_before: float = 0
    """The end of a claim, or of the wait after a failure."""
    failures: int = 0
    error: str | None = None
    sent_at: float | None = None


def enrol(tx: Tx, urls: list[str]) -> None:
    """A new channel hears of what happens from now on."""
    wanted = set(map(digest, urls))
    for new in wanted - set(tx.db.scalars(select(channels.c.digest))):
        ChannelCursor(new, last_event_id(tx.db)).save(tx.db)
    for alert in open_alerts(tx.db, "channel_failing"):
        if alert.subject not in wanted:
            resolve_alert(tx, alert.kind, alert.subject)


class Outbox:
    def __init__(self, journal: Journal, number: int, url: str, kinds: frozenset[str]) -> None:
        self._journal, self._url, self._kinds = journal, url, kinds
        self._name = notifier.channel_name(number, url)

    def _channel(self, db: Connection) -> ChannelCursor:
        channel = ChannelCursor.get(db, digest(self._url))
        assert channel
        return channel

    async def step(self) -> float | None:
        claimed = await self._journal.write(self._claim)
        if not isinstance(claimed, tuple):
            return claimed
        message, up_to = claimed
        problem = await notifier.deliver(self._url, message)
        await self._journal.write(lambda tx: self._failed(tx, problem) if problem else self._sent(tx, up_to))
        return 0

    def _claim(self, tx: Tx) -> tuple[Message, int] | float | None:
        """The next message and its last event; else the seconds to wait, or None if there is nothing."""
        channel = self._channel(tx.db)
        if channel.not_before > tx.now:
            return channel.not_before - tx.now
        backlog = read_events(tx.db, SYSTEM, channel.cursor, MAX_BACKLOG, events.c.kind.in_(self._kinds))
        if not backlog:
            channel.cursor = max(channel.cursor, last_event_id(tx.db))
            channel.save(tx.db)
            return None
        channel.not_before = tx.now + CLAIM
        channel.save(tx.db)
        if news := list(takewhile(lambda event: event.kind != REPORT, backlog)):
            return _about_alerts(tx.db, news), news[-1].id
        return Message(backlog[0].data["title"], backlog[0].data["text"], "info"), backlog[0].id

    def _sent(self, tx: Tx, up_to: int) -> None:
        channel = self._channel(tx.db)
        channel.cursor, channel.sent_at = max(channel.cursor, up_to), tx.now
        channel.not_before, channel.failures, channel.error = 0, 0, None
        channel.save(tx.db)
        resolve_alert(tx, "channel_failing", channel.digest)

    def _failed(self, tx: Tx, problem: str) -> None:
        channel = self._channel(tx.db)
        channel.failures, channel.error = channel.failures + 1, problem
        channel.not_before = tx.now + backoff(channel.failures, 5, 10 * MINUTE)
        channel.save(tx.db)
        if channel.failures >= FAILURES_TO_ALERT:
            said = f"Notifications to {self._name} keep failing: {problem}\n"
            said += "They are kept and tried again. Look at `urls` under [notify]."
            raise_alert(tx, Alert("channel_failing", channel.digest, said))


def _about_alerts(db: Connection, news: list[Event]) -> Message:
    lines, headings = [], []
    for event in news[:MAX_TOLD]:
        alert = Alert.get(db, event.data["alert"])
        heading = event.data["kind"].replace("_", " ") + (f" in {event.project}" if event.project else "")
        if event.kind == "alert.resolved":
            headings.append(f"resolved: {heading}")
            lines.append("Resolved: " + event.data["message"].partition("\n")[0])
        elif alert and alert.resolved_at is None:
            headings.append(heading)
            lines.append(alert.message)
        else:
            headings.append(heading)
            lines.append(f"{event.data['message']}\n(This is over by now.)")
    if len(news) > MAX_TOLD:
        lines.append(f"And {len(news) - MAX_TOLD} more; `tilldawn alerts --all` lists them.")
    title = headings[0] + (f", and {len(news) - 1} more" if len(news) > 1 else "")
    tone = "warning" if any(event.kind == "alert.raised" for event in news) else "success"
    return Message(f"tilldawn: {title}", "\n\n".join(lines), tone)
