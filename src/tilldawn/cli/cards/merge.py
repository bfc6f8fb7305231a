"""Commands that merge cards."""

import time
from collections.abc import Iterator
from typing import Annotated, Any, NoReturn

import typer

from tilldawn.cli.cards.change import ancestors, ask_each, for_each, state_line
from tilldawn.cli.options import OPEN_STATES, CardIds, Fields, read_prompt
from tilldawn.cli.output import AsJson, one_line, print_json, say, warn
from tilldawn.client import Client
from tilldawn.core.text import named

app = typer.Typer()
PANEL = "Review"

Best = Annotated[bool, typer.Option("--best", help="The best-scored commit; a scored card's default.")]
Latest = Annotated[bool, typer.Option("--latest", help="The latest commit, whatever its score.")]


def take_of(best: bool, latest: bool) -> str | None:
    if best and latest:
        raise typer.BadParameter("give either --best or --latest")
    return "best" if best else "latest" if latest else None


@app.command(rich_help_panel=PANEL)
def merge(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID...]")] = None,
    ready: Annotated[bool, typer.Option("--ready", help="All cards that are ready to merge.")] = False,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --ready: only this project's.")
    ] = None,
    message: Annotated[
        str | None,
        typer.Option(
            "--message", "-m", metavar="TEXT", help="The commit message; - reads it from standard input."
        ),
    ] = None,
    best: Best = False,
    latest: Latest = False,
    into: Annotated[str | None, typer.Option(metavar="BRANCH", help="By default, the card's base.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow them, and fail unless all land.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Merge them although they have flags.")] = False,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Skip the commit-msg hook.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take them out of the queue.")] = False,
    as_json: AsJson = False,
) -> None:
    """Queue cards to be applied to the newest base, checked there, and landed as one commit each."""
    body = {"take": take_of(best, latest), "into": into, "accept": accept, "no_verify": no_verify}
    body["message"] = None if message is None else read_prompt(message)
    if bool(ids) == ready or (project and not ready):
        raise typer.BadParameter("give either cards or --ready")
    if not ids:
        if withdraw or any(body.values()):
            raise typer.BadParameter("--ready takes only --project and --wait")
        _merge_ready(project, wait, as_json)
    if withdraw:
        for_each(
            ids, lambda client, card_id: client.request("DELETE", f"/api/cards/{card_id}/merge"), as_json
        )

    def queue(client: Client, card_id: int) -> Any:
        return client.post(f"/api/cards/{card_id}/merge", body)

    if not wait:
        for_each(ids, queue, as_json)
    asked = list(ask_each(ids, queue))
    last = dict(zip(ids, (answer for answer, _ in asked), strict=True))
    last |= _follow([card["id"] for card, is_error in asked if not is_error], as_json)
    if as_json:
        print_json([last[card_id] for card_id in ids] if len(ids) > 1 else last[ids[0]])
    raise typer.Exit(any(answer.get("state") != "done" for answer in last.values()))


def _merge_ready(project: str | None, wait: bool, as_json: bool) -> NoReturn:
    report = Client().post("/api/merges/ready", {"project": project})
    for why in report["left"].values():
        warn(why)
    cards = (
        list(_follow([card["id"] for card in report["cards"]], as_json).values()) if wait else report["cards"]
    )
    if as_json:
        print_json(cards)
    elif not (wait and cards):
        say(
            "\n".join(map(state_line, cards))
            or "No card is ready to merge. `tilldawn ls` says what each one needs."
        )
    raise typer.Exit(wait and any(card["state"] != "done" for card in cards))


@app.command("accept", rich_help_panel=PANEL)
def accept_flags(ids: CardIds, as_json: AsJson = False) -> None:
    """Accept cards' flags, so that they can be pushed and merged."""
    for_each(ids, lambda client, card_id: client.post(f"/api/cards/{card_id}/accept"), as_json)


def _follow(ids: list[int], as_json: bool) -> dict[int, Fields]:
    last = {}
    for card, line in _status_changes(Client(), ids):
        last[card["id"]] = card
        if not as_json:
            say(line)
    return last


def _status_changes(client: Client, ids: list[int]) -> Iterator[tuple[Fields, str]]:
    """Each change of a card's status, until it has left the queue or waits for a person."""
    printed = dict.fromkeys(ids, "")
    while printed:
        queued, cards = _queued(client), list(client.each("/api/cards", id=list(printed)))
        if queued != _queued(client):
            continue  # the cards may be from before or after that change
        for card in cards:
            if card["id"] not in queued:
                del printed[card["id"]]
                yield card, _final_status(card)
            elif missing := [parent for parent in unmerged_parents(client, card) if parent not in queued]:
                del printed[card["id"]]
                yield card, f"Card {card['id']} stays queued until you merge or close {named(missing)}."
            elif printed[card["id"]] != (line := _queued_status(card)):
                printed[card["id"]] = line
                yield card, line
        time.sleep(0.1 if printed else 0)


def _queued(client: Client) -> set[int]:
    return {each["card"] for each in client.each("/api/merges")}


def _queued_status(card: Fields) -> str:
    if card["state"] == "review" or not card["merge_failure"]:
        return state_line(card)
    why = one_line(card["merge_failure"]["why"], 300)
    return f"Card {card['id']} is back with its agent, and keeps its place. {why}"


def _final_status(card: Fields) -> str:
    """A card that its merge sent back starts at once, which overwrites its `why`."""
    if (
        card["state"] in ("done", "cancelled", "asking", "tripped", "paused")
        or not card["merge_failure"]
        or (card["state"] == "review" and card["why"])
    ):
        return state_line(card)
    why = one_line(card["merge_failure"]["why"], 300)
    return f"Card {card['id']} went back to its agent. {why} Merge it again when it is back in review."


def unmerged_parents(client: Client, card: Fields) -> list[int]:
    """The open cards that this one builds on."""

    def is_open(parent: Fields) -> bool:
        return parent["state"] in OPEN_STATES and parent["repo"] == card["repo"]

    return sorted(parent["id"] for parent in ancestors(client, card, through=is_open) if is_open(parent))
