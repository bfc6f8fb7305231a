"""Commands for watches."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from tilldawn.cli.options import Fields, PromptText, card_options, cleared, read_prompt, read_text
from tilldawn.cli.output import AsJson, print_json, print_list, print_table, say, tell, warn
from tilldawn.cli.triggers.common import (
    NOT_EDITED,
    NewPrompt,
    NewRepo,
    NoRepo,
    add_trigger,
    card_changes,
    given,
)
from tilldawn.cli.triggers.watch_output import (
    headline,
    print_diff,
    print_history,
    print_polls,
    print_watch,
    watch_row,
)
from tilldawn.client import Client
from tilldawn.core.clock import format_duration
from tilldawn.core.errors import Invalid, NotFound

app = typer.Typer()
watch = typer.Typer(no_args_is_help=True, help="Make a card when a page, feed or API changes.")
app.add_typer(watch, name="watch", rich_help_panel="Cards")


def _option(flags: str, metavar: str | None, help_text: str) -> Any:
    return typer.Option(flags, metavar=metavar, help=help_text, rich_help_panel="Watch", show_default=False)


Url = Annotated[str, typer.Argument(metavar="URL")]
Which = Annotated[str, typer.Argument(metavar="WATCH", help="Its id or its name.")]
Name = Annotated[str | None, _option("--name", "NAME", "By default, the URL's host and path.")]
Every = Annotated[str | None, _option("--every", "DURATION", "At least 60s; 1h by default.")]
Select = Annotated[str | None, _option("--select", "SELECTOR", "CSS, or JSONPath if it starts with $.")]
Links = Annotated[bool | None, _option("--links/--no-links", None, "Compare link targets too.")]
Ignore = Annotated[list[str] | None, _option("--ignore", "REGEX", "Leave matching text out.")]
Require = Annotated[str | None, _option("--require", "REGEX", "Report only if added text matches.")]
FollowUp = Annotated[
    bool | None,
    _option("--follow-up/--no-follow-up", None, "Send later changes to the card while it is open."),
]
Headers = Annotated[
    list[str] | None, _option("--header", "'NAME: VALUE'", "A secret header; @FILE reads one per line.")
]
Timeout = Annotated[str | None, _option("--fetch-timeout", "DURATION", "1s to 60s; 10s by default.")]


@watch.command()
@card_options(without=("key",))
def add(
    url: Url,
    prompt: PromptText,
    card: Fields,
    name: Name = None,
    every: Every = None,
    select: Select = None,
    links: Links = None,
    ignore: Ignore = None,
    require: Require = None,
    follow_up: FollowUp = None,
    headers: Headers = None,
    fetch_timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Watch a URL. Each change makes a card with this prompt and the diff."""
    body = given(name=name, every=every, require=require, follow_up=follow_up)
    body |= _target(url, select, links, ignore, headers, fetch_timeout)
    added = add_trigger("/api/watches", body | {"card": card | {"prompt": read_prompt(prompt)}})
    if as_json:
        print_json(added)
        return
    say(f"Watch {added['id']}, {added['name']}, is polled every {format_duration(added['every'])}.")
    say(f"Its first poll is the baseline and makes no card; see `tilldawn watch show {added['id']}`.")


