"""Writes the events that an operator cares about to the server's log, one line each."""

import json
import logging
from typing import Any

log = logging.getLogger("tilldawn.events")

MAX_VALUE = 200
_INFO = (
    *("run.started", "run.ended", "card.tripped", "agent.", "board.", "runner.", "shift."),
    *("merge.started", "merge.checked", "merge.landed", "merge.failed", "merge.rejected", "alert."),
)


def log_events(events: list[dict[str, Any]]) -> None:
    """Any other event is logged at the level `debug`."""
    for event in events:
        if log.isEnabledFor(level := logging.INFO if event["kind"].startswith(_INFO) else logging.DEBUG):
            facts = {"card": event["card"], **event["data"]}
            # As JSON, so that no text can break the line or hold an escape code.
            shown = (
                f"{name}={json.dumps(_cut(value))}" for name, value in facts.items() if value is not None
            )
            log.log(level, "%s %s", event["kind"], " ".join(shown))


def _cut(value: object) -> object:
    return value[:MAX_VALUE] if isinstance(value, str) else value
