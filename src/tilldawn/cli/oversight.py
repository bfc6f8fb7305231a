"""Commands that tell how things stand, and how the night went."""

import io
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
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
    print_table,
    say,
    text,
)
from tilldawn.client import Client
from tilldawn.clock import DAY
from tilldawn.home import Home
from tilldawn.oversight import telling
from tilldawn.oversight.telling import Json, counted

app = typer.Typer()
PANEL = "The night"
MOST_LISTED = 100
_LEVELS = {"ok": "green", "warning": "yellow", "problem": "red"}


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
        print_json({"items": found, "next": None})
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
    """Tell how the open or latest shift went, or else the last 24 hours."""
    if markdown and as_json:
        raise typer.BadParameter("give either --markdown or --json")
    found = Client().get("/api/report", last=last)
    if markdown:
        say(telling.as_markdown(found, MOST_LISTED).rstrip())
    else:
        print_json(found) if as_json else print_report(found)


def print_report(found: Json) -> None:
    console().print(text((telling.title(found), "bold")))
    for section in telling.sections(found, MOST_LISTED):
        say()
        console().print(text((section.heading, "bold")))
        for line in section.lines:
            say(f"  {line}")


@app.command(rich_help_panel=PANEL)
def audit(as_json: AsJson = False) -> None:
    """Work out every card's state and totals from the journal. Exits with 1 if the board differs."""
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


@app.command(rich_help_panel=PANEL)
def doctor(
    repo: Annotated[Path | None, typer.Option(help="Also rehearse its setup and check on the base.")] = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help="In place of the project's.")] = None,
    check: Annotated[str | None, typer.Option(metavar="COMMAND", help="In place of the project's.")] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="By default, what is checked out.")] = None,
    project: Annotated[str | None, typer.Option(help="By default, the repository's name.")] = None,
    agent: Annotated[str | None, typer.Option(help="Confine them as for this agent.")] = None,
    network: Annotated[bool, typer.Option("--network", help="Grant the check the network.")] = False,
    notify: Annotated[bool, typer.Option("--notify", help="Send a test message to each channel.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check git, agents, sandbox, database, disk and notification channels. Exits with 1 on a problem."""
    given = {"setup": setup, "check": check, "base": base, "project": project, "agent": agent}
    card: Json = {name: value for name, value in (given | {"network": network}).items() if value}
    request: Json = {"notify": notify}
    if repo or card:
        request["rehearse"] = card | {"repo": str((repo or Path()).expanduser().absolute())}
    found = Client().request("POST", "/api/doctor", request, DAY) if _has_server() else _examine_here(request)
    if as_json:
        print_json(found)
    else:
        rows = [((f["level"], _LEVELS[f["level"]]), f["name"], f["detail"]) for f in found["findings"]]
        print_table(("", "", ""), rows)
    raise typer.Exit(not found["ok"])


def _examine_here(request: Json) -> Json:
    import asyncio

    from tilldawn.server.checkup import examine

    return asyncio.run(examine(Home.locate(), request)).model_dump()


@app.command(rich_help_panel=PANEL)
def demo(as_json: AsJson = False) -> None:
    """Run a short night in a scratch repository, with plain commands in place of agents."""
    tell = (lambda line: None) if as_json else say
    with ExitStack() as stack:
        if is_scratch := not _has_server():
            stack.enter_context(_scratch_server())
        client = Client()
        started = client.post("/api/demo")
        tell("This is a demo: plain commands stand in for agents, and all else is real.")
        tell(f"Shift {started['shift']} runs until {moment(started['deadline'])}, in {started['repo']}.\n")
        for line in _demo_news(client, started):
            tell(line)
        tell("")
        found = client.get("/api/report")
        print_json(found) if as_json else print_report(found)
    if is_scratch:
        tell("\nIts server and files are gone. With `tilldawn up` running, the demo shows on the page.")
    else:
        tell(
            f"\nIts cards stay in the project demo. `tilldawn cancel {started['cards'][-1]}` ends its alert."
        )


def _demo_news(client: Client, started: Json) -> Iterator[str]:
    """Until the shift has ended, and no card of the demo has a run or is about to."""
    seen: dict[int, str] = {}
    while True:
        is_over = (client.get("/api/shift")["shift"] or {}).get("id") != started["shift"]
        cards = client.get("/api/cards", id=started["cards"])["items"]
        for card in cards:
            score = f", best score {card['best']['value']:g}" if card["best"] else ""
            news = f"{card['title']}: {card['state']}{score}"
            if seen.get(card["id"]) != news:
                seen[card["id"]] = news
                yield f"{time.strftime('%H:%M:%S')}  card {card['id']}  {news}"
        if is_over and not any(card["open_run"] or card["not_before"] for card in cards):
            return
        time.sleep(0.25)


@contextmanager
def _scratch_server() -> Iterator[None]:
    """One with a home of its own and none of the user's settings, which revives without much of a pause."""
    from tilldawn.cli.server import down, start_in_background

    with tempfile.TemporaryDirectory(prefix="tilldawn-demo-") as home:
        for name in [name for name in os.environ if name.startswith("TILLDAWN_")]:
            del os.environ[name]
        os.environ.update(TILLDAWN_HOME=home, TILLDAWN_SHIFTS__REVIVE_GAP="4s")
        start_in_background()
        try:
            yield
        finally:
            with redirect_stdout(io.StringIO()):
                down()


def _has_server() -> bool:
    return bool(os.environ.get("TILLDAWN_URL")) or Home.locate().is_occupied()
