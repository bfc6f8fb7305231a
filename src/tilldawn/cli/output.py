"""Printing. Whatever people, programs or pages wrote is shown as text: no escape codes, no markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

AsJson = Annotated[bool, typer.Option("--json", help="Print what the API returns.")]
Cell = object | tuple[object, str]
"""A value, or a value and its style."""

STYLES = {
    **dict.fromkeys(("starting", "running"), "cyan"),
    **dict.fromkeys(("review", "done", "finished"), "green"),
    **dict.fromkeys(("asking", "unfinished", "denied", "limit", "transient", "lost"), "yellow"),
    **dict.fromkeys(("tripped", "fatal", "error", "stalled", "timeout"), "red"),
    **dict.fromkeys(("draft", "paused", "cancelled", "stopped"), "dim"),
}
MAX_WRAPPED_ROWS = 200
"""Fitting a table to the window takes a millisecond for each row."""
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_PADDING = re.compile(r"(?<! ) +$", re.MULTILINE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(value: object) -> str:
    return _CONTROLS.sub("\ufffd", _COLOURS.sub("", str(value)).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(value: object, max_length: int = 100) -> str:
    text = " ".join(clean(value).split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def say(value: object = "") -> None:
    print(clean(value), flush=True)


def warn(value: object) -> None:
    print(f"tilldawn: {clean(value)}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_list(items: Iterable[object]) -> None:
    """All pages of a list, in the form of one."""
    print_json({"items": list(items), "next": None})


def tell(value: object, as_json: bool, message: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(message)


def moment(stamp: str | None) -> str:
    """Formats a timestamp from the API in local time, with the date unless it is today."""
    if stamp is None:
        return ""
    at = datetime.fromisoformat(stamp).astimezone()
    return at.strftime("%H:%M:%S" if at.date() == datetime.now().date() else "%Y-%m-%d %H:%M")


def styled(word: str | None) -> Cell:
    """A state or an outcome, in its colour."""
    return word or "", STYLES.get(word or "", "")


@cache
def console() -> "Console":
    from rich.console import Console  # only commands that draw pay for the import

    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def text(cell: Cell) -> "Text":
    from rich.text import Text

    value, style = cell if isinstance(cell, tuple) else (cell, "")
    return Text("" if value is None else clean(value), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> "Table":
    from rich.table import Table

    drawn = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        drawn.add_row(*map(text, row))
    return drawn


def draw(drawn: "Table") -> None:
    """Prints a table without trailing spaces, which would wrap in a pager or a narrowed window."""
    with console().capture() as captured:
        console().print(drawn)
    print(_PADDING.sub("", captured.get()), end="", flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    rows = list(rows)
    if len(rows) <= MAX_WRAPPED_ROWS:
        draw(table(headings, rows))
    else:
        _print_unwrapped([[(heading, "dim") for heading in headings], *rows])


def _print_unwrapped(rows: list[Sequence[Cell]]) -> None:
    from rich.cells import cell_len
    from rich.segment import Segment, Segments

    pairs = [[cell if isinstance(cell, tuple) else (cell, "") for cell in row] for row in rows]
    texts = [["" if value is None else " ".join(clean(value).split()) for value, _ in row] for row in pairs]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*texts, strict=True)]
    style_of, segments = cache(console().get_style), []
    for row, values in zip(pairs, texts, strict=True):
        gap = ""
        for (_, style), value, width in zip(row, values, widths, strict=True):
            if value:
                segments.append(Segment(gap + value, style_of(style) if style else None))
                gap = ""
            gap += " " * (width - cell_len(value))
        segments.append(Segment("\n"))
    console().print(Segments(segments), crop=False)


def print_facts(facts: Iterable[tuple[str, Cell]]) -> None:
    """Names and values in two columns; a fact without a value is left out."""
    print_table(("", ""), [((name, "dim"), value) for name, value in facts if value])
