"""Reads a Markdown backlog: the items of its lists, or else the rows of its tables or its sections."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.tree import SyntaxTreeNode

from tilldawn.backlog.exports import ColumnChoice, from_records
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
_NUMBER = re.compile(r"^([ \t]*+)(\d{1,3})(?=[.)][ \t])")
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s*")
_CHECKBOX = re.compile(r"\[\s*+([xX✓✔/-]?)\s*+\](?![(\[])\s*|([☐☑☒✅])\s*")
_OPEN_MARKS = ("", "/", "☐")
_CONTENTS_ENTRY = re.compile(r"\[[^\]]*\]\(#[^)]*\)\s*")
_STRUCK = re.compile(r"~~((?:(?!~~).)+)~~(?: \([^()]*\))?")
_BOLD = re.compile(r"\*\*((?:(?!\*\*).)+)\*\*")
_CLOSED_HEADING = re.compile(
    r"\W*((recently|already) )?(done|completed?|finished|closed|archived?|cancell?ed|shipped|won.?t (do|fix))"
    r"( (this|last) (week|month|sprint|year)| items| tasks)?[\W\d]*",
    re.IGNORECASE,
)
_LABEL = re.compile(r"[^\n]{1,40}:|\*\*[^\n]{1,40}\*\*")
"""A line that stands for a heading above a list."""
_TABLE_RULE = re.compile(r"^ *+\|? *+:?-++:? *+\|[-:| ]*+$", re.MULTILINE)
_LINE_BREAK = re.compile(r"<br ?/?>")


def has_table(text: str) -> bool:
    return bool(_TABLE_RULE.search(text))


def read(text: str, choice: ColumnChoice, by_sections: bool) -> Backlog:
    if len(text) > MAX_TEXT or text.count("\n") > MAX_LINES:
        limit = f"{MAX_TEXT >> 20} MiB and {MAX_LINES:,} lines"
        raise TooLarge("text_too_large", f"A Markdown backlog can have at most {limit}. Split it.")
    document = _Document(text)
    if by_sections:
        return Backlog("Markdown sections", document.sections())
    listed, tables = within_limit(document.list_items()), document.tables(choice)
    # Among other text, a table more likely belongs to a section.
    if tables and (choice.title or not (listed or document.text_outside(tables))):
        header = _header(tables[0])
        alike = [table for table in tables if _header(table) == header]
        backlog = from_records("a Markdown table", header, _rows(alike), choice)
        backlog.left_out = document.text_outside(alike)
        return backlog
    if listed:
        backlog = Backlog("a Markdown list", listed)
        backlog.left_out = document.text_outside(document.in_lists)
        return backlog
    backlog = Backlog("Markdown sections", document.sections())
    if not any(item.body for item in backlog.items):  # a list that was emptied
        raise Invalid("no_items", "The text has only headings. To make a card of each, give --sections.")
    return backlog


@dataclass
class _Entry:
    """A list item, with what follows it and is indented too little for CommonMark to nest it."""

    node: SyntaxTreeNode
    headings: list[str]
    nested: list[SyntaxTreeNode] = field(default_factory=list)


class _Document:
    """A parsed text. Bodies are cut from its lines, so that they stay as they were written."""

    def __init__(self, text: str) -> None:
        text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
        self._written = textwrap.dedent(text).split("\n")
        self._lines = list(_with_plain_markers(self._written))
        self._blocks = SyntaxTreeNode(_PARSER.parse("\n".join(self._lines))).children
        self._entries = self._find_entries()

    def list_items(self) -> Iterator[BacklogItem]:
        return self._items(self._entries)

    @property
    def in_lists(self) -> list[SyntaxTreeNode]:
        nested = [node for entry in self._entries for node in entry.nested]
        return [*nested, *(block for block in self._blocks if block.type in _LISTS or self._label(block))]

    def tables(self, choice: ColumnChoice) -> list[SyntaxTreeNode]:
        """Those with a column of titles."""
        tables = filter(_is_table, self._blocks)
        return [table for table in tables if choice.title_in(_header(table))]

    def text_outside(self, used: Iterable[SyntaxTreeNode]) -> list[int]:
        """The first lines of the other blocks, without the document's introduction and its comments."""
        taken, found, headings, has_begun = set(used), [], 0, False
        for block in self._blocks:
            headings += block.type == "heading"
            has_begun |= block in taken or headings > 1
            if has_begun and block not in taken and block.type not in ("heading", "hr"):
                start = _span(block)[0]
                found += [] if self._lines[start].lstrip().startswith("<!--") else [start + 1]
        return found

    def _find_entries(self) -> list[_Entry]:
        entries: list[_Entry] = []
        last: _Entry | None = None
        label: list[str] = []
        for block, headings in self._with_headings():
            for node in block.children if block.type in _LISTS else [block]:
                # Within one list, a single space is more likely a slip, or aligns the numbers.
                if last and self._indent(node) > self._indent(last.node) + (block is last.node.parent):
                    last.nested.append(node)
                elif node is block:
                    last, label = None, self._label(block)
                else:
                    entries.append(last := _Entry(node, [*headings, *label]))
        return entries

    def _indent(self, node: SyntaxTreeNode) -> int:
        line = self._lines[_span(node)[0]].expandtabs(4)
        return len(line) - len(line.lstrip())

    def _label(self, block: SyntaxTreeNode) -> list[str]:
        is_label = block.type == "paragraph" and _LABEL.fullmatch(block.children[0].content)
        return [_text_of(block)] if is_label else []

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

    def _items(self, entries: Iterable[_Entry], needs_checkbox: bool = False) -> Iterator[BacklogItem]:
        for entry in entries:
            start, end = _span(entry.node)[0], _span([entry.node, *entry.nested][-1])[1]
            marker = _MARKER.match(self._lines[start])
            first, rest = self._lines[start][marker.end() if marker else 0 :], self._written[start + 1 : end]
            if (needs_checkbox and not _CHECKBOX.match(first)) or _CONTENTS_ENTRY.fullmatch(first):
                continue
            item = _item(first, rest, start, entry.headings)
            yield item
            if not item.is_open:  # an unticked box under a finished item is still open
                nested = [each for block in entry.node.children for each in block.children] + entry.nested
                below = (_Entry(each, entry.headings) for each in nested if each.type == "list_item")
                yield from self._items(below, needs_checkbox=True)


