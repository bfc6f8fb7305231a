"""Reads a tracker's export, as CSV or JSON: records with a title, a body and perhaps a state."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, starmap
from typing import Any

from tilldawn.backlog.items import Backlog, BacklogItem, tidy, within_limit
from tilldawn.core.errors import Invalid, TooLarge
from tilldawn.core.text import quote
from tilldawn.options.models import MAX_PROMPT

MAX_ROWS_ABOVE_HEADER = 20
MAX_COLUMNS = 5000

_TITLES = ("title", "summary", "subject", "task name", "card name", "task", "name")
_BODIES = ("body", "description", "card description", "desc", "details", "notes", "content")
_STATES = ("state", "status", "status category", "resolution")
_CLOSED_STATES = re.compile(
    r"closed|done|completed?|finished|resolved|merged|shipped|cancell?ed|duplicate|won.?t (do|fix)"
)
_CLOSED_FLAGS = ("done", "closed", "completed", "archived", "completed at")
_TRUE = re.compile(r"true|yes|y|x|1|✓|✔|\d{4}-\d\d-\d\d.*")
_LIST_KEYS = ("issues", "cards", "tasks", "items", "data")
_DELIMITERS = ",;\t|"
_SPACE = re.compile(r"\s*")

csv.field_size_limit(MAX_PROMPT)


@dataclass(frozen=True)
class ColumnChoice:
    """The columns or keys that the user has named, in place of the usual ones."""

    title: str | None = None
    body: str | None = None

    def title_in(self, names: Iterable[str]) -> str | None:
        return _find(names, (_plain(self.title),) if self.title else _TITLES)

    def body_in(self, names: Iterable[str]) -> str | None:
        return _find(names, (_plain(self.body),) if self.body else _BODIES)


def read_csv(text: str, choice: ColumnChoice) -> Backlog:
    if (found := _find_header(text, choice, _DELIMITERS)) is None:
        first = quote(text.strip().partition("\n")[0])
        hint = "Add a header row, or name the column with --title-column."
        raise Invalid("no_title", f"No column is called {choice.title or 'title'!r} in: {first}. {hint}")
    delimiter, skipped, header = found
    rows = islice(_rows(text, delimiter), skipped + 1, None)

    def records() -> Iterator[tuple[str, Mapping[str, object]]]:
        for line, row in rows:
            if any(cell.strip() for cell in row[len(header) :]):
                hint = f"Put quotes around text that holds {delimiter!r}."
                raise Invalid("bad_csv", f"Line {line} has more cells than the header. {hint}")
            if row != header:  # exports that were joined repeat it
                # Of two columns with one name, the first counts.
                yield f"line {line}", dict(reversed(list(zip(header, row, strict=False))))

    return from_records("CSV", header, records(), choice)


def looks_like_csv(text: str, choice: ColumnChoice) -> bool:
    found = _find_header(text, choice, _DELIMITERS.replace("|", ""))
    if found is None or found[2][0].startswith(("- ", "* ", "# ")):
        return False
    _, rows_above, header = found
    return bool(choice.body_in(header)) or (len(header) > 1 and not rows_above)


def read_json(text: str, choice: ColumnChoice) -> Backlog:
    entries = within_limit(
        entry for value in within_limit(_json_values(text)) for entry in _entries(value, choice)
    )
    records = [(f"item {number}", _record(entry, number)) for number, entry in enumerate(entries, 1)]
    # GitHub's API lists pull requests among the issues.
    records = [(where, record) for where, record in records if not record.get("pull_request")]
    names = list({name: None for _, record in records for name in record})
    return from_records("JSON", names, records, choice) if records else Backlog("JSON", [])


def looks_like_json(text: str) -> bool:
    return bool(re.match(r'\s*(\{\s*"|\[\s*([{"]|\]\s*\Z))', text))


def from_records(
    kind: str, names: list[str], records: Iterable[tuple[str, Mapping[str, object]]], choice: ColumnChoice
) -> Backlog:
    title = choice.title_in(names)
    body = choice.body_in(name for name in names if name != title)
    if title is None or (choice.body and body is None):
        what, wanted = ("title", choice.title or "title") if title is None else ("body", choice.body)
        hint = f"Name one of these with --{what}-column: {quote(', '.join(names))}"
        raise Invalid(f"no_{what}", f"No field is called {wanted!r}. {hint}")
    known = {_plain(name): name for name in names}
    states, flags = ([known[name] for name in wanted if name in known] for wanted in (_STATES, _CLOSED_FLAGS))

    def item(where: str, record: Mapping[str, object]) -> BacklogItem:
        is_closed = any(_CLOSED_STATES.fullmatch(_word(record.get(name))) for name in states)
        is_closed |= any(_TRUE.fullmatch(_word(record.get(name))) for name in flags)
        heading = " ".join(_text(record, title, where).split())
        return BacklogItem(heading, tidy(_text(record, body, where)), where, not is_closed)

    has_body = f"the body in {body.strip()!r}" if body else "no body (--body-column names one)"
    return Backlog(f"{kind} with the title in {title.strip()!r} and {has_body}", starmap(item, records))


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _find(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    known = {_plain(name): name for name in reversed(list(names))}
    return next((known[name] for name in wanted if name in known), None)


def _word(value: object) -> str:
    """Jira and Linear give a state as an object with a name."""
    value = value.get("name") if isinstance(value, dict) else value
    return str(value).strip().casefold() if isinstance(value, str | int) else ""


def _text(record: Mapping[str, object], name: str | None, where: str) -> str:
    value = record.get(name) if name else None
    if isinstance(value, dict | list):
        raise Invalid("bad_item", f"In {where}, {name!r} is not text. Export it as plain text or Markdown.")
    return "" if value is None else str(value)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        hint = 'Check its quotes: one inside quoted text is written "".'
        raise Invalid("bad_csv", f"The row on line {line} is not valid CSV: {error}. {hint}") from None


def _find_header(text: str, choice: ColumnChoice, delimiters: str) -> tuple[str, int, list[str]] | None:
    """The delimiter, the number of rows above the header, and the header."""
    found = []
    for delimiter in delimiters:
        with suppress(Invalid):  # quotes do not fit the wrong delimiter
            for number, (_, row) in enumerate(islice(_rows(text, delimiter), MAX_ROWS_ABOVE_HEADER + 1)):
                if choice.title_in(row[:MAX_COLUMNS]):
                    found.append((delimiter, number, row))
                    if len(row) > MAX_COLUMNS:
                        raise TooLarge(
                            "too_many_columns", f"A table can have at most {MAX_COLUMNS:,} columns."
                        )
    # A caption such as "Summary" can stand above the header, which also names a body.
    return min(found, key=lambda each: (not choice.body_in(each[2]), each[1], -len(each[2])), default=None)


def _json_values(text: str) -> Iterator[object]:
    """Several follow each other in JSON Lines, and in the pages that `gh api --paginate` prints."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except RecursionError:
            raise Invalid("bad_json", "The JSON is nested too deeply.") from None
        except ValueError as error:
            raise Invalid("bad_json", f"The text is not valid JSON: {error}.") from None
        yield value


def _entries(value: object, choice: ColumnChoice) -> list[Any]:
    if isinstance(value, list):
        return value
    # A Trello board has a name and a description, as one record would.
    if isinstance(value, dict) and (
        "cards" in value or not (choice.title_in(value) and choice.body_in(value))
    ):
        lists = [name for name, inner in value.items() if isinstance(inner, list)]
        is_wrapper = len(lists) == 1 and not choice.title_in(value)
        if name := _find(lists, _LIST_KEYS) or (lists[0] if is_wrapper else None):
            return list(value[name])
    return [value]


def _record(entry: object, number: int) -> Mapping[str, object]:
    if isinstance(entry, str):
        return dict(zip(("title", "body"), entry.strip().split("\n", 1), strict=False))
    if not isinstance(entry, dict):
        raise Invalid("bad_item", f"Item {number} is neither text nor an object with a title.")
    return entry | entry["fields"] if isinstance(entry.get("fields"), dict) else entry  # Jira nests them
