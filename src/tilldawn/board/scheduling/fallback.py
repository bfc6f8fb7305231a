"""While a card's agent is held, the next one in its `fallback` takes over."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from tilldawn.board.records import Card, Run, Session
from tilldawn.config import Settings
from tilldawn.db.tables.board import runs
from tilldawn.journal import Tx
from tilldawn.runner.log import log_name


def as_run_by(card: Card, agent: str) -> Card:
    """The card as that agent runs it. For a fallback this is a copy, which must not be saved."""
    if agent == card.agent or not card.options.agent:
        return card
    # The card's model is one of its own agent's.
    options = {name: value for name, value in card.stored_options.items() if name != "model"}
    return replace(card, agent=agent, stored_options=options | {"agent": agent})


def candidates(card: Card, settings: Settings) -> list[Card]:
    """The card as each fallback would run it. None may take a sandboxed card out of its sandbox."""
    others = [as_run_by(card, agent) for agent in card.options.fallback if agent != card.agent]
    is_sandboxed = card.runs_sandboxed(settings)
    return [each for each in others if each is not card and each.runs_sandboxed(settings) >= is_sandboxed]


def own_session(db: Connection, card: Card) -> Session | None:
    """One agent cannot continue another's session, nor one that knows nothing of another's work since."""
    session = Session.get(db, card.id)
    is_own = session and session.agent == card.agent
    return session if is_own and not (card.options.fallback and hand_over(db, card)) else None


def _last_at_work(db: Connection, card: Card) -> Run | None:
    return Run.latest(db, card, runs.c.working, runs.c.ended_at.is_not(None))


def announce(tx: Tx, card: Card, run: Run) -> None:
    """Records that a new run changes the card's agent."""
    if not (card.options.agent and card.options.fallback):
        return
    last = Run.latest(tx.db, card, runs.c.id < run.id)
    if (before := last.agent if last else card.agent) != run.agent:
        tx.emit("card.handed_over", card.project, card.id, run=run.id, **{"from": before, "to": run.agent})


def hand_over(db: Connection, card: Card) -> dict[str, str]:
    """The fields of an `AgentTask` that tell it what another agent has done."""
    last = _last_at_work(db, card) if card.options.agent and card.starts > 1 else None
    if last is None or last.agent == card.agent:
        return {}
    told = f"You take over this task from another agent, {last.agent}. Its work is in this folder."
    told += f"\nThe last summary: {card.summary}" if card.summary else ""
    return {"earlier_work": told, "earlier_log": log_name(card.folder, last.id)}


def agents_of(db: Connection, cards: Sequence[Card]) -> dict[int, list[str]]:
    """For the cards on which another agent than their own has worked: who did, in turn."""
    worked = runs.c.card.in_([card.id for card in cards if card.options.agent]), runs.c.working
    turns: dict[int, list[str]] = defaultdict(list)
    for card_id, agent in db.execute(select(runs.c.card, runs.c.agent).where(*worked).order_by(runs.c.id)):
        if turns[card_id][-1:] != [agent]:
            turns[card_id].append(agent)
    return {card.id: turns[card.id] for card in cards if turns[card.id] not in ([], [card.agent])}
