"""Generates the manual's reference from the code: `make reference`."""

from pathlib import Path

from scripts.reference import commands, events, limits, options, settings

DOCS = Path(__file__).parents[2] / "docs"
MARK = "<!-- `make reference` generates the rest of this page. -->\n"
PAGES = {
    "commands.md": commands.render,
    "options.md": options.render,
    "settings.md": settings.render,
    "events.md": events.render,
    "limits.md": limits.render,
}


def current(page: str) -> str:
    """The page with its written introduction, and the rest as the code has it now."""
    introduction = (DOCS / page).read_text().partition(MARK)[0]
    return f"{introduction}{MARK}\n{PAGES[page]().strip()}\n"
