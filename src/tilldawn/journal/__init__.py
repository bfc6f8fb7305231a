"""The journal: every change is an event, written in the transaction that makes the change."""

from tilldawn.journal.events import Event, read_events
from tilldawn.journal.journal import Journal, Tx

__all__ = ["Event", "Journal", "Tx", "read_events"]
