"""The options of a card, for every command that takes them."""

import functools
import inspect
import subprocess
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from tilldawn.client import Client, NoServer
from tilldawn.core.errors import Invalid, TooLarge, UserError
from tilldawn.options.declaration import GROUPS, OPTIONS, WHERE, Option

Fields = dict[str, Any]
Command = Callable[..., None]

_MAX_READ = 1 << 20
_METAVARS = {
    "word": "NAME",
    "variable": "NAME",
    "priority": "N",
    "card": "ID",
    "absolute path": "PATH",
    "relative path": "PATH",
}
_NO_REPO = Option("flag", WHERE, "Work in a scratch folder.", is_editable=False)
_OPTIONS = dict(
    sorted((OPTIONS | {"no_repo": _NO_REPO}).items(), key=lambda item: GROUPS.index(item[1].group))
)
FIXED = tuple(name for name, option in _OPTIONS.items() if not option.is_editable)


def card_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds the options to a command, which gets those that were given as its parameter `card`."""
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_card(**given: Any) -> None:
            card = {name: value for name in names if (value := given.pop(name)) not in (None, [])}
            is_new = "no_repo" in names and "repo" in names
            command(card=_with_repo(card) if is_new else _with_absolute_paths(card), **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "card"]
        parameters = [*own, *map(_parameter, names)]
        with_card.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_card.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_card

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    declared = _OPTIONS[name]
    kind: Any = {"flag": bool, "priority": int, "card": int}.get(declared.kind, str)
    flag = declared.flag or f"--{name.replace('_', '-')}"
    metavar = (
        None if kind is bool else declared.metavar or _METAVARS.get(declared.kind, declared.kind.upper())
    )
    if kind is bool and name != "no_repo":
        flag = f"{flag}/--no-{flag[2:]}"  # to turn off a project's default
    kind = list[kind] if declared.max_items else kind
    option = typer.Option(
        flag, metavar=metavar, help=declared.help, rich_help_panel=declared.group, show_default=False
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _with_repo(card: Fields) -> Fields:
    if card.pop("no_repo", False):
        if "repo" in card:
            raise typer.BadParameter("give either --repo or --no-repo")
        return _with_absolute_paths(card)
    repo = Path(card.get("repo", ".")).expanduser().absolute()
    if "repo" not in card and not any((folder / ".git").exists() for folder in (repo, *repo.parents)):
        hint = "Go to one, name one with --repo, or use --no-repo for a scratch folder."
        raise Invalid("not_a_repository", f"{repo} is not a git repository. {hint}")
    return _git_author(repo) | _with_absolute_paths(card) | _subfolder(card, repo) | {"repo": str(repo)}


def _git_author(repo: Path) -> Fields:
    """The user's own identity, which the server may not share. Git is told not to guess one."""
    folder = repo if repo.is_dir() else "."
    command = ["git", "-C", str(folder), "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]
    with suppress(OSError):
        if name := subprocess.run(command, capture_output=True).stdout.rpartition(b">")[0]:
            return {"author": name.decode(errors="replace") + ">"}
    return {}


def _subfolder(card: Fields, here: Path) -> Fields:
    """Without --repo or --dir, the card starts where its author is."""
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    return {} if "repo" in card or "dir" in card or top == here else {"dir": str(here.relative_to(top))}


def _with_absolute_paths(card: Fields) -> Fields:
    if "agent" in card and "run" in card:
        raise typer.BadParameter("give either --agent or --run")
    if card.get("repo"):
        card = card | {"repo": _expanded(card["repo"])}
    granted = {name: paths for name, paths in card.items() if OPTIONS[name].kind == "absolute path"}
    return card | {name: [path and _expanded(path) for path in paths] for name, paths in granted.items()}


def _expanded(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def cleared(edit: Fields) -> Fields:
    """On the command line, an empty value clears an option, and `--after 0` the parents."""
    return {name: None if v == "" else [] if v in ([""], [0]) else v for name, v in edit.items()}


def read_prompt(text: str) -> str:
    """`-` stands for standard input. A byte-order mark and CRLF line ends are normalised."""
    if text == "-":
        return read_text(sys.stdin.fileno(), "Standard input")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_text(source: str | int, name: str) -> str:
    """Reads UTF-8 text from a path or a file descriptor."""
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, str)) as file:
            text = file.read(_MAX_READ + 1)
    except UnicodeDecodeError:
        raise Invalid("not_utf8", f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise Invalid("bad_file", f"{name} cannot be read: {error.strerror}.") from None
    if len(text) > _MAX_READ:
        raise TooLarge("text_too_large", f"{name} can have at most {_MAX_READ >> 20} MiB.")
    return text


def _open_cards(incomplete: str) -> list[tuple[str, str]]:
    try:
        cards = list(Client().each("/api/cards", state=OPEN_STATES, brief=True))
    except (NoServer, UserError):
        return []
    return [(str(card["id"]), card["title"]) for card in cards if str(card["id"]).startswith(incomplete)]


OPEN_STATES = ("asking", "tripped", "review", "running", "starting", "ready", "paused", "draft")
"""What needs a person comes first."""
PromptText = Annotated[
    str, typer.Argument(metavar="PROMPT", help="What to do; - reads it from standard input.")
]
CardId = Annotated[int, typer.Argument(metavar="ID", autocompletion=_open_cards)]
CardIds = Annotated[list[int], typer.Argument(metavar="ID...", autocompletion=_open_cards)]
