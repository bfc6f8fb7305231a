"""Commands that have an agent plan a goal as draft cards, and that show and start a plan."""

import textwrap
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tilldawn.cli.cards.change import PANEL, state_line
from tilldawn.cli.cards.follow import follow_card
from tilldawn.cli.cards.show import next_step
from tilldawn.cli.options import Fields, card_options, read_prompt
from tilldawn.cli.output import AsJson, one_line, print_json, print_list, print_table, say, styled, tell, warn
from tilldawn.client import Client
from tilldawn.core.text import named


class PlanCommands(TyperGroup):
    """Makes `plan GOAL` short for `plan new GOAL`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_goal = args and args[0] not in (*self.commands, "--help")
        return super().parse_args(ctx, ["new", *args] if is_goal else args)


app, group = typer.Typer(), typer.Typer(cls=PlanCommands, no_args_is_help=True)
app.add_typer(
    group,
    name="plan",
    help='Have an agent plan a goal as draft cards: `tilldawn plan "GOAL"`.',
    rich_help_panel=PANEL,
)
PlanId = Annotated[int, typer.Argument(metavar="ID")]


@group.command()
@card_options(without=("run", "keep_going", "draft"))
def new(
    goal: Annotated[str, typer.Argument(help="What the plan is to reach; - reads it from standard input.")],
    card: Fields,
    wait: Annotated[
        bool, typer.Option("--wait/--no-wait", help="Follow the agent, and show its plan.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Plan a goal; the word `new` can be left out. The options also apply to the plan's cards."""
    client = Client()
    plan = client.post("/api/plans", card | {"prompt": read_prompt(goal)})
    for warning in plan["warnings"]:
        warn(warning)
    if not wait:
        tell(
            plan,
            as_json,
            f"{state_line(plan['planner'])}\nRead its plan with `tilldawn plan show {plan['id']}`.",
        )
        return
    follow_card(client, plan["id"], is_quiet=as_json)
    plan = client.get(f"/api/plans/{plan['id']}")
    if as_json:
        print_json(plan)
    else:
        say()
        _print_plan(plan)
    raise typer.Exit(not (plan["cards"] or plan["planner"]["state"] == "done"))


@group.command()
def show(plan_id: PlanId, as_json: AsJson = False) -> None:
    """Show a plan's cards, with their order, checks and prompts."""
    plan = Client().get(f"/api/plans/{plan_id}")
    print_json(plan) if as_json else _print_plan(plan)


@group.command()
def ls(as_json: AsJson = False) -> None:
    """List the plans."""
    plans = list(Client().each("/api/plans"))
    if as_json:
        print_list(plans)
    elif plans:
        print_table(("ID", "STATE", "PROJECT", "GOAL", "CARDS"), map(_row, plans))
    else:
        say('There are no plans. Make one with `tilldawn plan "GOAL"`.')


@group.command()
def start(plan_id: PlanId, as_json: AsJson = False) -> None:
    """Start a plan's drafts. Each runs once the cards that it waits for are finished."""
    plan = Client().post(f"/api/plans/{plan_id}/start")
    tell(plan, as_json, "\n".join(map(state_line, plan["cards"])))


def _row(plan: Fields) -> tuple[object, ...]:
    planner, states = plan["planner"], [card["state"] for card in plan["cards"]]
    counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
    return plan["id"], styled(planner["state"]), planner["project"], one_line(planner["title"], 50), counts


def _print_plan(plan: Fields) -> None:
    planner = plan["planner"]
    say(f"Plan {plan['id']}: {planner['title']}")
    if planner["summary"]:
        say(planner["summary"])
    for card in plan["cards"]:
        after = f", after {named(card['after'])}" if card["after"] else ""
        say(f"\nCard {card['id']} ({card['state']}{after}): {card['title']}")
        if card["state"] != "cancelled":
            say(textwrap.indent(f"{card['prompt'].rstrip()}\nCheck: {card['check'] or '(none)'}", "    "))
    say(f"\n{state_line(planner)}")
    if any(card["state"] == "draft" for card in plan["cards"]):
        say("Change a card with `tilldawn edit ID`, or drop it with `tilldawn cancel ID`.")
    elif step := next_step(planner):
        say(step)
