"""Extracts the text to compare from the bytes of a response."""

import codecs
import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from w3lib.encoding import html_to_unicode

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing import feeds
from tilldawn.triggers.watches.parsing.content import ContentKind, ResponseBody, Selector
from tilldawn.triggers.watches.parsing.patterns import PatternMatcher
from tilldawn.triggers.watches.parsing.unpacking import unpacked
from tilldawn.triggers.watches.parsing.visible_text import VisibleText

MAX_TEXT = 50_000_000
"""Indentation and link targets can make the text far longer than the answer."""

_SNIFFED = 4096
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_SURELY_TEXT = (b"<", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FIRST_TAG = re.compile(
    r"(?:\s++|<\?.*?\?>|<!--.*?-->|<!doctype (?!html)[^>[]*(?:\[.*?]\s*)?>)*+<(!doctype html|[\w:]+)",
    re.I | re.S,
)
_FEED_TAGS = ("rss", "feed", "atom:feed", "rdf:rdf")
_PAGE_TAGS = ("!doctype html", "html", "head", "body")
_FRAGMENT_TAGS = ("script", "style", "title", "meta", "div", "table", "h1", "p", "ul", "a")


@dataclass(frozen=True)
class Document:
    """The extracted text of a response. A baseline is a stored document."""

    kind: ContentKind
    parts: list[tuple[str, str]]
    """A feed's entries, as id and text. Ids need not be unique. Anything else is one part without an id."""

    @classmethod
    def whole(cls, kind: ContentKind, text: str) -> Self:
        return cls(kind, [("", text)])

    @property
    def text(self) -> str:
        return "\n\n".join(text for _, text in self.parts)

    def masked(self, ignore: tuple[str, ...], patterns: PatternMatcher) -> Self:
        parts = self.parts
        if ignore and self.kind is not ContentKind.BYTES:
            # Ids too, or a token in an entry's link would make it new each time.
            mask = partial(patterns.mask, ignore)
            parts = [(mask(name), _tidy(mask(text))) for name, text in parts]
        return type(self)(self.kind, list(dict.fromkeys(parts)))

    def stored(self) -> bytes:
        text = json.dumps(self.parts) if self.kind is ContentKind.FEED else self.text
        return f"{self.kind}\n{text}".encode(errors="surrogatepass")

    @classmethod
    def restored(cls, stored: bytes) -> Self:
        kind, _, text = stored.decode(errors="surrogatepass").partition("\n")
        if kind == ContentKind.FEED:
            return cls(ContentKind.FEED, [(name, entry) for name, entry in json.loads(text)])
        return cls.whole(ContentKind(kind), text)


def extract(body: ResponseBody, selector: Selector, patterns: PatternMatcher) -> Document:
    found = _document(unpacked(body), selector)
    if len(found.text) > MAX_TEXT:
        raise PollFailure(Reason.TOO_LARGE, f"The text to compare is longer than {MAX_TEXT:,} characters.")
    parts = (
        found.parts if found.kind is ContentKind.PAGE else [(name, _tidy(text)) for name, text in found.parts]
    )
    document = Document(found.kind, parts).masked(selector.ignore, patterns)
    if document.kind is not ContentKind.FEED and not document.text:
        raise PollFailure(Reason.EMPTY, "The answer has no text to compare. Scripts on a page are not run.")
    return document


def _document(body: ResponseBody, selector: Selector) -> Document:
    """Servers often name the wrong type, so the content takes precedence."""
    declared, select = (body.content_type or "").lower(), selector.select
    if not body.data.strip():
        raise PollFailure(Reason.EMPTY, "The answer is empty.")
    if not select and _is_binary(body.data):
        return _binary(body.data)
    _, text = html_to_unicode(body.content_type, body.data, url=body.url)
    if select and select.startswith("$"):
        return _selected_json(text, select)
    if not select and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):  # then it only began like JSON
            return _whole_json(_parse_json(text))
    tag = found[1].lower() if (found := _FIRST_TAG.match(text)) else None
    if tag in _PAGE_TAGS or (select and selector.plain_html):
        return _page(text, body, selector)
    if tag in _FEED_TAGS:
        return _feed(body, select)
    if not selector.plain_html and (feed := feeds.without_noise(body)):
        return _feed(feed, select)
    if select and tag and "html" not in declared and ("xml" in declared or text.lstrip().startswith("<?xml")):
        return Document.whole(ContentKind.TEXT, "\n".join(part for _, part in _selected_xml(body, select)))
    if select or "html" in declared or (not declared and tag in _FRAGMENT_TAGS):
        return _page(text, body, selector)
    return Document.whole(ContentKind.TEXT, text.replace("><", ">\n<") if tag else text)


def _binary(data: bytes) -> Document:
    hashed = f"{len(data):,} bytes with the SHA-256 {hashlib.sha256(data).hexdigest()}"
    if not data.startswith(b"%PDF-"):
        return Document.whole(ContentKind.BYTES, hashed)
    from tilldawn.triggers.watches.parsing.pdf import pdf_text  # slow to import, and seldom needed

    return Document.whole(ContentKind.PDF, pdf_text(data) or hashed)


def _feed(body: ResponseBody, select: str | None) -> Document:
    return Document(ContentKind.FEED, _selected_xml(body, select) if select else feeds.xml_entries(body))


def _selected_xml(body: ResponseBody, select: str) -> list[tuple[str, str]]:
    from tilldawn.triggers.watches.parsing.xml_selection import selected_parts  # slow to import

    return selected_parts(html_to_unicode(body.content_type, body.data, url=body.url)[1], select)


def _is_binary(data: bytes) -> bool:
    head = data[:_SNIFFED]
    if head.lstrip().startswith(_SURELY_TEXT):
        return False
    return head.startswith(b"%PDF-") or bool(_BINARY.search(head))


def _page(text: str, body: ResponseBody, selector: Selector) -> Document:
    page = VisibleText(text, plain=selector.plain_html)
    if selector.links:
        page.show_links(body.url)
    return Document.whole(ContentKind.PAGE, page.text(selector.select))


def _parse_json(text: str) -> Any:
    # Sorted before any JSONPath sees it, since `$.*` follows the order of the keys.
    return json.loads(text, object_pairs_hook=lambda pairs: dict(sorted(dict(pairs).items())))


def _whole_json(value: Any) -> Document:
    if feeds.is_json_feed(value):
        return Document(ContentKind.FEED, feeds.json_entries(value))
    return _json([value])


def _selected_json(text: str, path: str) -> Document:
    import jsonpath_rfc9535  # slow to import, and most watches never need it

    try:
        value = _parse_json(text)
    except ValueError:
        raise PollFailure(Reason.NO_MATCH, "The answer is not JSON, so the JSONPath cannot match.") from None
    try:
        matches = jsonpath_rfc9535.find(path, value).values()
    except jsonpath_rfc9535.JSONPathRecursionError:
        raise PollFailure(
            Reason.TOO_LARGE, "The answer is nested too deeply for `..` in a JSONPath."
        ) from None
    if not matches:
        raise PollFailure(Reason.NO_MATCH, f"Nothing in the answer matches the JSONPath {path!r}.")
    return _json(matches)


def _json(values: list[Any]) -> Document:
    text = "\n".join(json.dumps(value, indent=2, ensure_ascii=False) for value in values)
    # Without the commas, a new last item does not alter the line before it.
    return Document.whole(ContentKind.JSON, text.replace(",\n", "\n"))


def _tidy(text: str) -> str:
    return "\n".join(filter(None, map(str.rstrip, text.splitlines())))
