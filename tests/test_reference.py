"""The manual's generated pages are current, its links resolve, and the commands that it shows exist."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from scripts import reference
from scripts.reference.commands import command_line

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *reference.DOCS.glob("*.md")])


def tokens(page):
    return [
        each
        for block in MarkdownIt("js-default").parse(page.read_text())
        for each in block.children or [block]
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    targets = (each.attrs.get("href") or each.attrs.get("src") for each in tokens(page))
    for path, _, anchor in (target.partition("#") for target in targets if target and "://" not in target):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_current(page):
    assert (reference.DOCS / page).read_text() == reference.current(page), "Run `make reference`."


def test_links_resolve():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(reference.DOCS.glob("*.md")) <= {target for target, _ in local_links(ROOT / "README.md")}


def test_every_command_that_is_shown_exists_and_has_its_flags():
    root, wrong, count = command_line(), [], 0
    for page in PAGES:
        code = "\n".join(each.content for each in tokens(page) if each.type in ("fence", "code_inline"))
        code = re.sub(r"\"[^\"\n]*\"|'[^'\n]*'", "TEXT", code.replace("\\\n", ""))
        for line in re.findall(r"(?:^|[$|&(] *)tilldawn ([^\n#|&;)]+)", code, re.M):
            command, words, count = root, line.partition(" -- ")[0].split(), count + 1
            while words and words[0] in getattr(command, "commands", ()):
                command = command.commands[words.pop(0)]
            flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
            is_unknown = hasattr(command, "commands") and words and words[0].isalpha() and words[0].islower()
            if is_unknown or {word for word in words if word.startswith("--")} - flags - {"--help"}:
                wrong.append(f"{page.name}: {line}")
    assert count > 100 and wrong == []
