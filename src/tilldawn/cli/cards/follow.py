"""Commands that follow work as it happens."""

import json
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from tilldawn.cli.admin.server import start_in_background
from tilldawn.cli.cards.change import PANEL, add_card, ancestors, state_line
from tilldawn.cli.cards.show import cards_table, next_step, print_card
from tilldawn.cli.options import CardId, CardIds, Fields, PromptText, card_options
from tilldawn.cli.output import (
    AsJson,
    clean,
    console,
    draw,
    moment,
    one_line,
    print_json,
    print_list,
    say,
    tell,
    text,
    warn,
)
from tilldawn.client import Client
from tilldawn.core.clock import parse_duration
from tilldawn.core.errors import NotFound

app = typer.Typer()
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep printing as more arrives.")]

POLL_EVERY = 0.2
RESULT_LINES = 12
_ACTIVE = ("ready", "starting", "running")
_SUCCEEDED = ("review", "done")
_MARKS = {
    "note": ("── ", "bold"),
    "tool": ("▸ ", "cyan"),
    "result": ("  ", "dim"),
    "error": ("✗ ", "red"),
    "retry": ("↻ ", "yellow"),
    "stderr": ("", "yellow"),
}


@app.command(rich_help_panel=PANEL)
@card_options()
def run(prompt: PromptText, card: Fields, as_json: AsJson = False) -> None:
    """Add a card and follow it to its end. Starts a server if none is up."""
    if start_in_background():
        warn("Started a server in the background; `tilldawn down` stops it.")
    client = Client()
    card_id = add_card(client, prompt, card, as_json)["id"]
    follow_card(client, card_id, is_quiet=as_json)
    ended = client.get(f"/api/cards/{card_id}")
    if as_json:
        print_json(ended)
    else:
        say()
        print_card(ended)
    raise typer.Exit(ended["state"] not in _SUCCEEDED)


