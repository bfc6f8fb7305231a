"""Commands that add and change cards."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NoReturn
from urllib.parse import quote

import typer

from tilldawn.cli.options import (
    FIXED,
    CardId,
    CardIds,
    Fields,
    PromptText,
    card_options,
    cleared,
    read_prompt,
)
from tilldawn.cli.output import AsJson, one_line, print_json, say, tell, warn
from tilldawn.client import ApiError, Client
from tilldawn.core.home import Home

app = typer.Typer()
PANEL = "Cards"
_GRANTS = {
    "it may reach": ["hosts"],
    "it may read": ["readable", "env"],
    "it may use": ["devices"],
    "its first setup may read": ["setup_readable", "setup_env"],
}


def state_line(card: Fields) -> str:
    why = f": {one_line(card['why'], 200)}" if card["why"] else ""
    state = {"review": "in review", "draft": "a draft"}.get(card["state"], card["state"])
    return f"Card {card['id']} is {state}{why}"


def ancestors(client: Client, card: Fields, through: Callable[[Fields], bool]) -> Iterator[Fields]:
    """The card's parents, and in turn the parents of each one that `through` accepts."""
    children, seen = [card], set[int]()
    while ids := {parent for child in children for parent in child["after"]} - seen:
        seen |= ids
        parents = list(client.each("/api/cards", id=sorted(ids), brief=True))
        yield from parents
        children = list(filter(through, parents))


def rights_line(card: Fields) -> str:
    """What the card may do."""
    if card["confined"]:
        writes = ", ".join(["its own folder", *card["writable"]])
        network = "with the network" if card["network"] else "without the open network"
        rights = f"It runs in the sandbox, {network}, and may write to {writes}"
        for verb, granted in _GRANTS.items():
            if values := [value for name in granted for value in card[name]]:
                rights += f"; {verb} {', '.join(values)}"
    else:
        rights = "It runs without a sandbox, with all of your rights"
        if names := card["sandboxed_commands"]:
            listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
            rights += f", but its {listed} run{'s' * (len(names) == 1)} in the sandbox"
    return rights + ("; its branch will be pushed for a draft pull request." if card["pr"] else ".")


def add_card(client: Client, prompt: str, card: Fields, as_json: bool) -> Fields:
    added: Fields = client.post("/api/cards", card | {"prompt": read_prompt(prompt)})
    for warning in added["warnings"]:
        warn(warning)
    if not as_json:
        say(state_line(added) + (f"\nIts branch is {added['branch']}." if added["branch"] else ""))
        say(rights_line(added))
    return added


@app.command(rich_help_panel=PANEL)
@card_options()
def add(prompt: PromptText, card: Fields, as_json: AsJson = False) -> None:
    """Add a card to the board."""
    added = add_card(Client(), prompt, card, as_json)
    if as_json:
        print_json(added)


@app.command(rich_help_panel=PANEL)
@card_options(without=FIXED)
def edit(
    ids: CardIds,
    card: Fields,
    prompt: Annotated[str | None, typer.Option(help="A new prompt; - reads it from standard input.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change cards. An empty value clears a command, model or list, and `--after 0` the parents."""
    changes = cleared(card)
    if prompt is not None:
        changes["prompt"] = read_prompt(prompt)
    if not changes:
        raise typer.BadParameter("name what to change, such as --prompt or --check")
    for_each(ids, lambda client, each: client.request("PATCH", f"/api/cards/{each}", changes), as_json)


def ask_each(ids: list[int], request: Callable[[Client, int], Any]) -> Iterator[tuple[Fields, bool]]:
    """Yields each card's response, and whether it is an error. An error does not stop the other cards."""
    client = Client()
    for card_id in ids:
        try:
            yield request(client, card_id), False
        except ApiError as error:
            warn(error.detail)
            yield error.problem, True


def for_each(ids: list[int], request: Callable[[Client, int], Any], as_json: bool) -> NoReturn:
    answers, status = [], 0
    for answer, is_error in ask_each(ids, request):
        answers.append(answer)
        if is_error:
            status = 1
        elif not as_json:
            say(state_line(answer))
    if as_json:
        print_json(answers if len(ids) > 1 else answers[0])
    raise typer.Exit(status)


def act(ids: list[int], action: str, as_json: bool, **body: object) -> None:
    for_each(ids, lambda client, card_id: client.post(f"/api/cards/{card_id}/{action}", body), as_json)


@app.command(rich_help_panel=PANEL)
def pause(ids: CardIds, as_json: AsJson = False) -> None:
    """Stop cards, with their work saved, until they are resumed."""
    act(ids, "pause", as_json)


@app.command(rich_help_panel=PANEL)
def resume(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID...]")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Try a held agent again now.")] = None,
    over_budget: Annotated[
        bool, typer.Option("--over-budget", help="Also free them from the latest shift's budget.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make paused cards and drafts ready, or try a held agent again."""
    if bool(ids) == bool(agent):
        raise typer.BadParameter("give either cards or --agent")
    if ids:
        act(ids, "resume", as_json, over_budget=over_budget)
    holds = Client().post(f"/api/agents/{quote(agent or '', safe='')}/resume")
    tell(holds, as_json, f"One card tries {agent} now. If that works, the others follow.")


@app.command(rich_help_panel=PANEL)
def cancel(ids: CardIds, as_json: AsJson = False) -> None:
    """Cancel cards permanently. Their branches are kept."""
    act(ids, "cancel", as_json)


@app.command(rich_help_panel=PANEL)
def done(ids: CardIds, as_json: AsJson = False) -> None:
    """Mark cards as done, without merging them."""
    act(ids, "done", as_json)


@app.command(rich_help_panel=PANEL)
def reset(
    ids: CardIds,
    force: Annotated[
        bool, typer.Option("--force", help="Skip the wait after a failed probe; five a day.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give tripped cards one more try."""
    act(ids, "reset", as_json, force=force)


@app.command("say", rich_help_panel=PANEL)
def say_to(
    card_id: CardId,
    text: Annotated[str, typer.Argument(help="What to say; - reads it from standard input.")],
    now: Annotated[bool, typer.Option("--now", help="Interrupt a working agent for it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Answer a card's question, send it back from review, or steer its agent."""
    card = Client().post(f"/api/cards/{card_id}/say", {"text": read_prompt(text), "now": now})
    tell(card, as_json, f"{state_line(card)}\n{card['delivery']}")


@app.command(rich_help_panel=PANEL)
def attach(card_id: CardId) -> None:
    """Pause a card and open its session in the agent's own terminal program. Afterwards the card goes on."""
    import asyncio

    from tilldawn.runner import terminal_lock
    from tilldawn.server.attach import open_session
    from tilldawn.server.terminal import exit_on_hang_up

    client, home, path = Client(), Home.locate(), f"/api/cards/{card_id}"
    ask = partial(client.post, f"{path}/attach", {"work_folder": str(home.work)})
    job, ending = ask()["job"], {"was_opened": False}
    exit_on_hang_up()
    with terminal_lock.hold(home, card_id):
        try:
            if job is None:
                say(f"Stopping the run of card {card_id}, and committing its work.")
            while job is None:
                time.sleep(0.2)
                job = ask()["job"]
            say(f"Opening the session of card {card_id}. Leave {job['options']['agent']} to give it back.")
            status = asyncio.run(open_session(home, job, lambda: ending.update(was_opened=True)))
        finally:
            card = client.post(f"{path}/detach", ending)
    say(state_line(card))
    raise typer.Exit(status != 0)
