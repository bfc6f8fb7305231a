"""The command that turns a backlog file into cards."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tilldawn.cli.cards.change import PANEL, rights_line
from tilldawn.cli.options import Fields, card_options
from tilldawn.cli.output import AsJson, one_line, print_json, print_table, say, warn
from tilldawn.client import Client
from tilldawn.core.errors import Invalid, TooLarge
from tilldawn.core.text import counted

app = typer.Typer()
MAX_FILE = 8 << 20
_FORMATS = {".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "json", ".md": "markdown"}
_NOTES = {
    "imported": "has a card already",
    "changed": "has a card already, with other text",
    "repeated": "repeats an earlier item",
}
Column = Annotated[str | None, typer.Option(metavar="NAME", help="In an export, if it has an unusual name.")]


@app.command("import", rich_help_panel=PANEL)
@card_options(without=("title", "key"))
def import_file(
    file: Annotated[str, typer.Argument(help="Markdown, CSV or JSON; - reads standard input.")],
    card: Fields,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would add.")] = False,
    sections: Annotated[
        bool, typer.Option("--sections", help="A card for each section, even if they hold lists.")
    ] = False,
    title_column: Column = None,
    body_column: Column = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1251.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a card for each open item of a backlog. Importing again adds only what is new."""
    client = Client()
    request = {
        "text": _read(file, encoding),
        "format": "sections" if sections else _FORMATS.get(Path(file).suffix.lower()),
        "title_column": title_column,
        "body_column": body_column,
    }
    result = client.post("/api/import", request | {"card": card, "dry_run": dry_run})
    for warning in result["warnings"]:
        warn(warning)
    if as_json:
        print_json(result)
        return
    if items := result["items"]:
        print_table(("CARD", "FROM", "TITLE", ""), [_row(item) for item in items])
    new = [item["card"] for item in items if item["status"] == "new"]
    closed = f", and left out {counted(result['closed'], 'finished item')}" if result["closed"] else ""
    say(f"Read it as {result['read_as']}{closed}.")
    count = counted(len(new), "draft" if card.get("draft") else "card")
    say(f"{'Would add' if dry_run else 'Added'} {count}.")
    if new and not dry_run:
        say(rights_line(client.get(f"/api/cards/{new[0]}")).replace("It ", "Each ", 1))


def _row(item: Fields) -> tuple[object, ...]:
    return (
        item["card"],
        item["where"],
        one_line(item["title"], 80),
        (_NOTES.get(item["status"], "new"), "dim"),
    )


def _read(file: str, encoding: str | None) -> str:
    from ftfy import guess_bytes

    name = "Standard input" if file == "-" else file
    with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as source:
        data = source.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise TooLarge("text_too_large", f"{name} can have at most {MAX_FILE >> 20} MiB. Split it.")
    try:
        text, used = (data.decode(encoding), "") if encoding else guess_bytes(data)
    except (LookupError, UnicodeError) as error:
        raise Invalid("bad_encoding", f"{name} cannot be decoded: {error}. Check --encoding.") from None
    if used and not used.startswith("utf") and "\0" not in text:
        used = used.removeprefix("sloppy-")
        warn(f"{name} is not UTF-8, so it was read as {used}. If letters look wrong, give --encoding.")
    return text