@app.command(rich_help_panel=PANEL)
def logs(
    card_id: CardId,
    follow: Follow = False,
    run_id: Annotated[int | None, typer.Option("--run", metavar="RUN", help="Only this run.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten what tools returned.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a card's runs and merge checks said and did."""
    client = Client()
    card = client.get(f"/api/cards/{card_id}")
    runs = [each["id"] for each in _jobs(card)]
    if run_id is not None and run_id not in runs:
        known = ", ".join(map(str, runs)) or "none"
        raise NotFound("no_such_run", f"Card {card_id} has no run {run_id} (its runs: {known}).")
    if not (runs or follow or as_json):
        warn(f"It has not run yet. {state_line(card)}")
    entries = (each for each in _transcript(client, card_id, follow) if run_id in (None, each["run"]))
    if as_json and not follow:
        print_list(entries)
    for entry in entries:
        print_json(entry) if as_json else _print_entry(entry, None if full else RESULT_LINES)


def follow_card(client: Client, card_id: int, is_quiet: bool) -> None:
    """Prints its transcript until it is finished or needs a person."""
    try:
        for entry in _transcript(client, card_id, follow=True):
            if not is_quiet:
                _print_entry(entry, RESULT_LINES)
    except KeyboardInterrupt:
        warn(f"Card {card_id} is still running. `tilldawn logs {card_id} -f` follows it again.")
        raise


def _jobs(card: Fields) -> list[Fields]:
    """Its runs and merge checks, oldest first."""
    checks = [each | {"name": "merge check"} for each in card["merge_checks"]]
    return sorted([*(each | {"name": "run"} for each in card["runs"]), *checks], key=lambda job: job["id"])


def _transcript(client: Client, card_id: int, follow: bool) -> Iterator[Fields]:
    offsets: dict[int, int] = {}
    complete: set[int] = set()
    last_reason = None
    while True:
        card = client.get(f"/api/cards/{card_id}")
        for job in (job for job in _jobs(card) if job["id"] not in complete):
            job_id = job["id"]
            if job_id not in offsets:
                offsets[job_id] = 0
                yield _note(job_id, f"{job['name']} {job_id} on {job['runner']}, {moment(job['started_at'])}")
            while True:
                part = client.get(f"/api/runs/{job_id}/log", after=offsets[job_id])
                if part["offset"] == offsets[job_id]:
                    break
                offsets[job_id] = part["offset"]
                yield from (entry | {"run": job_id} for entry in part["entries"])
            if job["outcome"]:
                complete.add(job_id)
                error = one_line(job["error"] or "", 300)
                yield _note(job_id, f"{job['outcome']}: {error}" if error else job["outcome"])
        if not (follow and _will_progress(client, card)):
            return
        if card["state"] == "ready" and last_reason != (last_reason := card["why"]):
            yield _note(None, state_line(card))
        time.sleep(POLL_EVERY)


def _note(job_id: int | None, message: str) -> Fields:
    return {"run": job_id, "kind": "note", "text": message}


def _will_progress(client: Client, card: Fields) -> bool:
    """Whether the card will change without a person."""
    if card["state"] != "ready":
        is_merging = any(check["outcome"] is None for check in card["merge_checks"] or ())  # lists have none
        return card["state"] in _ACTIVE or bool(card["open_run"]) or is_merging
    awaited = ancestors(client, card, through=lambda parent: parent["state"] == "ready")
    return all(parent["state"] in _ACTIVE + _SUCCEEDED for parent in awaited)


def _print_entry(entry: Fields, max_lines: int | None) -> None:
    mark, style = _MARKS.get(entry["kind"], ("", ""))
    lines = clean(entry["text"]).rstrip("\n").split("\n")
    if entry["kind"] == "result" and max_lines and len(lines) > max_lines:
        lines[max_lines:] = [f"… {len(lines) - max_lines} more lines"]
    shown = mark + ("\n" + " " * len(mark)).join(lines)
    console().print(text((shown, style)), soft_wrap=True) if style and console().is_terminal else say(shown)


@app.command(rich_help_panel=PANEL)
def wait(
    ids: CardIds,
    timeout: Annotated[
        float | None, typer.Option(parser=parse_duration, metavar="DURATION", help="The longest to wait.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until cards are finished or need you. Fails unless all reach review or done."""
    from rich.live import Live

    client, began = Client(), time.monotonic()
    cards = [client.get(f"/api/cards/{card_id}") for card_id in ids]
    with Live(console=console(), auto_refresh=False, transient=True) as live:
        while any(_will_progress(client, card) for card in cards):
            if timeout is not None and time.monotonic() - began >= timeout:
                break
            if console().is_terminal and not as_json:
                live.update(cards_table(cards), refresh=True)
            time.sleep(min(POLL_EVERY, 0.01 + (time.monotonic() - began) / 10))
            cards = list(client.each("/api/cards", id=ids, brief=True))
    # Fetch again: the wait may have ended on a parent's change after the last poll.
    cards = [client.get(f"/api/cards/{card_id}") for card_id in ids]
    if as_json:
        print_json(cards if len(ids) > 1 else cards[0])
    else:
        draw(cards_table(cards))
        for card in cards:
            if card["state"] not in _SUCCEEDED and (step := next_step(card)):
                say(step)
    raise typer.Exit(any(card["state"] not in _SUCCEEDED for card in cards))


@app.command(rich_help_panel=PANEL)
def events(
    follow: Follow = False,
    card: Annotated[int | None, typer.Option(metavar="ID", help="Only this card's.")] = None,
    after: Annotated[int, typer.Option(metavar="EVENT", help="Only later events.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show the journal: who changed what, and why."""
    client = Client()
    found = client.stream(after) if follow else client.each("/api/events", card=card, after=after)
    if as_json and not follow:
        print_list(found)
    for event in found:
        if event and card in (None, event["card"]):
            tell(event, as_json, _event_line(event))


def _event_line(event: Fields) -> str:
    given = {name: value for name, value in event["data"].items() if value is not None}
    data = " ".join(
        f"{name}={one_line(json.dumps(value, ensure_ascii=False))}" for name, value in given.items()
    )
    card = f"card {event['card']}" if event["card"] else ""
    return (
        f"{event['id']:>5}  {moment(event['at'])}  {event['actor']:<9} {card:<9} {event['kind']:<14} {data}"
    )
