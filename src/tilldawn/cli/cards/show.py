"""Commands that show cards."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

import typer

from tilldawn.cli.cards.change import PANEL, rights_line
from tilldawn.cli.options import OPEN_STATES, CardId, Fields
from tilldawn.cli.output import (
    AsJson,
    Cell,
    console,
    moment,
    one_line,
    print_facts,
    print_json,
    print_list,
    print_table,
    say,
    styled,
    table,
    text,
)
from tilldawn.client import ApiError, Client
from tilldawn.core.clock import format_duration
from tilldawn.core.text import counted, listed
from tilldawn.options.declaration import RUN_OPTIONS
from tilldawn.reports.text import TRIAGE, number

if TYPE_CHECKING:
    from rich.table import Table

app = typer.Typer()

CLOSED_SHOWN = 10
_HEADINGS = ("ID", "STATE", "PROJECT", "TITLE", "AGENT", "STARTS", "WHY")
_IN_QUEUE = ("queued to merge", "waiting to merge", "merging")
_NEXT_STEP = {
    "draft": "Start it with `tilldawn resume {id}`.",
    "paused": "Continue it with `tilldawn resume {id}`.",
    "starting": "Follow it with `tilldawn logs {id} -f`.",
    "running": "Follow it with `tilldawn logs {id} -f`.",
    "asking": "Answer with `tilldawn say {id} TEXT`.",
    "tripped": "Read `tilldawn logs {id}`, fix the cause, then `tilldawn reset {id}`.",
    "review": "Read `tilldawn diff {id}`, then `tilldawn merge {id}` or `tilldawn say {id} TEXT`.",
    "flagged": "Read `tilldawn diff {id}`, then `tilldawn merge {id} --accept` or `tilldawn say {id} TEXT`.",
}


def next_step(card: Fields) -> str:
    if any(check["outcome"] is None for check in card["merge_checks"] or ()):
        return _NEXT_STEP["running"].format(id=card["id"])
    evidence = card["evidence"]
    if card["state"] == "review" and evidence and evidence["flags"] and not evidence["accepted"]:
        return _NEXT_STEP["flagged"].format(id=card["id"])
    return _NEXT_STEP.get(card["state"], "").format(id=card["id"])


def _triage(card: Fields) -> str | None:
    return card["evidence"]["triage"] if card["state"] == "review" and card.get("evidence") else None


def _why(card: Fields) -> str:
    if (triage := _triage(card)) is None or (card["why"] or "").startswith(_IN_QUEUE):
        return str(card["why"] or "")
    return ": ".join(filter(None, (TRIAGE[triage], " ".join(card["evidence"]["concerns"]) or card["why"])))


def conflicts_line(found: Fields) -> str:
    if found["files"]:
        return f"conflicts with {found['into']} in {listed(found['files'])}"
    return f"merges cleanly into {found['into']}"


def cards_table(cards: list[Fields]) -> "Table":
    return table(_HEADINGS, map(_row, cards))


def _row(card: Fields) -> list[Cell]:
    totals = card["totals"]
    trouble = [counted(totals[f"{noun}s"], noun) for noun in ("trip", "reset") if totals[f"{noun}s"]]
    tries = ", ".join([str(totals["starts"]), *trouble])
    what = [card["project"], one_line(card["title"], 50), card["agent"] or "command"]
    return [card["id"], styled(card["state"]), *what, tries, one_line(_why(card))]


@app.command(rich_help_panel=PANEL)
def ls(
    state: Annotated[list[str] | None, typer.Option(help="Only cards in this state.")] = None,
    project: Annotated[str | None, typer.Option(help="Only this project's cards.")] = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="Also older closed cards.")] = False,
    as_json: AsJson = False,
) -> None:
    """List cards, with what needs you first."""
    client, left_out = Client(), 0
    if as_json:
        print_list(client.each("/api/cards", state=state, project=project))
        return
    if everything or state:
        cards = list(client.each("/api/cards", state=state, project=project, brief=True))
    else:
        cards, left_out = _open_and_recently_closed(client, project)
    cards.sort(key=lambda card: [*TRIAGE, None].index(_triage(card)))
    shown = [card for name in OPEN_STATES for card in cards if card["state"] == name]
    shown += sorted((card for card in cards if card["state"] not in OPEN_STATES), key=itemgetter("moved_at"))
    if not shown:
        say('No cards. Add one with `tilldawn add "What to do"`.')
        return
    print_table(_HEADINGS, map(_row, shown))
    if left_out:
        say(f"{left_out:,} older closed cards are left out; --all shows them.")


def _open_and_recently_closed(client: Client, project: str | None) -> tuple[list[Fields], int]:
    """Also returns the number of older closed cards, which are not fetched."""
    cards = {
        card["id"]: card for card in client.each("/api/cards", state=OPEN_STATES, project=project, brief=True)
    }
    columns = client.get("/api/board", project=project, closed=CLOSED_SHOWN)["columns"]
    closed = next(column for column in columns if column["name"] == "closed")
    cards |= {card["id"]: card for card in closed["cards"]}
    return list(cards.values()), closed["total"] - len(closed["cards"])


@app.command(rich_help_panel=PANEL)
def show(card_id: CardId, as_json: AsJson = False) -> None:
    """Show a card's state, options and runs."""
    client, conflicts = Client(), None
    if (card := client.get(f"/api/cards/{card_id}"))["state"] == "review":
        with suppress(ApiError):  # such as for a base that is no branch
            conflicts = client.get(f"/api/cards/{card_id}/conflicts")
        card = client.get(f"/api/cards/{card_id}")  # that has also looked for edits by hand
    print_json(card) if as_json else print_card(card, conflicts)


