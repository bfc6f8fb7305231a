"""The board's records: cards, runs, holds, runners and shifts."""

from tilldawn.board.records.breaker import Cause, ProbeLimits
from tilldawn.board.records.cards import COMMAND, OTHER_PREFIX, SANDBOXED_COMMAND, Card, Run, Session
from tilldawn.board.records.runners import BUILT_IN, REMOTE, Halt, Hold, KnownRunner
from tilldawn.board.records.shifts import Shift

__all__ = [
    "BUILT_IN",
    "COMMAND",
    "OTHER_PREFIX",
    "REMOTE",
    "SANDBOXED_COMMAND",
    "Card",
    "Cause",
    "Halt",
    "Hold",
    "KnownRunner",
    "ProbeLimits",
    "Run",
    "Session",
    "Shift",
]
