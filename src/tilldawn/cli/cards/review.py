"""Commands for looking at a card's work, and for removing its folder."""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from tilldawn.cli.cards.merge import PANEL, Best, Latest, take_of, unmerged_parents
from tilldawn.cli.cards.show import conflicts_line
from tilldawn.cli.options import CardId, Fields
from tilldawn.cli.output import AsJson, Cell, clean, one_line, print_json, print_table, say, tell
from tilldawn.client import Client
from tilldawn.core.home import Home
from tilldawn.core.text import counted, listed, named
from tilldawn.reports.text import number

app = typer.Typer()


_SIGNS = {"context": (" ", ""), "added": ("+", "green"), "removed": ("-", "red"), "note": ("\\", "")}
_OMITTED = {"binary": "Binary, or over 16 MiB.", "too_large": "Too large to show here; try --file."}


@app.command(rich_help_panel=PANEL)
def diff(
    card_id: CardId,
    best: Best = False,
    latest: Latest = False,
    stat: Annotated[bool, typer.Option("--stat", help="List the files, without their lines.")] = False,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Show only this file.")] = None,
    since_review: Annotated[
        bool, typer.Option("--since-review", help="Only what changed since you last sent it back.")
    ] = False,
    resolution: Annotated[
        bool, typer.Option("--resolution", help="How its agent resolved the conflicts of its merge.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what merging a card would change."""
    client = Client()
    part = {"since_review": since_review or None, "resolution": resolution or None}
    found = client.get(f"/api/cards/{card_id}/diff", take=take_of(best, latest), file=file, **part)
    if as_json:
        print_json(found)
        return
    against = "the conflict markers" if resolution else "your last review" if since_review else found["base"]
    lines, card = list(_heading(found, against)), client.get(f"/api/cards/{card_id}")
    if unmerged := unmerged_parents(client, card):
        lines.append((f"It builds on unmerged work, which is not shown: {named(unmerged)}.", ""))
    if (evidence := card["evidence"]) and evidence["commit"] == found["commit"]:
        lines += [(f"Needs a look: {one_line(concern, 300)}", "yellow") for concern in evidence["concerns"]]
    for each in found["files"]:
        lines += [_summary(each)] if stat else _patch(each)
    if (unlisted := found["files_changed"] - len(found["files"])) and not file:
        lines.append((f"{unlisted:,} more: git diff {found['since'][:12]} {found['commit'][:12]}", "yellow"))
    is_shown = sys.stdout.isatty()
    for text, colour in lines:
        print(typer.style(clean(text), fg=colour) if colour and is_shown else clean(text))


def _heading(found: Fields, against: str) -> Iterator[tuple[str, str]]:
    count, best = found["files_changed"], found["best"]
    which = f"its {found['taken']} commit {found['commit'][:12]} against {against}"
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
    if file["omitted"] and file["size"] is not None:
        counts += f", {file['size']:,} bytes"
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


@app.command("try", rich_help_panel=PANEL, context_settings={"ignore_unknown_options": True})
def try_card(
    card_id: CardId,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="By default, a shell.")
    ] = None,
) -> None:
    """Open a shell, or run a command, in a card's work: set up, and sandboxed as the card is."""
    import asyncio

    from tilldawn.server.trial import try_out

    job = Client().post(f"/api/cards/{card_id}/try")
    argv = ["sh", "-c", *command] if command and len(command) == 1 else command or []
    raise typer.Exit(asyncio.run(try_out(Home.locate(), job, argv)))


@app.command(rich_help_panel=PANEL)
def conflicts(card_id: CardId, as_json: AsJson = False) -> None:
    """Say whether a card merges cleanly now, and with which other cards in review it collides."""
    found = Client().get(f"/api/cards/{card_id}/conflicts", with_cards=True)
    others = [f"It collides with card {each['card']} in {listed(each['files'])}." for each in found["cards"]]
    lines = [
        f"Card {card_id} {conflicts_line(found)}.",
        *(others or ["It collides with no other card in review."]),
    ]
    tell(found, as_json, "\n".join(lines))


@app.command(rich_help_panel=PANEL)
def record(as_json: AsJson = False) -> None:
    """Show what became of each agent's cards, and what a merged card cost."""
    found = Client().get("/api/agents/record")
    if as_json or not found["items"]:
        tell(found, as_json, "No agent's card has been merged or dropped yet.")
        return

    def row(each: Fields) -> list[Cell]:
        shares = [f"{each[name]:.0%}" for name in ("merged_as_is", "sent_back", "dropped")]
        cost = "unknown" if each["cost_per_merge_usd"] is None else f"${each['cost_per_merge_usd']:.2f}"
        return [each["agent"], each["model"] or "default", each["cards"], *shares, cost]

    headings = ("AGENT", "MODEL", "CARDS", "MERGED AS IS", "SENT BACK", "DROPPED", "COST OF A MERGE")
    print_table(headings, map(row, found["items"]))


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
