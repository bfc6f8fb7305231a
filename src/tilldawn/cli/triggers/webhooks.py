"""Commands for webhooks."""

import sys
from functools import partial
from typing import Annotated, Any

import typer

from tilldawn.cli.options import Fields, PromptText, card_options, cleared, read_prompt, read_text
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
    tell,
)
from tilldawn.cli.triggers.common import (
    NOT_EDITED,
    NewPrompt,
    NewRepo,
    NoRepo,
    add_trigger,
    card_changes,
    given,
    path_of,
    template_facts,
)
from tilldawn.client import Client
from tilldawn.core.errors import Invalid

app = typer.Typer()
webhook = typer.Typer(no_args_is_help=True, help="Make a card when a signed request arrives.")
app.add_typer(webhook, name="webhook", rich_help_panel="Cards")

PATH = "/api/webhooks"
_path = partial(path_of, "webhook", PATH)
_RECENT_DELIVERIES = 10


def _option(flag: str, metavar: str | None, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="Webhook", show_default=False)


Which = Annotated[str, typer.Argument(metavar="WEBHOOK", help="Its id or its name.")]
Name = Annotated[str | None, _option("--name", "NAME", "By default, its cards' title.")]
Events = Annotated[
    list[str] | None, _option("--event", "NAME", "Only this event, such as release; repeatable.")
]
Require = Annotated[str | None, _option("--require", "REGEX", "Only if the payload matches.")]
SecretFile = Annotated[
    str | None,
    _option("--secret-file", "FILE", "The sender's secret, if it has one; - reads standard input."),
]


@webhook.command()
@card_options(without=("key",))
def add(
    prompt: PromptText,
    card: Fields,
    name: Name = None,
    events: Events = None,
    require: Require = None,
    secret_file: SecretFile = None,
    as_json: AsJson = False,
) -> None:
    """Get a URL and a secret. Each signed POST to it makes a card with this prompt and the payload."""
    body = given(name=name, events=events or None, require=require, secret=_secret(secret_file))
    _show(add_trigger(PATH, body | {"card": card | {"prompt": read_prompt(prompt)}}), as_json)


@webhook.command()
@card_options(without=NOT_EDITED)
def edit(
    which: Which,
    card: Fields,
    prompt: NewPrompt = None,
    repo: NewRepo = None,
    no_repo: NoRepo = False,
    name: Name = None,
    events: Events = None,
    require: Require = None,
    secret_file: SecretFile = None,
    new_secret: Annotated[
        bool, _option("--new-secret", None, "Replace the secret with a random one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Change a webhook; an empty value clears an option."""
    if new_secret and secret_file:
        raise typer.BadParameter("give either --new-secret or --secret-file")
    secret = "" if new_secret else _secret(secret_file)
    changes = cleared(given(name=name, events=events or None, require=require, secret=secret))
    if not (changes := changes | card_changes(card, prompt, repo, no_repo)):
        raise typer.BadParameter("name what to change, such as --event or --prompt")
    _show(Client().request("PATCH", _path(which), changes), as_json)


@webhook.command()
def ls(as_json: AsJson = False) -> None:
    """List the webhooks."""
    found = list(Client().each(PATH))
    if as_json:
        print_list(found)
    elif found:
        print_table(("ID", "NAME", "PROJECT", "STATE", "URL", "WAITING", "CARD"), map(_row, found))
    else:
        say("There are no webhooks. Add one with `tilldawn webhook add PROMPT`.")


@webhook.command()
def show(which: Which, as_json: AsJson = False) -> None:
    """Show a webhook and its latest deliveries."""
    client, path = Client(), _path(which)
    _show(client.get(path), as_json)
    if not as_json and (
        recent := client.get(f"{path}/deliveries", order="newest", limit=_RECENT_DELIVERIES)["items"]
    ):
        say()
        print_table(("DELIVERY", "AT", "EVENT", "RESULT", "CARD", "DETAIL"), map(_delivery_row, recent[::-1]))


@webhook.command()
def pause(which: Which, as_json: AsJson = False) -> None:
    """Make no cards until it is resumed. Deliveries wait."""
    paused = Client().post(f"{_path(which)}/pause")
    tell(paused, as_json, _headline(paused))


@webhook.command()
def resume(which: Which, as_json: AsJson = False) -> None:
    """Make cards again, first of the deliveries that wait."""
    resumed = Client().post(f"{_path(which)}/resume")
    tell(resumed, as_json, _headline(resumed))


@webhook.command()
def rm(which: Which, as_json: AsJson = False) -> None:
    """Remove a webhook and its deliveries. The cards that it made stay."""
    removed = Client().request("DELETE", _path(which))
    tell(removed, as_json, f"Webhook {removed['id']} is removed.")


def _secret(file: str | None) -> str | None:
    """From a file, it stays out of the shell's history and the list of processes."""
    if file is None:
        return None
    source, name = (sys.stdin.fileno(), "Standard input") if file == "-" else (file, file)
    if not (secret := read_text(source, name).strip()):
        raise Invalid("bad_file", f"{name} holds no secret.")
    return secret


def _headline(found: Fields) -> str:
    return f"Webhook {found['id']}, {found['name']}, is {found['state']}."


def _show(found: Fields, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    until = f", until {moment(found['due_at'])}" if found["due_at"] else ""
    say(_headline(found))
    print_facts(
        [
            ("url", found["url"]),
            ("project", found["project"]),
            ("events", ", ".join(found["events"]) or "all"),
            ("require", found["require"]),
            ("rights", found["limited"] and "those of a limited token"),
            ("waiting", found["waiting"] and f"{found['waiting']}{until}"),
            ("error", found["error"] and (found["error"], "red")),
            ("cards today", found["cards_today"]),
            *template_facts(found["card"]),
        ]
    )
    if found["secret"]:
        say(f"\nGive the sender that URL and this secret, which is not shown again:\n{found['secret']}")


def _row(found: Fields) -> tuple[Cell, ...]:
    state = ("failing", "red") if found["error"] else found["state"]
    about = (found["id"], one_line(found["name"], 40), found["project"], state, found["url"])
    return *about, found["waiting"] or "", found["last_card"]


def _delivery_row(found: Fields) -> tuple[Cell, ...]:
    return found["id"], moment(found["at"]), found["event"], found["status"], found["card"], found["detail"]
