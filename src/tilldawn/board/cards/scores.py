"""Scores: each card's history, its best commit, and how it stands among cards with the same command."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from tilldawn.board.records import Card, Run
from tilldawn.core.fields import Model, Time
from tilldawn.db.tables.board import cards, scores
from tilldawn.journal import Tx
from tilldawn.runner.steps.score import ScoreResult

MAX_LISTED = 10


class Scored(Model):
    """One entry in a card's score history."""

    card: int
    run: int | None
    """None for the base."""
    at: Time
    command: str
    commit: str | None
    value: float | None
    error: str | None


_SCORES = select(*(scores.c[name] for name in Scored.model_fields)).order_by(scores.c.id)


def record(tx: Tx, card: Card, run: Run, score: ScoreResult) -> None:
    found = {
        "run": None if score.of_base else run.id,
        **score.model_dump(include={"commit", "value", "error"}),
    }
    tx.db.execute(scores.insert(), {"card": card.id, "at": tx.now, "command": card.options.score, **found})
    tx.emit("card.scored", card.project, card.id, **found)


def histories(db: Connection, of: Collection[Card]) -> dict[int, list[Scored]]:
    """Only under each card's present command: numbers from another do not compare."""
    commands = {card.id: card.options.score for card in of if card.options.score}
    found = defaultdict(list)
    for row in db.execute(_SCORES.where(scores.c.card.in_(commands))).mappings() if commands else ():
        if row["command"] == commands[row["card"]]:
            found[row["card"]].append(Scored(**row))
    return found


def history(db: Connection, card: Card) -> list[Scored]:
    return histories(db, [card])[card.id]


def ranked(card: Card, among: Iterable[Scored]) -> list[Scored]:
    """Best first, and of equals the earliest; unknown scores are left out."""
    sign = 1 if card.options.lower_is_better else -1
    known = (scored for scored in among if scored.value is not None)
    return sorted(known, key=lambda scored: sign * (scored.value or 0))


def best(card: Card, among: Iterable[Scored]) -> Scored | None:
    return next(iter(ranked(card, among)), None)


def leaderboard(db: Connection, card: Card) -> list[Scored]:
    """The best score of each card in this one's project that shares its command, best first."""
    query = _SCORES.join(cards, cards.c.id == scores.c.card).where(
        cards.c.project == card.project, scores.c.command == card.options.score, scores.c.run.is_not(None)
    )
    leaders: dict[int, Scored] = {}
    for scored in ranked(card, (Scored(**row) for row in db.execute(query).mappings())):
        leaders.setdefault(scored.card, scored)
    return list(leaders.values())


def standing(db: Connection, card: Card) -> str | None:
    """The score history and leaderboard, as text for the agent's prompt."""
    if not (so_far := history(db, card)):
        return None
    lines = ["Your scores so far, oldest first:"]
    lines += [f"- {_named(scored)}: {scored.error or scored.value}" for scored in so_far[-MAX_LISTED:]]
    if top := best(card, so_far):
        lines.append(f"Your best is {top.value}, at {_named(top)}.")
    if len(leaders := leaderboard(db, card)) > 1 or (leaders and leaders[0].card != card.id):
        lines.append("The leaderboard:")
        for place, leader in enumerate(leaders[:MAX_LISTED], 1):
            you = " (you)" if leader.card == card.id else ""
            lines.append(f"{place}. card {leader.card}{you}: {leader.value}, at {_named(leader)}")
    return "\n".join(lines)


def _named(scored: Scored) -> str:
    commit = f" (commit {scored.commit[:12]})" if scored.commit else ""
    return ("the base" if scored.run is None else f"run {scored.run}") + commit
