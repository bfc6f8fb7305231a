"""Follow-ups for an agent that is at work: `say --now`, and when a follow-up will be heard."""

from sqlalchemy import Connection, select

from tilldawn.board.cards import commands
from tilldawn.board.records import Card, Run
from tilldawn.board.scheduling.placement import OpenRun
from tilldawn.board.states import LIVE, State
from tilldawn.config import Settings
from tilldawn.db.tables.board import follow_ups
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Steer


def say(tx: Tx, card_id: int, text: str, now: bool) -> tuple[Card, str]:
    """Also returns a sentence on when the agent will hear it."""
    card = commands.say(tx, card_id, text)
    if card.state in (State.PAUSED, State.DRAFT):
        return card, f"It will be heard after `tilldawn resume {card.id}`."
    if card.state not in LIVE or (run := Run.get(tx.db, card.run)) is None or run.stop:
        return card, "It will be heard when the card's next run starts."
    if not _has_session(card, run, tx.settings):
        return card, "It will be heard when this run has ended. A plain command cannot be interrupted."
    if not now:
        return card, "It will be heard when this run has ended. With --now, the agent is interrupted for it."
    run.urgent_follow_ups = card.follow_ups_sent
    run.question, run.declared, run.no_change = None, None, False  # they were about the task as it was
    run.save(tx.db)
    tx.emit("run.steered", card.project, card.id, run=run.id)
    return card, "The agent is interrupted to hear it. If it has just finished, its next run does."


def _has_session(card: Card, run: Run, settings: Settings) -> bool:
    return bool(card.options.agent) and getattr(settings.agents.get(run.agent), "kind", None) != "command"


def message_for(db: Connection, run: OpenRun) -> Steer:
    """Earlier follow-ups that the agent has not heard go with the urgent one."""
    unheard = follow_ups.c.number.between(run.follow_ups_given + 1, run.urgent_follow_ups)
    query = select(follow_ups.c.number, follow_ups.c.text).where(follow_ups.c.card == run.card, unheard)
    rows = db.execute(query.order_by(follow_ups.c.number))
    return Steer(run=run.id, follow_ups=tuple((number, text) for number, text in rows))
