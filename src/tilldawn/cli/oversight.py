"""Commands that show the server's status, alerts, the report and the audit."""

from typing import Annotated, Any

import typer

from tilldawn.cli.output import (
    AsJson,
    clean,
    console,
    moment,
    one_line,
    print_facts,
    print_json,
    print_list,
    print_table,
    say,
    text,
)
from tilldawn.client import Client
from tilldawn.core.text import counted
from tilldawn.reports import text as report_text
from tilldawn.reports.text import Json

app = typer.Typer()
PANEL = "The night"
MAX_LISTED = 100


@app.command(rich_help_panel=PANEL)
def status(as_json: AsJson = False) -> None:
    """Say whether every loop is alive. Exits with 1 if one is stale, and with 3 if no server answers."""
    found = Client().get("/api/status")
    print_json(found) if as_json else _print_status(found)
    raise typer.Exit(not found["healthy"])


def _print_status(found: Json) -> None:
    def state(loop: Json) -> tuple[str, str]:
        return ("stale", "red") if loop["stale"] else ("fresh", "green")

    stale = [name for name, loop in found["loops"].items() if loop["stale"]]
    facts: list[tuple[str, Any]] = [
        ("server", ("healthy", "green") if found["healthy"] else (f"stale: {', '.join(stale)}", "red"))
    ]
    if board := found["board"]:
        facts += [
            ("cards", ", ".join(f"{count} {name}" for name, count in board["states"].items()) or "none"),
            ("shift", f"until {moment(board['shift_until'])}" if board["shift_until"] else "none"),
            (
                "alerts",
                board["open_alerts"] and (f"{board['open_alerts']} open: `tilldawn alerts`", "yellow"),
            ),
            ("starts", "; ".join(board["halts"])),
        ]
    else:
        facts.append(("cards", ("unknown: the database does not answer", "red")))
    settings = found["settings"] or {}
    facts.append(("settings", settings.get("error") and (settings["error"], "red")))
    if waiting := settings.get("needs_restart"):
        facts.append(("restart", (f"needed for the changes to {', '.join(waiting)}", "yellow")))
    print_facts([*facts, ("sleep", found.get("sleep"))])
    say()
    rows = [
        (name, state(loop), moment(loop["last_beat"]), loop["crashes"], one_line(loop["error"] or ""))
        for name, loop in found["loops"].items()
    ]
    print_table(("LOOP", "STATE", "LAST BEAT", "CRASHES", ""), rows)


@app.command(rich_help_panel=PANEL)
def alerts(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Also those that are resolved.")] = False,
    as_json: AsJson = False,
) -> None:
    """List what is wrong, each with its next step."""
    found = list(Client().each("/api/alerts", all=everything))
    if as_json:
        print_list(found)
        return
    for alert in found:
        over = f", resolved {moment(alert['resolved_at'])}" if alert["resolved_at"] else ""
        heading = f"{alert['kind']}, raised {moment(alert['raised_at'])}{over}"
        console().print(text((heading, "dim" if over else "bold yellow")))
        say("  " + clean(alert["message"]).replace("\n", "\n  "))
    if not found:
        say("There are no alerts." if everything else "No alert is open.")


@app.command(rich_help_panel=PANEL)
def report(
    last: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 24h or 7d.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report on the open or latest shift, or else on the last 24 hours."""
    if markdown and as_json:
        raise typer.BadParameter("give either --markdown or --json")
    found = Client().get("/api/report", last=last)
    if markdown:
        say(report_text.as_markdown(found, MAX_LISTED).rstrip())
    else:
        print_json(found) if as_json else print_report(found)


def print_report(found: Json) -> None:
    console().print(text((report_text.title(found), "bold")))
    for section in report_text.sections(found, MAX_LISTED):
        say()
        console().print(text((section.heading, "bold")))
        for line in section.lines:
            say(f"  {line}")


@app.command(rich_help_panel=PANEL)
def audit(as_json: AsJson = False) -> None:
    """Recompute every card's state and totals from the journal. Exits with 1 if the board differs."""
    found = Client().get("/api/audit")
    print_json(found) if as_json else _print_audit(found)
    raise typer.Exit(not found["ok"])


def _print_audit(found: Json) -> None:
    differences = found["differences"]
    say(f"Checked {counted(found['checked'], 'card')}: {counted(len(differences), 'difference')}.")
    if differences:
        rows = [(each["card"], each["field"], each["board"], each["journal"]) for each in differences]
        print_table(("CARD", "FIELD", "BOARD", "JOURNAL"), rows)
    for each in found["untripped"]:
        failures = counted(each["failures_in_a_row"], "failure")
        reset = f"{each['reset_by']} reset it" if each["reset_by"] else "no reset explains that"
        say(f"Card {each['card']} is {each['state']} after {failures} in a row; {reset}.")
