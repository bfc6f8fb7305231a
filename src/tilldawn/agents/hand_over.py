"""What an agent that takes over is told of the last one's transcript."""

from collections.abc import Iterable

from tilldawn.agents import entries

MAX_STEPS = 30
MAX_STEP = 400


def last_steps(log: Iterable[tuple[str, str]]) -> list[str]:
    """Its words and its tool calls. Their output is left out: the folder shows what came of them."""
    verbs = {"message": "said", "tool": "ran"}
    found = (entry for line in log for entry in entries(*line) if entry.kind in verbs)
    steps = [f"- {verbs[entry.kind]}: {' '.join(entry.text.split())[:MAX_STEP]}" for entry in found]
    return ["\n".join(["Its last steps:", *steps[-MAX_STEPS:]])] if steps else []
