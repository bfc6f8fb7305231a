"""Sends alerts and reports to a notification channel.

The journal is the outbox, and each channel has a cursor in it. So a notification is as durable as its
event, arrives at least once and in order, and a backlog becomes one message instead of a flood.
"""

from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import Connection, select

from tilldawn.background import claims
from tilldawn.config import Settings
from tilldawn.core.clock import MINUTE
from tilldawn.core.principal import SYSTEM, digest
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import channels
from tilldawn.journal import Event, Journal, Tx, read_events
from tilldawn.journal.alerts import Alert, open_alerts, raise_alert, resolve_alert
from tilldawn.journal.events import last_event_id
from tilldawn.notifications import notifier
from tilldawn.notifications.links import alert_links, report_links
from tilldawn.notifications.notifier import Message

REPORT = "report.made"
FAILURES_TO_ALERT = 3
MAX_BACKLOG = 1000
MAX_ALERTS_SHOWN = 10


@dataclass(kw_only=True)
class ChannelCursor(claims.Claimable):
    """How far one channel has got in the journal. A server claims it while sending."""

    table = channels

    digest: str
    """Of the channel's URL, which is never stored."""
    cursor: int
    due_at: float = 0
    """The end of the backoff after a failure."""
    error: str | None = None
    sent_at: float | None = None


def register_channels(tx: Tx, urls: list[str]) -> None:
    """Starts new channels at the end of the journal, and resolves the alerts of removed ones."""
    wanted = set(map(digest, urls))
    for new in wanted - set(tx.db.scalars(select(channels.c.digest))):
        ChannelCursor(digest=new, cursor=last_event_id(tx.db)).save(tx.db)
    for alert in open_alerts(tx.db, "channel_failing"):
        if alert.subject not in wanted:
            resolve_alert(tx, alert.kind, alert.subject)


class Outbox:
    """Sends one channel's pending messages, one per pass of the channel's own loop."""

    def __init__(
        self, journal: Journal, settings: Settings, server: str, number: int, url: str, kinds: frozenset[str]
    ) -> None:
        self._journal, self._settings, self._url, self._kinds = journal, settings, url, kinds
        self._name = notifier.channel_name(number, url)
        self._holder = f"{server}:{number}"  # a URL that is listed twice has two loops on this server

    async def step(self) -> float | None:
        claimed = await self._journal.write(self._claim)
        if not isinstance(claimed, tuple):
            return claimed
        channel, message, last_event = claimed
        problem = await notifier.deliver(self._url, message)
        await self._journal.write(lambda tx: self._record(tx, channel, last_event, problem))
        return 0

    def _claim(self, tx: Tx) -> tuple[ChannelCursor, Message, int] | float | None:
        """The claim, the next message and its last event. Otherwise the seconds to wait, if known."""
        channel = ChannelCursor.get(tx.db, digest(self._url))
        assert channel
        if channel.due_at > tx.now:
            return channel.due_at - tx.now
        backlog = read_events(tx.db, SYSTEM, channel.cursor, MAX_BACKLOG, events.c.kind.in_(self._kinds))
        if not backlog:
            channel.cursor = max(channel.cursor, last_event_id(tx.db))
            channel.save(tx.db)
            return None
        if not claims.take(tx, [channel], self._holder):
            return None
        public_url, report = self._settings.public_url, backlog[0]
        if alert_events := list(takewhile(lambda event: event.kind != REPORT, backlog)):
            return channel, _alerts_message(tx.db, alert_events, public_url), alert_events[-1].id
        # The link comes first, since a long report is cut or split.
        text = "\n\n".join([*report_links(public_url), report.data["text"]])
        return channel, Message(report.data["title"], text, "info"), report.id

    def _record(self, tx: Tx, claimed: ChannelCursor, last_event: int, problem: str | None) -> None:
        if (channel := claimed.still_held(tx)) is None:
            return
        channel.error = problem
        if not problem:
            channel.cursor, channel.sent_at, channel.failures = max(channel.cursor, last_event), tx.now, 0
            channel.release(tx, 0)
            resolve_alert(tx, "channel_failing", channel.digest)
            return
        channel.retry_later(tx, 5, 10 * MINUTE)
        if channel.failures >= FAILURES_TO_ALERT:
            text = f"Notifications to {self._name} keep failing: {problem}\n"
            text += "They are kept and retried. Check `urls` under [notify]."
            raise_alert(tx, Alert("channel_failing", channel.digest, text))


def _alerts_message(db: Connection, alert_events: list[Event], public_url: str | None) -> Message:
    lines, headings = [], []
    for event in alert_events[:MAX_ALERTS_SHOWN]:
        alert = Alert.get(db, event.data["alert"])
        heading = event.data["kind"].replace("_", " ") + (f" in {event.project}" if event.project else "")
        if event.kind == "alert.resolved":
            headings.append(f"resolved: {heading}")
            lines.append("Resolved: " + event.data["message"].partition("\n")[0])
        elif alert and alert.resolved_at is None:
            headings.append(heading)
            lines.append("\n".join([alert.message, *alert_links(public_url, alert)]))
        else:
            headings.append(heading)
            lines.append(f"{event.data['message']}\n(This has since been resolved.)")
    if len(alert_events) > MAX_ALERTS_SHOWN:
        lines.append(f"And {len(alert_events) - MAX_ALERTS_SHOWN} more; `tilldawn alerts --all` lists them.")
    title = headings[0] + (f", and {len(alert_events) - 1} more" if len(alert_events) > 1 else "")
    tone = "warning" if any(event.kind == "alert.raised" for event in alert_events) else "success"
    return Message(f"tilldawn: {title}", "\n\n".join(lines), tone)
