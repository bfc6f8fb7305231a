"""Backlogs as people and their programs write them give the same items."""

import json

import pytest

from tilldawn.backlog.importing import ImportRequest, read_backlog
from tilldawn.core.errors import UserError

TWO = [("Fix the café's cart", 'It says "empty", twice.\nSee cart.py'), ("Add search", "")]
(TITLE, BODY), _ = TWO
QUOTED = '"It says ""empty"", twice.\nSee cart.py"'
NESTED = BODY.replace("\n", "\n  ")
RECORDS = [{"title": title, "body": body or None} for title, body in TWO]


def open_items(text, **more):
    items = read_backlog(ImportRequest(text=text, **more)).items
    return [(item.title, item.body) for item in items if item.is_open]


SAME = {
    "tasks": f"# Backlog\n\nSome words.\n\n- [ ] {TITLE}\n  {NESTED}\n- [x] Old\n- [ ] Add search\n",
    "numbers": f"1. {TITLE}\n\n   {NESTED.replace('  ', '   ')}\n\n2) Add search",
    "numbers, two spaces": f"1. {TITLE}\n\n  {NESTED}\n2. Add search",
    "done label": f"To do:\n- {TITLE}\n  {NESTED}\n\n**Done this week**\n- Old\n\nLater:\n- Add search",
    "dropped": f"- {TITLE}\n  {NESTED}\n- ~~Old~~ (a copy)\n- Add search\n## Won't do\n- Older",
    "table": "# Backlog\n\n| Title | Notes | Status |\n|---|:-:|---|\n"
    f"| {TITLE} | {BODY.replace(chr(10), '<br>')} | |\n| Old | | Shipped |\n| Add search |",
    "tabs": f"*\t{TITLE}\n\t" + BODY.replace("\n", "\n\t") + "\n*\t[X] Old\n*\tAdd search",
    "not indented": f"- {TITLE}\n{BODY}\n- Add search",
    "all indented": f"    - {TITLE}\n      {NESTED.replace('  ', '      ')}\n    - Add search\n",
    "word processor": f"•\t{TITLE}\n  {NESTED}\n•\xa0Add search",
    "careless boxes": f"-[ ] {TITLE}\n  {NESTED}\n[x] Old\n- [] Add search",
    "struck and bold": f"- **{TITLE}**\n  {NESTED}\n- ~~Old~~\n-\n- [ ]\n- Add search",
    "done heading": f"## Now\n- {TITLE}\n  {NESTED}\n## ✅ Done\n### May\n- Old\n## Later\n- Add search",
    "front matter": f"---\ntags:\n- work\n---\n- {TITLE}\n  {NESTED}\n- Add search",
    "no items": f"- {TITLE}\n  {NESTED}\n\n```\n- code\n```\n<!--\n- hidden\n-->\n> - quoted\n\n- Add search",
    "under done": f"- [x] Old\n  - a note\n  - [ ] {TITLE}\n    {NESTED.replace('  ', '    ')}\n- Add search",
    "sections": f"# Backlog\nWords.\n## {TITLE}\n\n{BODY}\n\n## [x] Old\n## Add search ##\n",
    "contents": f"# Backlog\n- [Cart](#cart)\n## {TITLE}\n{BODY}\n## Add search",
    "top level": f"{TITLE}\n===\n{BODY}\n\n# Add search",
    "csv": f"title,body\n{TITLE},{QUOTED}\n\n,\nAdd search\n",
    "excel": f"sep=;\nSummary\n\n;Title ;NOTES;Done\n;{TITLE};{QUOTED};FALSE\n;Old;;TRUE\n;Add search;;",
    "jira csv": f"Issue key\tSummary\tStatus\tDescription\nA-1\t{TITLE}\tTo Do\t{QUOTED}\n"
    "A-2\tOld\tDone\t\nA-3\tAdd search\tIn Progress\t",
    "json": json.dumps([*RECORDS, {"title": "Old", "state": "CLOSED"}], indent=2),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "pages": json.dumps([RECORDS[0], {"title": "A", "pull_request": {"url": "u"}}]) + json.dumps(RECORDS[1:]),
    "texts": json.dumps([f"{TITLE}\n{BODY}", "Add search"]),
    "jira json": json.dumps(
        {
            "issues": [
                {"fields": {"summary": title, "description": body, "status": {"name": status}}}
                for title, body, status in [(*TWO[0], "Open"), ("Old", "", "Done"), (*TWO[1], "Open")]
            ]
        }
    ),
    "trello": json.dumps(
        {
            "name": "Board",
            "desc": "",
            "lists": [{"name": "Now"}],
            "cards": [*({"name": t, "desc": b} for t, b in TWO), {"name": "Old", "closed": True}],
        }
    ),
}


