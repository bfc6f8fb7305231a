"""Scores: each card's history, its best commit, and how it stands among cards with the same command."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, Executable, bindparam, select

from tilldawn.board.records import Card, Run
from tilldawn.core.fields import Model, Time
from tilldawn.db import Record
from tilldawn.db.tables.board import rankings, scores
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


@dataclass
class Ranked(Record):
    """A card's best run among those that one project has scored with one command, in one direction."""

    table = rankings

    ranking: str
    card: int
    distance: float = math.inf
    """From the top: the score, negated if higher is better."""
    score: int = 0


_SCORES = select(*(scores.c[name] for name in Scored.model_fields)).order_by(scores.c.id)
_OWN = _SCORES.where(scores.c.card == bindparam("card"), scores.c.command == bindparam("command"))
_FIRST, _LATEST = _OWN.limit(1), _OWN.order_by(None).order_by(scores.c.id.desc()).limit(MAX_LISTED)
_RANKED = (
    _SCORES.join(rankings, rankings.c.score == scores.c.id)
    .where(rankings.c.ranking == bindparam("ranking"))
    .order_by(None)
)
_OWN_BEST = _RANKED.where(rankings.c.card == bindparam("card"))
_LEADERS = _RANKED.order_by(rankings.c.distance, rankings.c.score).limit(MAX_LISTED)


def record(tx: Tx, card: Card, run: Run, score: ScoreResult) -> None:
    found = {
        "run": None if score.of_base else run.id,
        **score.model_dump(include={"commit", "value", "error"}),
    }
    row = {"card": card.id, "at": tx.now, "command": card.options.score, **found}
    number = tx.db.execute(scores.insert().returning(scores.c.id), row).scalar_one()
    tx.emit("card.scored", card.project, card.id, **found)
    if score.of_base or score.value is None:
        return
    # Both directions, since each card that reads the leaderboard has its own.
    for lower_is_better, distance in ((True, score.value), (False, -score.value)):
        key = _ranking(card, lower_is_better), card.id
        if distance < (entry := Ranked.get(tx.db, *key) or Ranked(*key)).distance:
            entry.distance, entry.score = distance, number
            entry.save(tx.db)


def first(db: Connection, card: Card) -> Scored | None:
    """The base's score, if that was taken."""
    return next(iter(_fetch(db, _FIRST, card)), None)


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


def standing(db: Connection, card: Card) -> str | None:
    """The latest scores, and the best of each card with the same command, as text for the agent's prompt."""
    if not (latest := _fetch(db, _LATEST, card)):
        return None
    lines = ["Your scores so far, oldest first:"]
    lines += [f"- {_named(scored)}: {scored.error or scored.value}" for scored in reversed(latest)]
    if top := best(card, [*_fetch(db, _FIRST, card), *_fetch(db, _OWN_BEST, card)]):
        lines.append(f"Your best is {top.value}, at {_named(top)}.")
    if len(leaders := _fetch(db, _LEADERS, card)) > 1 or (leaders and leaders[0].card != card.id):
        lines.append("The leaderboard:")
        for place, leader in enumerate(leaders, 1):
            you = " (you)" if leader.card == card.id else ""
            lines.append(f"{place}. card {leader.card}{you}: {leader.value}, at {_named(leader)}")
    return "\n".join(lines)


def _fetch(db: Connection, query: Executable, card: Card) -> list[Scored]:
    ranking = _ranking(card, card.options.lower_is_better)
    values = {"card": card.id, "command": card.options.score, "ranking": ranking}
    return [Scored(**row) for row in db.execute(query, values).mappings()]


def _ranking(card: Card, lower_is_better: bool) -> str:
    """A digest, since a command may be too long for an index."""
    return hashlib.sha256(ascii([card.project, card.options.score, lower_is_better]).encode()).hexdigest()


def _named(scored: Scored) -> str:
    commit = f" (commit {scored.commit[:12]})" if scored.commit else ""
    return ("the base" if scored.run is None else f"run {scored.run}") + commit
