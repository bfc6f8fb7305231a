"""Commands for issue triggers."""

from functools import partial
from typing import Annotated

import typer

from tilldawn.cli.options import Fields, card_options, cleared, read_prompt
from tilldawn.cli.output import (
    AsJson,
    Cell,
    moment,
    one_line,
    print_facts,
    print_json,
    print_list,
    print_table,
    say,
    styled,
    tell,
)
from tilldawn.cli.triggers.common import (
    NOT_EDITED,
    NewRepo,
    add_trigger,
    card_changes,
    given,
    path_of,
    template_facts,
)
from tilldawn.client import Client
from tilldawn.core.clock import format_duration
from tilldawn.options.declaration import WHAT

app = typer.Typer()
issue = typer.Typer(no_args_is_help=True, help="GitHub issues that become cards when they get a label.")
app.add_typer(issue, name="issue", rich_help_panel="The night")

PATH = "/api/issue-triggers"
_path = partial(path_of, "issue", PATH)
Which = Annotated[str, typer.Argument(metavar="ID", help="An issue trigger's id or name.")]
Every = Annotated[str | None, typer.Option(metavar="DURATION", help="How often to poll; 1m by default.")]
Instructions = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="Goes before each issue's text; - reads standard input.", rich_help_panel=WHAT
    ),
]
_FROM_THE_ISSUE = ("key", "title", "pr")


@issue.command()
@card_options(without=_FROM_THE_ISSUE)
def add(
    label: Annotated[str, typer.Argument(metavar="LABEL", help="Such as tilldawn.")],
    card: Fields,
    prompt: Instructions = None,
    every: Every = None,
    as_json: AsJson = False,
) -> None:
    """Make a card with a pull request of each open issue that someone with write access gives this label."""
    card |= given(prompt=prompt and read_prompt(prompt))
    added = add_trigger(PATH, given(label=label, every=every, card=card))
    tell(added, as_json, _summary(added))


@issue.command()
def ls(as_json: AsJson = False) -> None:
    """List the issue triggers."""
    found = list(Client().each(PATH))
    if as_json:
        print_list(found)
    elif found:
        rows = [
            (each["id"], each["address"], each["label"], each["project"], _status(each)) for each in found
        ]
        print_table(("ID", "REPOSITORY", "LABEL", "PROJECT", "STATUS"), rows)
    else:
        say("There are no issue triggers. Add one with `tilldawn issue add LABEL`.")


@issue.command()
def show(which: Which, as_json: AsJson = False) -> None:
    """Show a trigger and its issues, each with its card or the reason why it has none."""
    found, issues = Client().get(path := _path(which)), list(Client().each(f"{path}/issues"))
    if as_json:
        print_json(found | {"issues": issues})
        return
    _print_trigger(found)
    if issues:
        say()
        print_table(("ISSUE", "TITLE", "CARD", "STATE", "IGNORED"), map(_issue_row, issues))


@issue.command()
@card_options(without=(*NOT_EDITED, *_FROM_THE_ISSUE))
def edit(
    which: Which,
    card: Fields,
    label: Annotated[str | None, typer.Option("--label", metavar="LABEL", help="Another label.")] = None,
    every: Every = None,
    prompt: Instructions = None,
    repo: NewRepo = None,
    as_json: AsJson = False,
) -> None:
    """Change a trigger for the cards that it makes from now on; an empty value clears an option."""
    changes = cleared(given(label=label, every=every)) | card_changes(card, prompt, repo, False)
    if not changes:
        raise typer.BadParameter("name what to change, such as --label or --prompt")
    edited = Client().request("PATCH", _path(which), changes)
    print_json(edited) if as_json else _print_trigger(edited)


@issue.command()
def pause(which: Which, as_json: AsJson = False) -> None:
    """Make no new cards until it is resumed. Its open cards still follow their issues."""
    paused = Client().post(f"{_path(which)}/pause")
    tell(paused, as_json, f"Issue trigger {paused['id']} is paused.")


@issue.command()
def resume(which: Which, as_json: AsJson = False) -> None:
    """Make cards again, also of the issues that were labelled meanwhile."""
    resumed = Client().post(f"{_path(which)}/resume")
    tell(resumed, as_json, _summary(resumed))


@issue.command()
def rm(which: Which, as_json: AsJson = False) -> None:
    """Remove a trigger. Its cards stay, and no longer follow their issues."""
    removed = Client().request("DELETE", _path(which))
    tell(removed, as_json, f"Issue trigger {removed['id']} is removed.")


def _summary(found: Fields) -> str:
    return (
        f"Issue trigger {found['id']} makes a card in {found['project']} of each open issue in "
        f"{found['address']} with the label {found['label']!r}."
    )


def _print_trigger(found: Fields) -> None:
    say(_summary(found))
    facts = [("status", _status(found)), ("every", format_duration(found["every"]))]
    print_facts([*facts, *template_facts(found["template"])])


def _status(found: Fields) -> Cell:
    if found["error"]:
        return f"{'paused, ' * found['paused']}failing: {one_line(found['error'], 300)}", "red"
    if found["paused"]:
        return "paused", "dim"
    return f"polled at {moment(found['polled_at'])}" if found["polled_at"] else "not polled yet"


def _issue_row(found: Fields) -> tuple[Cell, ...]:
    title, ignored = one_line(found["title"], 60), (found["ignored"], "yellow")
    return f"#{found['number']}", title, found["card"], styled(found["card_state"]), ignored
