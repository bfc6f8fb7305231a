"""The board's search: every word has to begin a word in one of the texts that a card shows."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, String, bindparam, cast, func, or_, select

from tilldawn.board.cards.views import card_views
from tilldawn.board.records import Card
from tilldawn.board.states import State
from tilldawn.config import Settings
from tilldawn.db.tables.board import brief_cards, cards

_TEXTS = cards.c["title", "project", "agent", "branch", "why", "prompt"]
_IS_READY = cards.c.state == State.READY
_WAITS_FOR_PLACE = _IS_READY & ~cards.c.has_parents & cards.c.run.is_(None) & cards.c.not_before.is_(None)


class Search:
    """Turns what was typed into conditions on the cards table."""

    def __init__(
        self, db: Connection, now: float, settings: Settings, headings: Mapping[str, Collection[State]]
    ) -> None:
        self._headings = {**headings, **{state.value: [state] for state in State}}
        # Why a card waits is not stored. One card stands for all those with the same placement.
        samples = select(func.min(cards.c.id)).where(_WAITS_FOR_PLACE).group_by(cards.c.placement)
        found = Card.fetch(db, brief_cards.where(cards.c.id.in_(samples) | (_IS_READY & ~_WAITS_FOR_PLACE)))
        self._reasons = [
            (card, view.why or "")
            for card, view in zip(found, card_views(db, now, settings, found), strict=True)
        ]

    def mentions(self, word: str) -> ColumnElement[bool]:
        numbered = cast(cards.c.id, String) == word.removeprefix("#")
        if word.startswith("#") and word[1:].isdecimal():
            return numbered
        pattern = word_pattern(word)
        finds = re.compile(pattern).search
        states = {state for name, some in self._headings.items() if finds(name) for state in some}
        waiting = [card for card, why in self._reasons if finds(why)]
        places = {card.placement for card in waiting if not (card.has_parents or card.run or card.not_before)}
        return or_(
            numbered,
            cards.c.state.in_(states),
            cards.c.id.in_(_inline([card.id for card in waiting])),
            _WAITS_FOR_PLACE & cards.c.placement.in_(places),
            *(text.regexp_match(pattern) for text in _TEXTS),
        )


def word_pattern(word: str) -> str:
    """A regular expression that Python and PostgreSQL read alike.

    It spells out both cases of each letter, since a database may fold only ASCII.
    """
    spellings = {unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)}
    return "|".join(_start(text[0]) + "".join(map(_any_case, text[1:])) for text in sorted(spellings))


def _any_case(letter: str) -> str:
    forms = sorted({form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1})
    return f"[{''.join(forms)}]" if len(forms) > 1 else re.escape(letter)


def _start(letter: str) -> str:
    """A capital also begins a word inside a name such as ShoppingCart."""
    if not (letter.isascii() and letter.isalpha()):
        return _any_case(letter)
    return f"{_any_case(letter)}(?<![A-Za-z]{letter.lower()})(?<![A-Z]{letter.upper()})"


def _inline(ids: list[int]) -> Any:
    """There may be more of them than a statement can have parameters."""
    return bindparam(None, ids, cards.c.id.type, expanding=True, literal_execute=True)
