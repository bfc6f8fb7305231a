"""Commands for cards and shifts that recur."""

from functools import partial
from typing import Annotated

import typer

from tilldawn.cli.options import Fields, PromptText, card_options, cleared, read_prompt
from tilldawn.cli.output import (
    AsJson,
    Cell,
    moment,
    one_line,
    print_facts,
    print_json,
    print_list,
    print_table,
    say,
    tell,
)
from tilldawn.cli.shifts import BudgetTokens, BudgetUsd
from tilldawn.cli.triggers.common import (
    NOT_EDITED,
    NewPrompt,
    NewRepo,
    NoRepo,
    add_trigger,
    card_changes,
    given,
    path_of,
    template_facts,
)
from tilldawn.client import Client
from tilldawn.triggers.schedules.cron import local_zone

app = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Cards and shifts that recur.")
app.add_typer(schedule, name="schedule", rich_help_panel="The night")

PATH = "/api/schedules"
_path = partial(path_of, "schedule", PATH)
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
def show(which: Which, as_json: AsJson = False) -> None:
    """Show a schedule, with the prompt and options of its cards or the budget of its shifts."""
    found = Client().get(_path(which))
    print_json(found) if as_json else _print_schedule(found)


@schedule.command()
@card_options(without=NOT_EDITED)
def edit(
    which: Which,
    card: Fields,
    cron: Annotated[str | None, typer.Option("--cron", metavar="CRON", help="Other times.")] = None,
    name: Name = None,
    zone: Annotated[str | None, typer.Option(help="Such as Europe/Berlin.")] = None,
    prompt: NewPrompt = None,
    repo: NewRepo = None,
    no_repo: NoRepo = False,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="When each shift ends.")] = None,
    budget_usd: BudgetUsd = None,
    budget_tokens: BudgetTokens = None,
    as_json: AsJson = False,
) -> None:
    """Change a schedule; an empty value clears an option."""
    changes = cleared(given(cron=cron, name=name, zone=zone)) | card_changes(card, prompt, repo, no_repo)
    if wanted := given(until=until, budget_usd=budget_usd, budget_tokens=budget_tokens):
        changes["shift"] = cleared(wanted)
    if not changes:
        raise typer.BadParameter("name what to change, such as --cron or --prompt")
    edited = Client().request("PATCH", _path(which), changes)
    print_json(edited) if as_json else _print_schedule(edited)


@schedule.command()
def run(which: Which, as_json: AsJson = False) -> None:
    """Make its card, or start its shift, now. Its later times stay."""
    found = Client().post(f"{_path(which)}/run")
    tell(found, as_json, found["last_detail"])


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
    return add_trigger(PATH, {"cron": cron, "name": name, "zone": zone or local_zone(), **what})


def _makes(found: Fields) -> str:
    return f"a shift until {found['shift']['until']}" if found["shift"] else f"a card in {found['project']}"


def _summary(found: Fields) -> str:
    return (
        f"Schedule {found['id']} makes {_makes(found)}. {found['in_words']}, {found['zone']} time.\n"
        f"Next: {moment(found['next_at'])}."
    )


def _print_schedule(found: Fields) -> None:
    say(f"Schedule {found['id']}, {found['name']}, makes {_makes(found)}.")
    usd, tokens = ((found["shift"] or {}).get(name) for name in ("budget_usd", "budget_tokens"))
    print_facts(
        [
            ("when", f"{found['in_words']} ({found['cron']}), {found['zone']} time"),
            ("next", _next(found)),
            ("last", found["last_at"] and _last(found)),
            ("rights", found["limited"] and "those of a limited token"),
            ("dollars", usd and f"${usd:,.2f} a shift"),
            ("tokens", tokens and f"{tokens:,} a shift"),
            *(template_facts(found["template"]) if found["template"] else ()),
        ]
    )


def _next(found: Fields) -> Cell:
    return ("paused", "dim") if found["paused"] else moment(found["next_at"])


def _last(found: Fields) -> Cell:
    last = f"{moment(found['last_at'])} {one_line(found['last_detail'], 200)}" if found["last_at"] else ""
    return last, _STYLES.get(found["last_result"], "")


def _row(found: Fields) -> tuple[object, ...]:
    return (
        found["id"],
        one_line(found["name"], 40),
        _makes(found),
        f"{found['cron']} {found['zone']}",
        _next(found),
        _last(found),
    )
