"""Puts text that a stranger may have written into a prompt."""

import re
import secrets

# Claude Code, when a plain command starts it, reads `@path` in a prompt as an order to attach that file.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@")


def fenced(text: str) -> str:
    """The tag's name is random and chosen after the text is known, so the text cannot close it."""
    tag = f"untrusted-{secrets.token_hex(8)}"
    inert = _MENTION.sub("\N{FULLWIDTH COMMERCIAL AT}", text)
    return f"<{tag}>\n{inert}\n</{tag}>"
