"""A feed's entries by their identity, without the dates that move when a feed is rebuilt."""

import re
from dataclasses import replace
from io import BytesIO
from typing import Any

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing.content import ResponseBody
from tilldawn.triggers.watches.parsing.visible_text import VisibleText

_OWN_LINKS = ("alternate", "enclosure")
_MAX_NOISE = 64 << 10
_ROOT = re.compile(rb"(?:<\?xml\s[^<>]*>\s*(?:<[?!][^<>]*>\s*){0,9})?<(rss|feed|atom:feed|rdf:RDF)[\s>]")


def without_noise(body: ResponseBody) -> ResponseBody | None:
    """The feed in an answer that has other output around it, such as a warning from PHP."""
    if not (root := _ROOT.search(body.data, 0, _MAX_NOISE)):
        return None
    feed, end, rest = body.data[root.start() :].rpartition(b"</%s>" % root[1])
    is_markup = any(kind in (body.content_type or "").lower() for kind in ("xml", "html"))
    # In plain text that goes on after it, a feed is only an example.
    return replace(body, data=feed + end) if end and (is_markup or not rest.strip()) else None


def xml_entries(body: ResponseBody) -> list[tuple[str, str]]:
    import feedparser  # slow to import, and most watches never need it

    # As a stream: given bytes, feedparser first tries them as the name of a file.
    feed = feedparser.parse(
        BytesIO(body.data),
        response_headers={"content-type": body.content_type or ""},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not feed.entries and not isinstance(
        feed.get("bozo_exception"), feedparser.ThingsNobodyCaresAboutButMe | None
    ):
        raise PollFailure(Reason.EMPTY, "The feed is malformed, and has no entry that can be read.")
    return [_xml_entry(entry) for entry in feed.entries]


def is_json_feed(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "//jsonfeed.org/version/" in str(value.get("version"))
        and isinstance(value.get("items"), list)
    )


def json_entries(feed: Any) -> list[tuple[str, str]]:
    return [_json_entry(item) for item in feed["items"] if isinstance(item, dict)]


def _xml_entry(entry: Any) -> tuple[str, str]:
    parts = [entry.get("summary_detail") or {}, *entry.get("content", [])]
    texts = [
        VisibleText(part.get("value", "")).text() if "html" in part.get("type", "") else part.get("value")
        for part in parts
    ]
    links = [link.get("href") for link in entry.get("links", []) if link.get("rel") in _OWN_LINKS]
    return _entry(entry.get("id") or entry.get("link"), entry.get("title"), *links, *dict.fromkeys(texts))


def _json_entry(item: dict[str, Any]) -> tuple[str, str]:
    text = item.get("content_text") or VisibleText(str(item.get("content_html") or "")).text()
    return _entry(
        item.get("id") or item.get("url"), item.get("title"), item.get("url"), item.get("summary"), text
    )


def _entry(identity: object, *parts: object) -> tuple[str, str]:
    text = "\n".join(str(part) for part in parts if part)
    return str(identity or text), text or str(identity)
