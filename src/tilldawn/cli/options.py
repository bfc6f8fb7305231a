"""The options of a card, for every command that takes them."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from tilldawn.client import Client, NoServer
from tilldawn.errors import Invalid, Refusal, TooLarge

Fields = dict[str, Any]
Command = Callable[..., None]

_LONGEST_READ = 1 << 20
_WHAT, _WHERE, _WHEN, _NIGHT, _GRANTS = "What is run", "Where", "When", "Shifts and scores", "Grants"
_OPTIONS: dict[str, tuple[Any, str, str, str, str]] = {
    "agent": (str, "--agent", "NAME", _WHAT, "The agent; by default claude, else codex."),
    "run": (str, "--run", "COMMAND", _WHAT, "A plain command in place of an agent."),
    "model": (str, "--model", "MODEL", _WHAT, "The agent's model."),
    "skills": (list[str], "--skill", "NAME", _WHAT, "A skill to use; looked for before the start."),
    "setup": (str, "--setup", "COMMAND", _WHAT, "Runs once, before the first run."),
    "check": (str, "--check", "COMMAND", _WHAT, "Must pass for the card to be finished."),
    "timeout": (str, "--timeout", "DURATION", _WHAT, "The longest that a run may take; 4h by default."),
    "stall": (str, "--stall", "DURATION", _WHAT, "The longest without progress; 30m by default."),
    "title": (str, "--title", "TEXT", _WHAT, "By default, the prompt's first line."),
    "repo": (str, "--repo", "PATH", _WHERE, "By default, the current folder's repository."),
    "no_repo": (bool, "--no-repo", "", _WHERE, "Work in a scratch folder."),
    "base": (str, "--base", "REF", _WHERE, "What to branch from; by default, what is checked out."),
    "project": (str, "--project", "NAME", _WHERE, "By default, the repository's name."),
    "on": (list[str], "--on", "LABEL", _WHERE, "Only on a runner with this name or label."),
    "after": (list[int], "--after", "ID", _WHEN, "Wait for that card, and build on its branch."),
    "priority": (int, "--priority", "N", _WHEN, "Higher starts first; 0 by default."),
    "draft": (bool, "--draft", "", _WHEN, "Do not start until resumed."),
    "key": (str, "--key", "KEY", _WHEN, "Adding again with the same key returns the first card."),
    "keep_going": (bool, "--keep-going", "", _NIGHT, "Revive it until the shift ends."),
    "shift_only": (bool, "--shift-only", "", _NIGHT, "Do not start outside a shift."),
    "score": (str, "--score", "COMMAND", _NIGHT, "Prints a number as its last line; higher is better."),
    "lower_is_better": (bool, "--lower-is-better", "", _NIGHT, "A lower score is better."),
    "lock": (str, "--lock", "NAME", _NIGHT, "One check or score with this lock at a time on a runner."),
    "protect": (list[str], "--protect", "PATH", _NIGHT, "Work that changes this path is not scored."),
    "network": (bool, "--network", "", _GRANTS, "Let agent, check and score use the network."),
    "writable": (list[str], "--writable", "PATH", _GRANTS, "Let them write there."),
    "devices": (list[str], "--device", "PATH", _GRANTS, "Let them use this device, such as a GPU."),
    "pr": (bool, "--pr", "", _GRANTS, "Push the branch and open a draft pull request."),
}
FIXED = ("repo", "no_repo", "base", "project", "draft", "key")
"""The options that cannot be edited."""


def card_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds the options to a command, which gets those that were given as its parameter `card`."""
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_card(**given: Any) -> None:
            card = {name: value for name in names if (value := given.pop(name)) not in (None, [])}
            command(card=_located(card) if "repo" in names else _absolute(card), **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "card"]
        parameters = [*own, *map(_parameter, names)]
        with_card.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_card.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_card

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind, flag, metavar, panel, text = _OPTIONS[name]
    if kind is bool and name != "no_repo":
        flag = f"{flag}/--no-{flag[2:]}"  # to turn off a project's default
    option = typer.Option(flag, metavar=metavar or None, help=text, rich_help_panel=panel, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _located(card: Fields) -> Fields:
    if card.pop("no_repo", False):
        if "repo" in card:
            raise typer.BadParameter("give either --repo or --no-repo")
        return _absolute(card)
    repo = Path(card.get("repo", ".")).expanduser().absolute()
    if "repo" not in card and not any((folder / ".git").exists() for folder in (repo, *repo.parents)):
        way_on = "Go to one, name one with --repo, or use --no-repo for a scratch folder."
        raise Invalid("not_a_repository", f"{repo} is not a git repository. {way_on}")
    return _absolute(card) | {"repo": str(repo)}


def _absolute(card: Fields) -> Fields:
    if "agent" in card and "run" in card:
        raise typer.BadParameter("give either --agent or --run")
    granted = {name: card[name] for name in ("writable", "devices") if name in card}
    return card | {name: [path and _expanded(path) for path in paths] for name, paths in granted.items()}


def _expanded(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def cleared(edit: Fields) -> Fields:
    """On the command line, an empty value clears an option, and `--after 0` the parents."""
    return {name: None if v == "" else [] if v in ([""], [0]) else v for name, v in edit.items()}


def read_prompt(text: str) -> str:
    """`-` stands for standard input. A file from a Windows editor reads like any other."""
    if text == "-":
        return read_text(sys.stdin.fileno(), "Standard input")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_text(source: str | int, name: str) -> str:
    """From a path or a descriptor."""
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, str)) as file:
            text = file.read(_LONGEST_READ + 1)
    except UnicodeDecodeError:
        raise Invalid("not_utf8", f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise Invalid("bad_file", f"{name} cannot be read: {error.strerror}.") from None
    if len(text) > _LONGEST_READ:
        raise TooLarge("text_too_large", f"{name} can have at most {_LONGEST_READ >> 20} MiB.")
    return text


def _open_cards(incomplete: str) -> list[tuple[str, str]]:
    try:
        cards = list(Client().each("/api/cards", state=OPEN_STATES, brief=True))
    except (NoServer, Refusal):
        return []
    return [(str(card["id"]), card["title"]) for card in cards if str(card["id"]).startswith(incomplete)]


OPEN_STATES = ("asking", "tripped", "review", "running", "starting", "ready", "paused", "draft")
"""What needs a person comes first."""
PromptText = Annotated[
    str, typer.Argument(metavar="PROMPT", help="What to do; - reads it from standard input.")
]
CardId = Annotated[int, typer.Argument(metavar="ID", autocompletion=_open_cards)]
CardIds = Annotated[list[int], typer.Argument(metavar="ID...", autocompletion=_open_cards)]
