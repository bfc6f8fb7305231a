"""A card's states, what a person may do in each, and the one place where state is assigned."""

from enum import StrEnum

from tilldawn.board.records import Card
from tilldawn.core.errors import Conflict
from tilldawn.journal import Tx


class State(StrEnum):
    """The states of a card. docs/cards.md describes them."""

    DRAFT = "draft"
    READY = "ready"
    STARTING = "starting"
    RUNNING = "running"
    REVIEW = "review"
    DONE = "done"
    ASKING = "asking"
    TRIPPED = "tripped"
    PAUSED = "paused"
    CANCELLED = "cancelled"


LIVE = frozenset({State.STARTING, State.RUNNING})
CLOSED = frozenset({State.DONE, State.CANCELLED})
DELIVERED = frozenset({State.REVIEW, State.DONE})
"""The states in which a card's children may start."""
_OPEN = frozenset(State) - CLOSED

_ALLOWED = {
    "edit": _OPEN,
    "pause": {State.READY, *LIVE},
    "resume": {State.DRAFT, State.PAUSED},
    "say": _OPEN - {State.TRIPPED},
    "reset": {State.TRIPPED},
    "merge": {State.REVIEW},
    "done": _OPEN,
    "cancel": _OPEN,
}
_HINTS = {
    State.TRIPPED: "Fix the cause, then run `tilldawn reset {id}`.",
    State.ASKING: "Answer it with `tilldawn say {id} TEXT`.",
    State.REVIEW: "Merge it, mark it done, or send it back with `tilldawn say {id} TEXT`.",
    State.DONE: "To build on it, add a card with `--after {id}`.",
    State.CANCELLED: "Add a new card instead.",
}


def actions(card: Card) -> list[str]:
    return [
        name for name, states in _ALLOWED.items() if card.state in states and (card.repo or name != "merge")
    ]


def require(card: Card, action: str) -> None:
    if action not in actions(card):
        hint = _HINTS.get(State(card.state), "").format(id=card.id)
        raise Conflict(
            "wrong_state", f"Card {card.id} is {card.state}, which does not allow {action}. {hint}".strip()
        )


def move(tx: Tx, card: Card, state: State, why: str | None = None) -> None:
    """The caller saves the card."""
    if card.state != state:
        tx.emit("card.moved", card.project, card.id, **{"from": card.state, "to": state, "why": why})
        card.moved_at = tx.now
    card.state, card.why = state, why
