"""Keeps the prompts that runs got, when a card's prompt is edited afterwards."""

from sqlalchemy import Connection, select

from tilldawn.board.records import Card, Run
from tilldawn.db.tables.earlier_prompts import earlier_prompts


def keep(db: Connection, card: Card) -> None:
    """Call it before the prompt changes. A prompt that no run got is not kept."""
    if (last := Run.latest(db, card)) and _kept_for(db, card, last.id) is None:
        db.execute(earlier_prompts.insert(), {"card": card.id, "last_run": last.id, "text": card.prompt})


def prompt_of(db: Connection, card: Card, run: int) -> str:
    return _kept_for(db, card, run) or card.prompt


def _kept_for(db: Connection, card: Card, run: int) -> str | None:
    kept = earlier_prompts.c
    query = select(kept.text).where(kept.card == card.id, kept.last_run >= run).order_by(kept.last_run)
    text: str | None = db.scalar(query.limit(1))
    return text
