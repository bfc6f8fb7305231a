"""Reads a Markdown backlog: the items of its lists, or else its sections."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tilldawn.backlog.items import Backlog, BacklogItem, tidy, within_limit
from tilldawn.core.errors import Invalid, TooLarge

MAX_TEXT = 1 << 20
MAX_LINES = 50_000
MAX_HEADING = 200
"""How much of a heading is kept with each item under it."""

# Only blocks matter: the text inside them goes to the agent as it was written.
_PARSER = MarkdownIt("commonmark").disable("inline")
_LISTS = ("bullet_list", "ordered_list")
_FRONT_MATTER = re.compile(r"\A\n*---[ \t]*\n[\w-]+:.*?\n(---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# Bullets that word processors write, and checkboxes typed with no space before them or with no bullet.
_LOOSE_BULLET = re.compile(r"^([ \t]*+)(?:[•◦▪●‣]\s*|[\u2013\u2014]\s+|[-*+]?(?=\[[ xX]?\]\s|[☐☑☒]))")
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s*")
_CHECKBOX = re.compile(r"\[\s*+([xX✓✔/-]?)\s*+\](?![(\[])\s*|([☐☑☒✅])\s*")
_OPEN_MARKS = ("", "/", "☐")
_CONTENTS_ENTRY = re.compile(r"\[[^\]]*\]\(#[^)]*\)\s*")
_STRUCK = re.compile(r"~~(?:(?!~~).)+~~")
_BOLD = re.compile(r"\*\*((?:(?!\*\*).)+)\*\*")
_CLOSED_HEADING = re.compile(
    r"\W*(done|completed?|finished|closed|archived?|cancell?ed)[\W\d]*", re.IGNORECASE
)


def read(text: str, by_sections: bool) -> Backlog:
    if len(text) > MAX_TEXT or text.count("\n") > MAX_LINES:
        limit = f"{MAX_TEXT >> 20} MiB and {MAX_LINES:,} lines"
        raise TooLarge("text_too_large", f"A Markdown backlog can have at most {limit}. Split it.")
    document = _Document(text)
    listed = [] if by_sections else within_limit(document.list_items())
    backlog = Backlog("a Markdown list" if listed else "Markdown sections", listed or document.sections())
    if not (listed or by_sections or any(item.body for item in backlog.items)):  # a list that was emptied
        raise Invalid("no_items", "The text has only headings. To make a card of each, give --sections.")
    return backlog


class _Document:
    """A parsed text. Bodies are cut from its lines, so that they stay as they were written."""

    def __init__(self, text: str) -> None:
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        self._written = textwrap.dedent(text).split("\n")
        self._lines = [_LOOSE_BULLET.sub(r"\1- ", line) for line in self._written]
        self._blocks = SyntaxTreeNode(_PARSER.parse("\n".join(self._lines))).children

    def list_items(self) -> Iterator[BacklogItem]:
        for block, headings in self._with_headings():
            if block.type in _LISTS:
                yield from self._items(block.children, headings)

    def sections(self) -> Iterator[BacklogItem]:
        found = [(block, above) for block, above in self._with_headings() if block.type == "heading"]
        if not found:
            raise Invalid(
                "no_items",
                "The text has no list, no heading, and no row that names a column `title`. "
                "Start each item with `- `, or for a table, give --title-column.",
            )
        # A first heading that is above all the others is the document's title.
        if len(found) > 1 and all(found[0][0].tag < block.tag for block, _ in found[1:]):
            del found[0]
        starts = found[:1]
        for block, above in found[1:]:
            if block.tag <= starts[-1][0].tag:
                starts.append((block, above))
        ends = [*(_span(block)[0] for block, _ in starts[1:]), len(self._lines)]
        for (block, above), end in zip(starts, ends, strict=True):
            start, body_start = _span(block)
            yield _item(_text_of(block), self._written[body_start:end], start, above)

    def _with_headings(self) -> Iterator[tuple[SyntaxTreeNode, list[str]]]:
        """Each block with the headings that it is under. A heading is under itself."""
        above: dict[str, str] = {}
        for block in self._blocks:
            if block.type == "heading":
                above = {tag: text for tag, text in above.items() if tag < block.tag}
                above[block.tag] = _text_of(block)
            yield block, [text[:MAX_HEADING] for text in above.values()]

    def _items(
        self, nodes: Iterable[SyntaxTreeNode], headings: list[str], needs_checkbox: bool = False
    ) -> Iterator[BacklogItem]:
        for node in nodes:
            start, end = _span(node)
            marker = _MARKER.match(self._lines[start])
            first, rest = self._lines[start][marker.end() if marker else 0 :], self._written[start + 1 : end]
            if (needs_checkbox and not _CHECKBOX.match(first)) or _CONTENTS_ENTRY.fullmatch(first):
                continue
            item = _item(first, rest, start, headings)
            yield item
            if not item.is_open:  # an unticked box under a finished item is still open
                nested = (
                    child for block in node.children if block.type in _LISTS for child in block.children
                )
                yield from self._items(nested, headings, needs_checkbox=True)


def _text_of(heading: SyntaxTreeNode) -> str:
    return " ".join(heading.children[0].content.split())


def _span(node: SyntaxTreeNode) -> tuple[int, int]:
    assert node.map
    return node.map


def _item(first: str, rest: list[str], line: int, headings: list[str]) -> BacklogItem:
    box = _CHECKBOX.match(first)
    title = first[box.end() if box else 0 :].strip()
    if box:
        is_open = (box[1] or box[2] or "") in _OPEN_MARKS
    else:
        is_open = not any(map(_CLOSED_HEADING.fullmatch, headings))
    if _STRUCK.fullmatch(title):
        title, is_open = title[2:-2], False
    title = bold[1] if (bold := _BOLD.fullmatch(title)) else title
    body = tidy(textwrap.dedent("\n".join(rest)))
    return BacklogItem(title, body, f"line {line + 1}", is_open, "\n".join(headings))
