"""What the commands for all triggers share."""

from pathlib import Path
from typing import Annotated

import typer

from tilldawn.cli.options import Fields, cleared, read_prompt
from tilldawn.cli.output import Cell, one_line, warn
from tilldawn.client import Client
from tilldawn.core.clock import format_duration
from tilldawn.core.errors import Conflict, NotFound
from tilldawn.options.declaration import OPTIONS, WHAT, WHERE

NOT_EDITED = ("key", "repo", "no_repo", "project")
"""For `card_options`. An edit has its own --repo, which does not default to the current folder."""
NewPrompt = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="A new prompt; - reads standard input.", rich_help_panel=WHAT),
]
NewRepo = Annotated[
    str | None, typer.Option(metavar="PATH", help="Another repository for its cards.", rich_help_panel=WHERE)
]
NoRepo = Annotated[
    bool, typer.Option("--no-repo", help="Its cards work in a scratch folder.", rich_help_panel=WHERE)
]


def given(**values: object) -> Fields:
    return {name: value for name, value in values.items() if value is not None}


def card_changes(card: Fields, prompt: str | None, repo: str | None, no_repo: bool) -> Fields:
    """The part of an edit that changes the card template, if any."""
    if repo and no_repo:
        raise typer.BadParameter("give either --repo or --no-repo")
    path = "" if no_repo else repo and str(Path(repo).expanduser().absolute())
    changes = cleared(card | given(repo=path)) | given(prompt=prompt and read_prompt(prompt))
    return {"card": changes} if changes else {}


def template_facts(template: Fields) -> list[tuple[str, Cell]]:
    options = {name: value for name, value in template.items() if name not in ("prompt", "project")}
    shown = [(name, _shown(name, value)) for name, value in options.items()]
    return [("prompt", one_line(template["prompt"], 300)), *shown]


def add_trigger(path: str, body: Fields) -> Fields:
    added: Fields = Client().post(path, body)
    for warning in added["warnings"]:
        warn(warning)
    return added


def path_of(kind: str, path: str, which: str) -> str:
    """The API path of the trigger with this id or name."""
    if which.isascii() and which.isdigit():
        return f"{path}/{which}"
    ids = [str(found["id"]) for found in Client().each(path) if found["name"] == which]
    if not ids:
        raise NotFound(f"unknown_{kind}", f"No {kind} is named {which!r}. See `tilldawn {kind} ls`.")
    if len(ids) > 1:
        raise Conflict("ambiguous_name", f"{kind.title()}s {', '.join(ids)} are named {which!r}. Give an id.")
    return f"{path}/{ids[0]}"


def _shown(name: str, value: object) -> object:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_duration(value) if isinstance(value, float) and OPTIONS[name].kind == "duration" else value
