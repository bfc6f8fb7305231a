"""Shortening text and writing lists and counts, for messages."""

from collections.abc import Sequence

MAX_TAIL = 2000
MAX_QUOTE = 300
MAX_NAMED = 10


def encodable(text: str) -> str:
    """File names and JSON can hold halves of characters, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def tail(text: str) -> str:
    """The end of a program's text, fit to be stored."""
    return encodable(text.replace("\0", "").strip()[-MAX_TAIL:])


def listed(items: Sequence[object]) -> str:
    """As in `a, b and 14 more`."""
    more = f" and {len(items) - MAX_NAMED:,} more" if len(items) > MAX_NAMED else ""
    return ", ".join(map(str, items[:MAX_NAMED])) + more


def named(cards: Sequence[int]) -> str:
    return f"card{'s' * (len(cards) != 1)} {listed(cards)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quote(words: str, longest: int = MAX_QUOTE) -> str:
    """On one line, and without its middle if it is long: errors tend to come last."""
    text = " ".join(words.split())
    return text if len(text) <= longest else f"{text[: longest // 3]} … {text[-longest * 2 // 3 :]}"
