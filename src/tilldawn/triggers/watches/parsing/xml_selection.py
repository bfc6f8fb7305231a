"""Applies a CSS selector to XML. An HTML parser would drop CDATA, and take `<link>` for an empty element."""

import re
from typing import Any

from cssselect import HTMLTranslator, SelectorError
from lxml import etree

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.visible_text import VisibleText

_MARKUP = re.compile(r"</\w+>|<(?:br|hr|img|p|li)\b[^<>]*>|&#?\w+;", re.IGNORECASE)
_ENTRIES = ("item", "entry")
_BARE_AMPERSAND = re.compile(
    r"(<!\[CDATA\[.*?(?:]]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.S
)


def selected_parts(xml: str, select: str) -> list[tuple[str, str]]:
    """The text of the outermost matches, grouped by the feed entry that holds them and named by its title."""
    root = _parse(xml)
    try:
        matches = [] if root is None else root.xpath(HTMLTranslator().css_to_xpath(select))
    except (SelectorError, etree.XPathError):
        raise PollFailure(Reason.NO_MATCH, f"The selector {select!r} cannot be applied to XML.") from None
    found, entries = set(matches), dict[Any, list[str]]()
    for match in matches:
        if found.isdisjoint(match.iterancestors()):
            entry = next((each for each in (match, *match.iterancestors()) if each.tag in _ENTRIES), None)
            entries.setdefault(entry, []).extend(filter(None, _texts(match)))
    if not matches:
        raise PollFailure(Reason.NO_MATCH, f"Nothing in the XML matches the selector {select!r}.")
    parts = [(entry, "\n".join(texts)) for entry, texts in entries.items() if texts]
    if not parts:
        raise PollFailure(Reason.EMPTY, f"What the selector {select!r} matches has no text.")
    return [("" if entry is None else entry.findtext("title") or text, text) for entry, text in parts]


def _parse(xml: str) -> Any:
    """Names are matched as in HTML: in any case, and with a prefix only where one is written."""
    parser = etree.XMLParser(
        encoding="utf-8", recover=True, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    # Many feeds have `&nbsp;` or a bare `&`, which recovery would drop together with the text around it.
    escaped = _BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", xml.lstrip())
    try:
        root = etree.fromstring(escaped.encode(), parser)
    except etree.XMLSyntaxError:
        return None
    for element in () if root is None else root.iter(etree.Element):
        if ":" not in (name := element.tag.rpartition("}")[2]):
            element.tag = element.tag.removesuffix(name) + name.lower() if element.prefix else name.lower()
        element.attrib.update({key.lower(): value for key, value in element.items() if key.isalnum()})
    return root


def _texts(match: Any) -> list[str]:
    texts = [VisibleText(text).text() if _MARKUP.search(text) else text.strip() for text in match.itertext()]
    # Atom's links and RSS's enclosures have their address in an attribute.
    return texts + [each.get("href") or each.get("url") for each in match.iter("link", "enclosure")]
