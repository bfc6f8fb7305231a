"""Commands that take a card from review to done."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from tilldawn.cli.cards.change import ancestors, ask_each, for_each, state_line
from tilldawn.cli.options import OPEN_STATES, CardId, CardIds, Fields
from tilldawn.cli.output import AsJson, clean, one_line, print_json, say
from tilldawn.client import Client
from tilldawn.core.text import counted, named
from tilldawn.reports.text import number

app = typer.Typer()
PANEL = "Review"

Best = Annotated[bool, typer.Option("--best", help="The best-scored commit; a scored card's default.")]
Latest = Annotated[bool, typer.Option("--latest", help="The latest commit, whatever its score.")]

_SIGNS = {"context": (" ", ""), "added": ("+", "green"), "removed": ("-", "red"), "note": ("\\", "")}
_OMITTED = {"binary": "Binary, or over 16 MiB.", "too_large": "Too large to show here; try --file."}


def _take(best: bool, latest: bool) -> str | None:
    if best and latest:
        raise typer.BadParameter("give either --best or --latest")
    return "best" if best else "latest" if latest else None


@app.command(rich_help_panel=PANEL)
def diff(
    card_id: CardId,
    best: Best = False,
    latest: Latest = False,
    stat: Annotated[bool, typer.Option("--stat", help="List the files, without their lines.")] = False,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Show only this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what merging a card would change."""
    client = Client()
    found = client.get(f"/api/cards/{card_id}/diff", take=_take(best, latest), file=file)
    if as_json:
        print_json(found)
        return
    lines = list(_heading(found))
    if unmerged := _unmerged(client, client.get(f"/api/cards/{card_id}")):
        lines.append((f"It builds on unmerged work, which is shown too: {named(unmerged)}.", ""))
    for each in found["files"]:
        lines += [_summary(each)] if stat else _patch(each)
    if (unlisted := found["files_changed"] - len(found["files"])) and not file:
        lines.append((f"{unlisted:,} more: git diff {found['since'][:12]} {found['commit'][:12]}", "yellow"))
    is_shown = sys.stdout.isatty()
    for text, colour in lines:
        print(typer.style(clean(text), fg=colour) if colour and is_shown else clean(text))


def _heading(found: Fields) -> Iterator[tuple[str, str]]:
    count, best = found["files_changed"], found["best"]
    which = f"its {found['taken']} commit {found['commit'][:12]} against {found['base']}"
    totals = f"{counted(count, 'file')}, +{found['additions']:,} -{found['deletions']:,}"
    yield f"Card {found['card']}, {which}: {totals}", ""
    if best:
        whose = f"run {best['run']}" if best["run"] else "the base, which no run has beaten"
        yield f"The best score is {number(best['value'])}, of {whose}.", ""
        if best["commit"] != found["latest"]:
            other, commit = (
                ("latest", found["latest"]) if found["taken"] == "best" else ("best", best["commit"])
            )
            yield f"Its {other} commit is {commit[:12]}; --{other} takes that one.", "yellow"


