"""Commands for cards and shifts that recur."""

from typing import Annotated

import typer

from tilldawn.cli.options import Fields, PromptText, card_options, read_prompt
from tilldawn.cli.output import AsJson, moment, one_line, print_list, print_table, say, tell
from tilldawn.cli.shifts import BudgetTokens, BudgetUsd
from tilldawn.client import Client
from tilldawn.core.errors import Conflict, NotFound
from tilldawn.triggers.schedules.cron import local_zone

app = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Cards and shifts that recur.")
app.add_typer(schedule, name="schedule", rich_help_panel="The night")

PATH = "/api/schedules"
When = Annotated[str, typer.Argument(metavar="CRON", help="Such as '30 2 * * MON-FRI' or @daily, in quotes.")]
Name = Annotated[str | None, typer.Option(help="Its name in lists and in the journal.")]
Zone = Annotated[str | None, typer.Option(help="Such as Europe/Berlin; by default this machine's.")]
Which = Annotated[str, typer.Argument(metavar="ID", help="A schedule's id or name.")]
_STYLES = {"failed": "red", "missed": "yellow", "skipped": "yellow", "made_up": "yellow"}


@schedule.command()
@card_options(without=("key",))
def add(
    cron: When,
    prompt: PromptText,
    card: Fields,
    name: Name = None,
    zone: Zone = None,
    as_json: AsJson = False,
) -> None:
    """Make a card at each time, unless the last one is still being worked on."""
    added = _add(cron, name, zone, card=card | {"prompt": read_prompt(prompt)})
    tell(added, as_json, _summary(added))


@schedule.command()
def shift(
    cron: When,
    until: Annotated[str, typer.Option(metavar="TIME", help="When each shift ends, such as 07:00 or 8h.")],
    budget_usd: BudgetUsd = None,
    budget_tokens: BudgetTokens = None,
    name: Name = None,
    zone: Zone = None,
    as_json: AsJson = False,
) -> None:
    """Start a shift at each time."""
    wanted = {"until": until, "budget_usd": budget_usd, "budget_tokens": budget_tokens}
    added = _add(cron, name, zone, shift=wanted)
    tell(added, as_json, _summary(added))


@schedule.command()
def ls(as_json: AsJson = False) -> None:
    """List the schedules, each with its next time and its last result."""
    found = list(Client().each(PATH))
    if as_json:
        print_list(found)
    elif found:
        print_table(("ID", "NAME", "MAKES", "WHEN", "NEXT", "LAST"), map(_row, found))
    else:
        say("There are no schedules. Add one with `tilldawn schedule add CRON PROMPT`.")


@schedule.command()
def pause(which: Which, as_json: AsJson = False) -> None:
    """Create no cards or shifts until it is resumed."""
    paused = Client().post(f"{_path(which)}/pause")
    tell(paused, as_json, f"Schedule {paused['id']} is paused.")


@schedule.command()
def resume(which: Which, as_json: AsJson = False) -> None:
    """Continue from the next scheduled time."""
    resumed = Client().post(f"{_path(which)}/resume")
    tell(resumed, as_json, _summary(resumed))


@schedule.command()
def rm(which: Which, as_json: AsJson = False) -> None:
    """Remove a schedule. The cards that it made stay."""
    removed = Client().request("DELETE", _path(which))
    tell(removed, as_json, f"Schedule {removed['id']} is removed.")


def _add(cron: str, name: str | None, zone: str | None, **what: Fields) -> Fields:
    # The zone is read here, since "02:30" means the user's night, wherever the server is.
    added: Fields = Client().post(PATH, {"cron": cron, "name": name, "zone": zone or local_zone(), **what})
    return added


def _path(which: str) -> str:
    if which.isascii() and which.isdigit():
        return f"{PATH}/{which}"
    ids = [str(found["id"]) for found in Client().each(PATH) if found["name"] == which]
    if not ids:
        raise NotFound("unknown_schedule", f"No schedule is named {which!r}. See `tilldawn schedule ls`.")
    if len(ids) > 1:
        raise Conflict("ambiguous_name", f"Schedules {', '.join(ids)} are named {which!r}. Give an id.")
    return f"{PATH}/{ids[0]}"


def _makes(found: Fields) -> str:
    return f"a shift until {found['shift']['until']}" if found["shift"] else f"a card in {found['project']}"


def _summary(found: Fields) -> str:
    return (
        f"Schedule {found['id']} makes {_makes(found)}. {found['in_words']}, {found['zone']} time.\n"
        f"Next: {moment(found['next_at'])}."
    )


def _row(found: Fields) -> tuple[object, ...]:
    last = f"{moment(found['last_at'])} {one_line(found['last_detail'], 200)}" if found["last_at"] else ""
    return (
        found["id"],
        one_line(found["name"], 40),
        _makes(found),
        f"{found['cron']} {found['zone']}",
        ("paused", "dim") if found["paused"] else moment(found["not_before"] or found["next_at"]),
        (last, _STYLES.get(found["last_result"], "")),
    )