def _with_plain_markers(lines: Iterable[str]) -> Iterator[str]:
    """Only a 1 can end a paragraph, so once a numbered list has begun, each item is given that number."""
    is_numbered = False
    for line in lines:
        is_numbered |= bool((number := _NUMBER.match(line)) and number[2] == "1")
        yield _LOOSE_BULLET.sub(r"\1- ", _NUMBER.sub(r"\g<1>1", line) if is_numbered else line)


def _is_table(block: SyntaxTreeNode) -> bool:
    """Found among the paragraphs, since the parser's own rule takes a minute for a large table."""
    lines = block.children[0].content.split("\n", 2) if block.type == "paragraph" else []
    return len(lines) > 1 and has_table(lines[1])


def _rows(tables: list[SyntaxTreeNode]) -> Iterator[tuple[str, dict[str, str]]]:
    for table in tables:
        header = _header(table)
        for line, row in enumerate(table.children[0].content.split("\n")[2:], _span(table)[0] + 3):
            if any((cells := _cells(row))[len(header) :]):
                raise Invalid(
                    "bad_table", f"Line {line} has more cells than the header. Write a | in text as \\|."
                )
            yield f"line {line}", dict(zip(header, cells, strict=False))


def _header(table: SyntaxTreeNode) -> list[str]:
    return _cells(table.children[0].content.partition("\n")[0].rstrip().removesuffix("|"))


def _cells(row: str) -> list[str]:
    cells = escapedSplit(row.strip().removeprefix("|"))
    return [_LINE_BREAK.sub("\n", cell.strip()) for cell in cells]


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
    if struck := _STRUCK.fullmatch(title):
        title, is_open = struck[1], False
    title = bold[1] if (bold := _BOLD.fullmatch(title)) else title
    body = tidy(textwrap.dedent("\n".join(rest)))
    return BacklogItem(title, body, f"line {line + 1}", is_open, "\n".join(headings))
