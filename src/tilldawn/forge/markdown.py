"""Text that is published on a forge."""

import re
from collections.abc import Iterable


def code_block(text: str) -> str:
    """Shows text as it is, so that it mentions nobody, closes no issue and loads no image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text
