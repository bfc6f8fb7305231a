"""The command that checks the setup before a shift."""

from pathlib import Path
from typing import Annotated

import typer

from tilldawn.cli.admin.server import has_server, is_local
from tilldawn.cli.output import AsJson, print_json, print_table
from tilldawn.cli.oversight import PANEL
from tilldawn.client import Client
from tilldawn.core.clock import DAY
from tilldawn.core.home import Home
from tilldawn.reports.text import Json

app = typer.Typer()
_LEVELS = {"ok": "green", "warning": "yellow", "problem": "red"}


@app.command(rich_help_panel=PANEL)
def doctor(
    repo: Annotated[Path | None, typer.Option(help="Also dry-run its setup and check on the base.")] = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help="Overrides the project's.")] = None,
    check: Annotated[str | None, typer.Option(metavar="COMMAND", help="Overrides the project's.")] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="By default, what is checked out.")] = None,
    project: Annotated[str | None, typer.Option(help="By default, the repository's name.")] = None,
    agent: Annotated[str | None, typer.Option(help="Use this agent's sandbox policy.")] = None,
    network: Annotated[bool, typer.Option("--network", help="Grant the check the network.")] = False,
    notify: Annotated[bool, typer.Option("--notify", help="Send a test message to each channel.")] = False,
    agents: Annotated[
        bool,
        typer.Option("--agents", help="Make one tiny real request with each agent, for some cents each."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check git, agents, sandbox, database, disk and notification channels. Exits with 1 on a problem."""
    given = {"setup": setup, "check": check, "base": base, "project": project, "agent": agent}
    card: Json = {name: value for name, value in (given | {"network": network}).items() if value}
    request: Json = {"notify": notify, "agents": agents}
    if repo or card:
        request["rehearse"] = card | {"repo": str((repo or Path()).expanduser().absolute())}
    found = diagnose(request)
    print_json(found) if as_json else print_findings(found["findings"])
    raise typer.Exit(not found["ok"])


def diagnose(request: Json) -> Json:
    if is_local() and (not has_server() or Home.locate().is_runner_running()):
        return _examine_here(request)
    return dict(Client().request("POST", "/api/doctor", request, DAY))


def print_findings(findings: list[Json]) -> None:
    print_table(("", "", ""), [((f["level"], _LEVELS[f["level"]]), f["name"], f["detail"]) for f in findings])


def _examine_here(request: Json) -> Json:
    import asyncio

    from tilldawn.server.offline_doctor import examine

    return asyncio.run(examine(Home.locate(), request)).model_dump()
