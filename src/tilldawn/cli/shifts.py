"""Commands for shifts."""

import time
from datetime import datetime
from typing import Annotated

import typer

from tilldawn.cli.output import AsJson, print_json, say, tell, warn
from tilldawn.client import Client
from tilldawn.core.clock import format_duration, local_time, parse_deadline, rfc3339

app = typer.Typer()
shift = typer.Typer(no_args_is_help=True, help="Unattended time with a deadline, a budget and a report.")
app.add_typer(shift, name="shift", rich_help_panel="The night")


BudgetUsd = Annotated[str | None, typer.Option(metavar="DOLLARS", help="The most to spend, such as 40.")]
BudgetTokens = Annotated[
    str | None, typer.Option(metavar="COUNT", help="The most tokens to use, such as 2M.")
]


@shift.command()
def start(
    until: Annotated[str, typer.Option(metavar="TIME", help="Such as 07:00, 8h or 2030-01-31T07:00.")],
    budget_usd: BudgetUsd = None,
    budget_tokens: BudgetTokens = None,
    as_json: AsJson = False,
) -> None:
    """Start a shift."""
    try:
        # Parsed here, since "07:00" means the user's time zone and not the server's.
        deadline = rfc3339(parse_deadline(until, time.time()))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--until") from None
    body = {"until": deadline, "budget_usd": budget_usd, "budget_tokens": budget_tokens}
    client = Client()
    started = client.post("/api/shift/start", body)
    cautions = [caution["detail"] for caution in client.get("/api/cautions")["items"]]
    if as_json:
        print_json(started)
        for caution in cautions:
            warn(caution)
        return
    ends = datetime.fromisoformat(started["deadline"]).timestamp()
    say(f"Shift {started['id']} runs until {local_time(ends)}, in {format_duration(ends - time.time())}.")
    usd, tokens = started["budget_usd"], started["budget_tokens"]
    budget = " and ".join(filter(None, [usd and f"${usd:,.2f}", tokens and f"{tokens:,} tokens"]))
    say(f"Its budget is {budget}." if budget else "It has no budget of its own.")
    for caution in cautions:
        say(caution)


@shift.command()
def end(as_json: AsJson = False) -> None:
    """End the shift now. Keep-going cards are stopped, checked, scored and sent to review."""
    ended = Client().post("/api/shift/end")
    state = "has ended" if ended["ended_at"] else "is ending; its cards are being checked"
    tell(ended, as_json, f"Shift {ended['id']} {state}. `tilldawn report` tells how it went.")
