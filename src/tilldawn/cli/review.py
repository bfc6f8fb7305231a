"""Commands that take a card from review to done."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from tilldawn.cli.cards import for_each, state_line
from tilldawn.cli.options import CardId, CardIds, Fields
from tilldawn.cli.output import AsJson, clean, one_line, print_json, say
from tilldawn.client import Client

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
    found = Client().get(f"/api/cards/{card_id}/diff", take=_take(best, latest), file=file)
    if as_json:
        print_json(found)
        return
    lines = list(_heading(found))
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
    totals = f"{count:,} file{'s' * (count != 1)}, +{found['additions']:,} -{found['deletions']:,}"
    yield f"Card {found['card']}, {which}: {totals}", ""
    if best:
        whose = f"run {best['run']}" if best["run"] else "the base, which no run has beaten"
        yield f"The best score is {best['value']}, of {whose}.", ""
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
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take them out of the queue.")] = False,
    as_json: AsJson = False,
) -> None:
    """Queue cards to be merged onto the newest base, checked there, and landed."""
    body = {"take": _take(best, latest), "into": into}
    if withdraw:
        for_each(
            ids, lambda client, card_id: client.request("DELETE", f"/api/cards/{card_id}/merge"), as_json
        )
    if not wait:
        for_each(ids, lambda client, card_id: client.post(f"/api/cards/{card_id}/merge", body), as_json)
    client, last = Client(), dict[int, Fields]()
    for card_id in ids:
        client.post(f"/api/cards/{card_id}/merge", body)
    for card in _changes(client, ids):
        last[card["id"]] = card
        if not as_json:
            say(state_line(card))
    if as_json:
        print_json([last[card_id] for card_id in ids] if len(ids) > 1 else last[ids[0]])
    raise typer.Exit(any(card["state"] != "done" for card in last.values()))


def _changes(client: Client, ids: list[int]) -> Iterator[Fields]:
    """Each card whenever it has news, until it has left the queue."""
    told = dict.fromkeys(ids, "")
    while told:
        queued = {each["card"] for each in client.each("/api/merges")}
        for card in client.each("/api/cards", id=list(told)):
            if told[card["id"]] != (line := state_line(card)):
                told[card["id"]] = line
                yield card
            if card["id"] not in queued:
                del told[card["id"]]
        time.sleep(0.25 if told else 0)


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