@pytest.mark.parametrize("kind", SAME)
def test_each_way_to_write_a_backlog_gives_the_same_items(kind):
    text = SAME[kind]
    windows, pasted = "\ufeff" + text.replace("\n", "\r\n"), text.replace(" ", "\xa0")
    for saved in (
        text,
        windows,
        pasted,
        text.replace("\n", "\r"),
        *[f"```\n{text}\n```"] * ("```" not in text),
    ):
        assert open_items(saved) == TWO


def test_what_is_nested_under_an_item_stays_as_it_was_written():
    body = "Steps:\n\n- [x] one\n  - two\n\n```py\nif a:\n\n    # - b\n```"
    text = "- [ ] Rename `__init__` <b>\n" + "".join(f"  {line}\n" for line in body.split("\n"))
    assert open_items(text + "- [x](https://x.test), name, body") == [
        ("Rename `__init__` <b>", body),
        ("[x](https://x.test), name, body", ""),
    ]


def test_what_is_indented_less_than_commonmark_asks_is_still_nested():
    text = "1. Cart\n  - empty\n  - full\n2. [x] Old\n  - [ ] Left\n  - note\n"
    text += "10. Search\n  1. by name\n\n- a\n - b"
    assert open_items(text) == [
        ("Cart", "- empty\n- full"),
        ("Left", ""),
        ("Search", "1. by name"),
        ("a", ""),
        ("b", ""),
    ]


def test_text_that_is_in_no_item_is_pointed_out():
    text = "# All\nIntro.\n## Cart\nIt fails.\n## Search\nWays:\n- by name\n\n```\nlog\n```\n<!-- a -->"
    assert read_backlog(ImportRequest(text=text)).left_out == [4, 9]
    assert read_backlog(ImportRequest(text=text, format="sections")).left_out == []


def test_a_table_within_a_sections_text_is_no_backlog():
    table = "| Name | Notes |\n|---|---|\n| id | a \\| b |"
    text = f"# All\n## Add a route\nIt takes:\n\n{table}"
    assert open_items(text) == [("Add a route", f"It takes:\n\n{table}")]
    assert open_items(text, title_column="name") == [("id", "a | b")]


def test_a_long_run_of_spaces_does_not_stall_the_reader():
    assert len(open_items("- [" + " " * 900_000 + "a\n- b")) == 2


def test_sections_can_be_asked_for_although_they_hold_lists():
    text = "# All\n## One\n- a\n### More\nb\n## Two\n- c"
    assert open_items(text, format="sections") == [("One", "- a\n### More\nb"), ("Two", "- c")]
    assert open_items(text) == [("a", ""), ("c", "")]


def test_columns_with_other_names_can_be_named():
    text = "Nr;Aufgabe;Text\n1;Suche;Bald\n"
    assert open_items(text, title_column="aufgabe", body_column="Text") == [("Suche", "Bald")]


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        (" \n", {}, "empty"),
        ("Fix it\nAdd that", {}, "Start each item with"),
        ("# Backlog\n## Now\n## Later", {}, "only headings"),
        ("PK\3\4\0", {}, "not plain text"),
        ("a,b\n1,2", {"format": "csv"}, "No column is called 'title' in: a,b"),
        ("title,body\nA,b\nB,one, two", {}, "Line 3 has more cells"),
        ("| title |\n|---|\n| a | b |", {}, "Line 3 has more cells"),
        ('title,body\nA,"never closed\nB,b', {}, "row on line 2 is not valid CSV"),
        ("title,body\nA,b", {"body_column": "text"}, "No field is called 'text'.*title, body"),
        ('[{"title": "A"},]', {}, "not valid JSON.*line 1"),
        ('[{"id": 1}]', {}, "--title-column: id"),
        ('[{"title": "A", "body": {"type": "doc"}}]', {}, "item 1, 'body' is not text"),
        pytest.param("[" * 100_000, {"format": "json"}, "nested too deeply", id="deep"),
        pytest.param("title,body" + "\n," * 20_001, {}, "20,000 items or rows", id="rows"),
        pytest.param("- a\n" * 50_001, {}, "50,000 lines", id="long"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, more, message):
    with pytest.raises(UserError, match=message):
        open_items(text, **more)
