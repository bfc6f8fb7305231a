"""Links from a notification to the page. They hold no secret: the browser must be signed in."""

from tilldawn.journal.alerts import Alert

MAX_LINKED_CARDS = 3
_VIEWS = {"watch": "watches/{}", "schedule": "schedules/{}", "runner": "runners"}


def alert_links(public_url: str | None, alert: Alert | None) -> list[str]:
    """To its first cards, or else to what it is about, or else to the board."""
    if not public_url or not alert:
        return []
    cards = [f"cards/{card}" for card in alert.cards[:MAX_LINKED_CARDS]]
    others = [_VIEWS[kind].format(subject) for kind, subject in alert.about.items() if kind in _VIEWS]
    return [f"{public_url}/#/{path}" for path in cards or others or [""]]


def report_links(public_url: str | None) -> list[str]:
    return [f"{public_url}/#/night"] if public_url else []
