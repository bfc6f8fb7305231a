"""Text that is shown on a forge."""

import re
import secrets
import textwrap

from tilldawn.core.untrusted import without_mentions

WIDTH = 100


def code_block(text: str) -> str:
    """Shows text so that it loads no image, and calls no person or bot."""
    lines = without_mentions(text.replace("\r\n", "\n")).split("\n")
    text = "\n".join(
        textwrap.fill(line, WIDTH, break_long_words=False, break_on_hyphens=False) for line in lines
    )
    return f"{_backticks(text, 3)}text\n{text}\n{_backticks(text, 3)}"


def code_span(text: str) -> str:
    """The same, within a line."""
    return f"{_backticks(text, 1)} {without_mentions(' '.join(text.split()))} {_backticks(text, 1)}"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall(r"`+", text))])


def without_comments(text: str) -> str:
    """Leaves out the HTML comments, which a reader does not see. One in code is shown, and stays."""
    from markdown_it import MarkdownIt  # slow to import

    # Each opening gets a number, so that the parser can tell which ones are inside code.
    first, *rest = text.split("<!--")
    mark = secrets.token_hex(8)
    blocks = MarkdownIt("js-default", {"html": True}).parse(
        first + "".join(f"<!--{mark}{number};{part}" for number, part in enumerate(rest))
    )
    tokens = [token for block in blocks for token in block.children or [block]]
    seen = " ".join(each.content for each in tokens if not each.type.startswith("html_"))
    shown, kept, is_open = set(re.findall(rf"{mark}(\d+);", seen)), [first], False
    for number, part in enumerate(rest):
        if is_open or str(number) not in shown:
            _, end, after = part.partition("-->")
            kept.append(after)
            is_open = not end
        else:
            kept.append(f"<!--{part}")
    return "".join(kept)