def _name(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def _summary(file: Fields) -> tuple[str, str]:
    name = " -> ".join(map(_name, filter(None, (file["old_path"], file["path"]))))
    counts = "binary" if file["omitted"] == "binary" else f"+{file['additions']} -{file['deletions']}"
    if None not in (modes := (file["old_mode"], file["new_mode"])) and modes[0] != modes[1]:
        counts += f", mode {modes[0]} -> {modes[1]}"
    return f"{file['status']:8} {name} ({counts})", ""


def _patch(file: Fields) -> Iterator[tuple[str, str]]:
    yield "", ""
    yield _summary(file)[0], "yellow"
    if file["omitted"]:
        yield _OMITTED[file["omitted"]], ""
    for hunk in file["hunks"]:
        yield hunk["header"].replace("\r", "␍"), "cyan"
        for line in hunk["lines"]:
            sign, colour = _SIGNS[line["kind"]]
            # Shown, so that a change of line endings is seen and a line cannot pass for two.
            yield sign + line["text"].replace("\r", "␍").replace("\x1b", "␛"), colour


@app.command(rich_help_panel=PANEL)
def merge(
    ids: CardIds,
    best: Best = False,
    latest: Latest = False,
    into: Annotated[str | None, typer.Option(metavar="BRANCH", help="By default, the card's base.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow them, and fail unless all land.")] = False,
    accept: Annotated[bool, typer.Option("--accept", help="Merge them although they have flags.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take them out of the queue.")] = False,
    as_json: AsJson = False,
) -> None:
    """Queue cards to be merged onto the newest base, checked there, and landed."""
    body = {"take": _take(best, latest), "into": into, "accept": accept}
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
    for card, line in _status_changes(Client(), [card["id"] for card, is_error in asked if not is_error]):
        last[card["id"]] = card
        if not as_json:
            say(line)
    if as_json:
        print_json([last[card_id] for card_id in ids] if len(ids) > 1 else last[ids[0]])
    raise typer.Exit(any(answer.get("state") != "done" for answer in last.values()))


@app.command("accept", rich_help_panel=PANEL)
def accept_flags(ids: CardIds, as_json: AsJson = False) -> None:
    """Accept cards' flags, so that they can be pushed and merged."""
    for_each(ids, lambda client, card_id: client.post(f"/api/cards/{card_id}/accept"), as_json)


def _status_changes(client: Client, ids: list[int]) -> Iterator[tuple[Fields, str]]:
    """Each change of a card's status, until it has left the queue or waits for a person."""
    printed = dict.fromkeys(ids, "")
    while printed:
        queued = {each["card"] for each in client.each("/api/merges")}
        for card in client.each("/api/cards", id=list(printed)):
            if card["id"] not in queued:
                del printed[card["id"]]
                yield card, _final_status(client, card)
            elif missing := [parent for parent in _unmerged(client, card) if parent not in queued]:
                del printed[card["id"]]
                yield card, f"Card {card['id']} stays queued until you merge or close {named(missing)}."
            elif printed[card["id"]] != (line := state_line(card)):
                printed[card["id"]] = line
                yield card, line
        time.sleep(0.25 if printed else 0)


def _final_status(client: Client, card: Fields) -> str:
    """A card that its merge sent back starts at once, so only the journal still says why."""
    events = [] if card["state"] == "done" else client.each("/api/events", card=card["id"])
    of_merges = [event for event in events if event["kind"].startswith("merge.")]
    if not of_merges or of_merges[-1]["kind"] != "merge.rejected":
        return state_line(card)
    why = one_line(of_merges[-1]["data"]["why"], 300)
    return f"Card {card['id']} went back to its agent. {why} Merge it again when it is back in review."


def _unmerged(client: Client, card: Fields) -> list[int]:
    """The open cards that this one builds on."""

    def is_open(parent: Fields) -> bool:
        return parent["state"] in OPEN_STATES and parent["repo"] == card["repo"]

    return sorted(parent["id"] for parent in ancestors(client, card, through=is_open) if is_open(parent))


@app.command("clean", rich_help_panel=PANEL)
def clean_up(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID...]")] = None,
    discard: Annotated[
        bool, typer.Option("--discard", help="Also delete what cannot be saved; only for named cards.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Remove the folders of done and cancelled cards, with their work saved to a ref first."""
    report = Client().post("/api/clean", {"cards": ids or None, "discard": discard})
    kept = [each for each in report["items"] if not each["removed"]]
    if as_json:
        print_json(report)
    else:
        for each in report["items"]:
            if each["saved_as"]:
                say(f"Card {each['card']}: removed; its work is in {each['saved_as']}")
            elif not each["removed"]:
                say(f"Card {each['card']}: kept {each['folder']}: {one_line(each['why'], 300)}")
        hint = " `tilldawn clean ID --discard` deletes a kept folder for good." if kept else ""
        say(f"Removed {len(report['items']) - len(kept)}, kept {len(kept)}.{hint}")
    raise typer.Exit(bool(ids and kept))
