"""One small module per agent program: its command line, its stream, and how it ended."""

from tilldawn.agents.acp.adapter import Acp
from tilldawn.agents.acp.programs import PROGRAMS
from tilldawn.agents.adapter import Adapter, Entry, parse_event
from tilldawn.agents.claude import Claude
from tilldawn.agents.codex import Codex
from tilldawn.agents.command import Command

ADAPTERS: dict[str, Adapter] = {
    each.kind: each for each in (Claude(), Codex(), Command(), *map(Acp, PROGRAMS))
}


def entries(channel: str, text: str) -> list[Entry]:
    """One line of a run's log, as people read it."""
    if channel in ADAPTERS and (event := parse_event(text)) is not None:
        try:
            return list(ADAPTERS[channel].entries(event))
        except (LookupError, TypeError, AttributeError):
            pass  # a shape that is new to us is shown as it came
    return [Entry("note" if channel == "note" else "stderr" if channel == "err" else "output", text)]
