"""Text that is published on a forge."""

import re
from collections.abc import Iterable


def code_block(text: str) -> str:
    """Shows text as it is, so that it mentions nobody, closes no issue and loads no image."""
    return f"{_backticks(text, 3)}text\n{text}\n{_backticks(text, 3)}"


def code_span(text: str) -> str:
    """The same, within a line."""
    return f"{_backticks(text, 1)} {' '.join(text.split())} {_backticks(text, 1)}"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall(r"`+", text))])


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text