@watch.command()
@card_options(without=NOT_EDITED)
def edit(
    which: Which,
    card: Fields,
    url: Annotated[str | None, _option("--url", "URL", "Another URL.")] = None,
    prompt: NewPrompt = None,
    repo: NewRepo = None,
    no_repo: NoRepo = False,
    name: Name = None,
    every: Every = None,
    select: Select = None,
    links: Links = None,
    ignore: Ignore = None,
    require: Require = None,
    follow_up: FollowUp = None,
    headers: Headers = None,
    fetch_timeout: Timeout = None,
    new_baseline: Annotated[
        bool | None, _option("--new-baseline", None, "Discard the baseline and take a new one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a watch; an empty value clears an option."""
    changes = given(name=name, every=every, require=require, follow_up=follow_up, new_baseline=new_baseline)
    changes = cleared(changes | _target(url, select, links, ignore, headers, fetch_timeout))
    changes |= card_changes(card, prompt, repo, no_repo)
    if not changes:
        raise typer.BadParameter("name what to change, such as --every or --prompt")
    client = Client()
    edited = client.request("PATCH", _path(client, which), changes)
    print_json(edited) if as_json else print_watch(edited)


@watch.command(name="try")
def preview_watch(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Or a watch's id, to use its options and headers.")
    ],
    select: Select = None,
    links: Links = None,
    ignore: Ignore = None,
    headers: Headers = None,
    fetch_timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Show what would be compared, and what differs between two fetches."""
    target = _target(None, select, links, ignore, headers, fetch_timeout)
    if url.isascii() and url.isdigit():
        preview = Client().post(f"/api/watches/{url}/try", cleared(target))
    else:
        preview = Client().post("/api/watches/try", target | {"url": url})
    if as_json:
        print_json(preview)
    elif preview["reason"]:
        warn(f"A poll would fail ({preview['reason']}): {preview['detail']}")
    else:
        say(preview["text"])
        shown = (
            ""
            if len(preview["text"]) == preview["characters"]
            else f", the first {len(preview['text']):,} shown"
        )
        say(f"\nRead as {preview['kind']}: {preview['characters']:,} characters{shown}.")
        fetches = f"two fetches {preview['seconds_apart']:g}s apart"
        if preview["moved"]:
            say(f"This moved between {fetches}, and would make a card. Use --ignore or --select on it:")
            print_diff(preview["moved"])
        else:
            say(f"Nothing moved between {fetches}.")
    raise typer.Exit(bool(preview["reason"]))


@watch.command()
def ls(
    everything: Annotated[bool, typer.Option("--all", help="Ended watches too.")] = False,
    project: Annotated[str | None, typer.Option(help="Only this project's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the watches."""
    states = None if everything else ("active", "paused")
    found = list(Client().each("/api/watches", state=states, project=project))
    if as_json:
        print_list(found)
    elif found:
        print_table(
            ("ID", "NAME", "PROJECT", "STATE", "EVERY", "POLLED", "RESULT", "CARD"), map(watch_row, found)
        )
    else:
        say("There are no watches. Add one with `tilldawn watch add URL PROMPT`.")


@watch.command()
def show(
    which: Which,
    poll: Annotated[int | None, typer.Option(metavar="ID", help="Show this poll, with its diff.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a watch, its latest polls and its latest diff."""
    client = Client()
    path = _path(client, which)
    found = client.get(path if poll is None else f"{path}/polls/{poll}")
    if as_json:
        print_json(found)
    elif poll is None:
        print_watch(found)
        print_history(client, path)
    else:
        print_polls([found])
        print_diff(found["diff"] or "")


@watch.command()
def poll(
    which: Annotated[str | None, typer.Argument(metavar="[WATCH]", help="Without one, all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Poll a watch now and show the result, or make all watches due."""
    client = Client()
    if which is None:
        made_due = client.post("/api/watches/poll")
        tell(made_due, as_json, "Every active watch is due now.")
        return
    result = client.post(f"{_path(client, which)}/poll")
    print_json(result) if as_json else print_polls([result])
    raise typer.Exit(result["status"] == "failed")


def _action(name: str) -> Callable[..., None]:
    def act(which: Which, as_json: AsJson = False) -> None:
        client = Client()
        found = client.post(f"{_path(client, which)}/{name}")
        tell(found, as_json, headline(found))

    return act


watch.command("pause", help="Stop polling until it is resumed.")(_action("pause"))
watch.command("resume", help="Poll again, and report what changed during the pause.")(_action("resume"))
watch.command("end", help="Stop permanently. Its cards and its history are kept.")(_action("end"))


def _target(
    url: str | None,
    select: str | None,
    links: bool | None,
    ignore: list[str] | None,
    headers: list[str] | None,
    fetch_timeout: str | None,
) -> Fields:
    target = given(url=url, select=select, links=links, ignore=ignore or None, fetch_timeout=fetch_timeout)
    return target | ({"headers": _headers(headers)} if headers else {})


def _headers(headers: list[str]) -> dict[str, str]:
    lines = [line for each in headers for line in _lines(each) if line.strip()]
    if not all(":" in line for line in lines):
        raise typer.BadParameter("write a header as 'NAME: VALUE'")
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _lines(header: str) -> list[str]:
    """From a file, a secret stays out of the shell's history and the list of processes."""
    if not header.startswith("@"):
        return [header]
    if not (text := read_text(header[1:], header[1:])).strip():
        raise Invalid("bad_file", f"{header[1:]} holds no header.")
    return text.splitlines()


def _path(client: Client, which: str) -> str:
    if which.isascii() and which.isdigit():
        return f"/api/watches/{which}"
    named = list(client.each("/api/watches", name=which))
    ids = [each["id"] for each in named if each["state"] != "ended"] or [each["id"] for each in named[-1:]]
    if not ids:
        raise NotFound("unknown_watch", f"There is no watch named {which!r}. `tilldawn watch ls` lists them.")
    if len(ids) > 1:
        raise Invalid(
            "ambiguous", f"Several projects have a watch named {which!r}. Give one of the ids {ids}."
        )
    return f"/api/watches/{ids[0]}"
