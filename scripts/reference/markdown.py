"""Writes Markdown tables, and values as people type them."""

import json
import re
from collections.abc import Iterable, Sequence

from tilldawn.core.clock import format_duration


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def prose(help_text: str) -> str:
    """Sets the flags and the cron expressions of a help text as code."""
    return re.sub(r"`[^`]*`|('[^' ]* \*[^']*'|--[a-z-]+)", lambda m: f"`{m[1]}`" if m[1] else m[0], help_text)


def default(value: object, is_duration: bool) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, list):
        return codes(value)
    return f"`{json.dumps(format_duration(value) if is_duration else value)}`"
