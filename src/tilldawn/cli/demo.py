"""The command that shows a short night."""

import io
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import typer

from tilldawn.cli.admin.server import down, has_server, start_in_background
from tilldawn.cli.output import AsJson, moment, print_json, say
from tilldawn.cli.oversight import PANEL, print_report
from tilldawn.client import Client
from tilldawn.reports.text import Json

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def demo(as_json: AsJson = False) -> None:
    """Run a short night in a scratch repository, with plain commands in place of agents."""
    tell = (lambda line: None) if as_json else say
    with ExitStack() as stack:
        if is_scratch := not has_server():
            stack.enter_context(_scratch_server())
        client = Client()
        started = client.post("/api/demo")
        tell("This is a demo: plain commands stand in for agents, and all else is real.")
        tell(f"Shift {started['shift']} runs until {moment(started['deadline'])}, in {started['repo']}.\n")
        for line in _progress_lines(client, started):
            tell(line)
        tell("")
        found = client.get("/api/report")
        print_json(found) if as_json else print_report(found)
    if is_scratch:
        tell("\nIts server and files are gone. With `tilldawn up` running, the demo shows on the page.")
    else:
        tell(
            f"\nIts cards stay in the project demo. `tilldawn cancel {started['cards'][-1]}` ends the alert."
        )


def _progress_lines(client: Client, started: Json) -> Iterator[str]:
    """Until the shift has ended, and no card of the demo has a run or is about to."""
    seen: dict[int, str] = {}
    while True:
        is_over = (client.get("/api/shift")["shift"] or {}).get("id") != started["shift"]
        cards = client.get("/api/cards", id=started["cards"])["items"]
        for card in cards:
            score = f", best score {card['best']['value']:g}" if card["best"] else ""
            line = f"{card['title']}: {card['state']}{score}"
            if seen.get(card["id"]) != line:
                seen[card["id"]] = line
                yield f"{time.strftime('%H:%M:%S')}  card {card['id']}  {line}"
        if is_over and not any(card["open_run"] or card["not_before"] for card in cards):
            return
        time.sleep(0.25)


@contextmanager
def _scratch_server() -> Iterator[None]:
    """Runs a server in a temporary home, with default settings and a short revival gap."""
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