def print_card(card: Fields, conflicts: Fields | None = None) -> None:
    console().print(text((f"Card {card['id']}: {card['title']}", "bold")))
    best, runners = card["best"], list(dict.fromkeys(run["runner"] for run in card["runs"]))
    print_facts(
        [
            ("state", styled(card["state"])),
            ("why", card["why"]),
            ("project", card["project"]),
            ("agent", " ".join(filter(None, (card["agent"], card["model"])))),
            *_options_in_use(card),
            ("worked on by", _agents(card)),
            ("after", ", ".join(map(str, card["after"]))),
            ("rights", rights_line(card)),
            ("blocked", card["blocked_hosts"] and _blocked(card)),
            *_evidence(card),
            ("merge", conflicts and conflicts_line(conflicts)),
            *_last_merge(card),
            ("branch", card["branch"] and f"{card['branch']}, from {card['base']}"),
            ("runner", ", ".join(runners) if runners != ["local"] else ""),
            ("folder", card["worktree"]),
            ("pull request", card["pr_url"] and f"{card['pr_url']} ({card['pr_state']})"),
            ("CI", card["pr_ci"]),
            ("scores", ", ".join(map(_score, card["scores"][-10:]))),
            ("no score", card["scores"] and card["scores"][-1]["error"]),
            ("best", best and _score(best) + (f" at {best['commit'][:12]}" if best["commit"] else "")),
            ("totals", ", ".join(f"{name} {count}" for name, count in card["totals"].items())),
            ("prompt", card["prompt"] != card["title"] and one_line(card["prompt"], 1000)),
            ("summary", card["summary"]),
            ("message", card["commit_message"]),
        ]
    )
    if card["runs"]:
        say()
        headings = ("RUN", "STARTED", "TOOK", "OUTCOME", "EXIT", "CHECK", "TOKENS", "COST", "WHY")
        print_table(headings, (_run_row(card, run) for run in card["runs"]))
    if card["merge_checks"]:
        say()
        headings = ("MERGE CHECK", "STARTED", "TOOK", "OUTCOME", "EXIT", "CHECK", "", "", "WHY")
        print_table(headings, (_run_row(card | {"agent": None}, run) for run in card["merge_checks"]))
    if step := next_step(card):
        say(f"\n{step}")


def _evidence(card: Fields) -> Iterator[tuple[str, Cell]]:
    if (found := card["evidence"]) is None:
        return
    proof = {
        True: ", and its tests fail without the change",
        False: ", and its tests also pass without the change",
    }
    if any(flag["kind"] == "tests_changed" for flag in found["flags"]):
        proof = {}  # tests that were bent to fit the work prove nothing
    check = {"passed": "the check passed", "failed": "the check failed", "none": "not checked"}[
        found["check"]
    ]
    yield "evidence", f"{TRIAGE[found['triage']]}; {check}{proof.get(found['proved'], '')}"
    for flag in found["flags"]:
        accepted = " (accepted)" * found["accepted"]
        yield "flag", f"{flag['kind']}{accepted}: {listed(flag['files'])}\n{flag['detail']}"
    yield "concern", " ".join(found["concerns"][len(found["flags"]) :])
    if (review := found["review"]) and review["approve"]:
        comments = (f"{each['file']}:{each['line'] or 1}: {each['text']}" for each in review["comments"])
        yield "review", "\n".join([f"{review['agent']} approves: {review['summary']}", *comments])


def _last_merge(card: Fields) -> Iterator[tuple[str, Cell]]:
    if failure := card["merge_failure"]:
        yield "last merge", f"{moment(failure['at'])}: {failure['why']}\n{failure['output']}".strip()
    if resolution := card["resolution"]:
        yield "resolution", f"{listed(resolution['files'])}; see `tilldawn diff {card['id']} --resolution`"


def _options_in_use(card: Fields) -> Iterator[tuple[str, Cell]]:
    """Apart from those that have a line of their own."""
    for name, option in RUN_OPTIONS.items():
        value = card.get(name)
        if value and value != option.default and not option.is_grant and name not in ("agent", "model"):
            shown = format_duration(value) if option.kind == "duration" else "yes" if value is True else value
            yield name.replace("_", " "), ", ".join(shown) if option.max_items else shown


def _agents(card: Fields) -> str:
    """Who made which runs, unless the card's own agent made them all."""
    if not card["agent"] or all(run["agent"] == card["agent"] for run in card["runs"]):
        return ""
    turns = groupby(card["runs"], itemgetter("agent"))
    return ", then ".join(
        f"{agent} (run {', '.join(str(run['id']) for run in runs)})" for agent, runs in turns
    )


def _blocked(card: Fields) -> str:
    grants = " ".join(f"--allow-host {host}" for host in [*card["hosts"], *card["blocked_hosts"][:10]])
    return f"{', '.join(card['blocked_hosts'])}. To allow: tilldawn edit {card['id']} {grants}"


def _score(score: Fields) -> str:
    return number(score["value"]) + (" (the base)" if score["run"] is None else "")


def _run_row(card: Fields, run: Fields) -> list[Cell]:
    check = {True: ("passed", "green"), False: ("failed", "red"), None: ""}[run["passed"]]
    cost = _or_unknown(run["cost_usd"], "${:.2f} (estimated)" if run["is_estimate"] else "${:.2f}")
    used = [_or_unknown(run["tokens"], "{:,}"), cost] if card["agent"] else ["", ""]
    when = [moment(run["started_at"]), format_duration(run["seconds"])]
    return [
        run["id"],
        *when,
        styled(run["outcome"] or "open"),
        run["exit_code"],
        check,
        *used,
        one_line(run["error"] or "", 300),
    ]


def _or_unknown(value: float | None, form: str) -> str:
    return "unknown" if value is None else form.format(value)
