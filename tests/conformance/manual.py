"""The manual's table of what each program supports."""

from pathlib import Path

PROGRAMS = ("claude", "codex", "gemini", "opencode", "copilot", "qwen")


def _read():
    text = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    lines = text[text.index("| | " + " | ".join(f"`{name}`" for name in PROGRAMS)) :].split("\n\n")[0]
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines.splitlines()[2:])
    return {title: dict(zip(PROGRAMS, cells, strict=True)) for title, *cells in rows}


TABLE = _read()
