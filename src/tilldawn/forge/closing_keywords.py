"""Phrases such as "Fixes #7", with which a commit message or a pull request closes an issue."""

import re
from collections.abc import Collection

_CLOSING = re.compile(
    r"(?<![a-z0-9])(?P<keyword>(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[*_]*+)[\s:*_]*+"
    r"(?P<link>(?:issue\s++)?[\[<*_]*+"
    r"(?:https?://[^/\s]++/(?P<in_url>[\w.-]++/[\w.-]++)/(?:issues|pull)/|(?P<named>[\w.-]++/[\w.-]++)?#|GH-)"
    r"(?P<number>\d++))",
    re.IGNORECASE,
)


def closed_by(text: str) -> set[str]:
    """The issues that `text` says to close, each as `#7` or `owner/name#7`."""
    return {*map(_issue, _CLOSING.finditer(text))}


def closing_only(text: str, allowed: Collection[str] = ()) -> str:
    """Rewords the phrases that would close any other issue. They still link to it."""
    return _CLOSING.sub(
        lambda found: found[0] if _issue(found) in allowed else f"{found['keyword']}: see {found['link']}",
        text,
    )


def _issue(found: re.Match[str]) -> str:
    return f"{found['in_url'] or found['named'] or ''}#{found['number']}".lower()
