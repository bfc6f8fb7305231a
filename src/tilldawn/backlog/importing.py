"""Adds a card for each open item of a backlog that has none yet."""

import asyncio
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Literal

from pydantic import Field
from sqlalchemy import select

from tilldawn.backlog import exports
from tilldawn.backlog.items import Backlog, BacklogItem
from tilldawn.board.cards import editing
from tilldawn.board.cards.validation import MAX_GIVEN_TITLE, CardValidator, ValidatedCard, title_of
from tilldawn.core.errors import Invalid, TooLarge, UserError
from tilldawn.core.fields import MAX_LIST, LocalPath, Model, Name
from tilldawn.core.principal import Principal, digest
from tilldawn.db.tables.board import cards
from tilldawn.journal import Journal, Tx
from tilldawn.options.models import Author, CardDefaults, NewCard, Parents

MAX_TEXT = 8 << 20
MAX_LINES_NAMED = 5
_KEY_PREFIX = "import "
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
"""A whole text in a code block, as it is copied from a chat."""

Status = Literal["new", "imported", "changed", "repeated"]


class ImportOptions(CardDefaults):
    """The options that all cards of an import get."""

    repo: LocalPath | None = None
    author: Author | None = None
    project: Name | None = None
    after: Parents = []


class ImportRequest(Model):
    """A backlog, and the options for its cards."""

    text: str = Field(max_length=MAX_TEXT)
    format: Literal["markdown", "sections", "csv", "json"] | None = None
    """By default, what the text looks like. `sections` is Markdown by its headings, even if it has lists."""
    title_column: Name | None = None
    body_column: Name | None = None
    card: ImportOptions = ImportOptions()
    dry_run: bool = False


class ImportedItem(Model):
    """An open item, and what became of it."""

    title: str
    prompt: str
    where: str
    """Such as "line 12"."""
    status: Status
    """`imported` has a card already, and so has `changed`, but with other text. `repeated` is a copy."""
    card: int | None
    """In a dry run, None for what has no card yet."""


class ImportResult(Model):
    """What an import added, or would add."""

    read_as: str
    dry_run: bool
    items: list[ImportedItem]
    closed: int
    """How many items were left out as finished."""
    warnings: list[str]


async def import_backlog(
    journal: Journal, validator: CardValidator, principal: Principal, request: ImportRequest
) -> ImportResult:
    backlog, keys, new_cards = await asyncio.to_thread(_read, request)
    prepared = await validator.prepare(principal, new_cards)
    items = await journal.write(lambda tx: _add(tx, backlog, keys, prepared, request.dry_run), principal)
    return ImportResult(
        read_as=backlog.read_as,
        dry_run=request.dry_run,
        items=items,
        closed=len(backlog.items) - len(items),
        warnings=[*_left_out(backlog), *(prepared[0].warnings if prepared else [])],
    )


def _left_out(backlog: Backlog) -> list[str]:
    if not (lines := backlog.left_out):
        return []
    where = ", ".join(map(str, lines[:MAX_LINES_NAMED])) + " and others" * (len(lines) > MAX_LINES_NAMED)
    hint = "Indent it under an item, or give --sections for a card of each section."
    return [f"The text that starts on line{'s' * (len(lines) > 1)} {where} is in no card. {hint}"]


def read_backlog(request: ImportRequest) -> Backlog:
    from tilldawn.backlog import markdown  # an idle server does not need the parser

    # Files that were joined have a byte-order mark in the middle, and DOS tools end one with Ctrl-Z.
    text = request.text.replace("\ufeff", "").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\xa0", " ")  # text that is copied from a web page has these for spaces
    if (fenced := _FENCED.fullmatch(text.strip())) and "\n```" not in fenced[1]:
        text = "\n" + fenced[1]
    if not text.strip():
        raise Invalid("no_items", "The backlog is empty.")
    if "\0" in text:
        raise Invalid(
            "not_text", "The backlog is not plain text. Save it as Markdown, CSV or JSON, in UTF-8."
        )
    choice, kind = exports.ColumnChoice(request.title_column, request.body_column), request.format
    if kind == "json" or (kind is None and exports.looks_like_json(text)):
        return exports.read_json(text, choice)
    is_named = choice.title and not markdown.has_table(text)
    if kind == "csv" or (kind is None and (is_named or exports.looks_like_csv(text, choice))):
        return exports.read_csv(text, choice)
    return markdown.read(text, choice, by_sections=kind == "sections")


def _read(request: ImportRequest) -> tuple[Backlog, list[str], list[NewCard]]:
    """The backlog, each item's key, and a request for each open item."""
    backlog = read_backlog(request)
    if (count := sum(item.is_open for item in backlog.items)) > MAX_LIST:
        raise TooLarge("too_many_items", f"An import takes at most {MAX_LIST:,} open items, not {count:,}.")
    keys, options = list(map(_key, backlog.items)), request.card.model_dump(exclude_unset=True)
    new_cards = []
    for item, key in zip(backlog.items, keys, strict=True):
        own = {"prompt": item.prompt, "title": title_of(item.prompt, MAX_GIVEN_TITLE), "key": key}
        try:
            new_cards += [NewCard.from_input(options | own)] if item.is_open else []
        except UserError as error:
            raise type(error)(error.code, f"In {item.where}: {error.detail}") from None
    return backlog, keys, new_cards


def _key(item: BacklogItem) -> str:
    """The prefix, then a word each for its title, its body and its section."""

    def fingerprint(text: str) -> str:
        return digest(" ".join(unicodedata.normalize("NFKC", text).casefold().split()))[:16]

    title = item.prompt.partition("\n")[0]
    return f"{_KEY_PREFIX}{fingerprint(title)} {fingerprint(item.body)} {fingerprint(item.section)}"


def _add(
    tx: Tx, backlog: Backlog, keys: list[str], prepared: list[ValidatedCard], dry_run: bool
) -> list[ImportedItem]:
    if not prepared:
        return []
    earlier = select(cards.c.key, cards.c.id).where(
        cards.c.project == prepared[0].card.project, cards.c.key.startswith(_KEY_PREFIX)
    )
    matches = _match(keys, tx.db.execute(earlier.order_by(cards.c.id)).all())
    seen: dict[str, int | None] = {}
    results = []
    for item, validated in zip((item for item in backlog.items if item.is_open), prepared, strict=True):
        card, key = validated.card, str(validated.card.key)
        status: Status = "new"
        if key in seen:
            status = "repeated"
        elif key in matches:
            status, seen[key] = matches[key]
        else:
            seen[key] = None if dry_run else editing.add(tx, validated).id
        results.append(
            ImportedItem(
                title=card.title, prompt=card.prompt, where=item.where, status=status, card=seen[key]
            )
        )
    return results


def _match(keys: list[str], earlier: Iterable[tuple[str, int]]) -> dict[str, tuple[Status, int]]:
    """Gives each earlier card to one item at most: the same, else a moved one, else an edited one.

    So a second item with a title that is in use still gets a card of its own.
    """
    free = dict(earlier)
    matches: dict[str, tuple[Status, int]] = {}
    rounds: tuple[tuple[int, Status], ...] = ((4, "imported"), (3, "imported"), (2, "changed"))
    for words, status in rounds:
        alike: defaultdict[tuple[str, ...], deque[str]] = defaultdict(deque)
        for key in free:
            alike[tuple(key.split()[:words])].append(key)
        for key in keys:
            if key not in matches and (candidates := alike.get(tuple(key.split()[:words]))):
                matches[key] = status, free.pop(candidates.popleft())
    return matches
