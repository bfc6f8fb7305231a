"""Puts text that a stranger wrote into a prompt."""

import re
import secrets

_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
# Claude Code, when a plain command starts it, reads `@path` in a prompt as an order to attach that file.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@")


def printable(text: str) -> str:
    """Replaces control characters, lone surrogates and invisible characters."""
    return _UNPRINTABLE.sub("\ufffd", text)


def without_mentions(text: str) -> str:
    """Also printable. Programs that act on an `@name` find none in it."""
    return _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", printable(text))


def fenced(text: str) -> str:
    """The tag's name is random and chosen after the text was written, so the text cannot close the tag."""
    tag = f"untrusted-{secrets.token_hex(8)}"
    return f"<{tag}>\n{without_mentions(text)}\n</{tag}>"
