"""Commands and their flags, from the command line's own definitions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import typer

from scripts.reference.markdown import codes, prose, table
from tilldawn.cli import build
from tilldawn.options.declaration import GROUPS


def command_line() -> Any:
    return typer.main.get_command(build())


def render() -> str:
    panels, groups = defaultdict(dict), {}
    for name, command in command_line().commands.items():
        if hasattr(command, "commands"):
            groups[f"`{name}`"] = {f"{name} {verb}": each for verb, each in command.commands.items()}
        else:
            panels[command.rich_help_panel or "Other"][name] = command
    return "\n\n".join(_section(title, commands) for title, commands in (panels | groups).items())


def _section(title: str, commands: dict[str, Any]) -> str:
    explained = set[tuple[str, str]]()
    rows = [row for name, command in commands.items() for row in _rows(name, command, explained)]
    return f"## {title}\n\n{table(['Command', 'Does'], rows)}"


def is_card_option(parameter: Any) -> bool:
    return getattr(parameter, "rich_help_panel", None) in GROUPS


def flag(option: Any) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    return names if option.is_flag else f"{names} {_placeholder(option)}"


def _placeholder(parameter: Any) -> str:
    return parameter.metavar or "|".join(getattr(parameter.type, "choices", ())) or parameter.name.upper()


def _rows(name: str, command: Any, explained: set[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """A flag that the section has `explained` already is only named."""
    usage, options = [name], []
    for each in command.params:
        if each.param_type_name == "argument":
            word = _placeholder(each)
            usage.append(word if each.required or word.startswith("[") else f"[{word}]")
        elif not (is_card_option(each) or each.hidden or each.opts == ["--json"]):
            usage += [flag(each)] * each.required
            options.append((flag(each), prose(each.help or "")))
    usage += ["[card options]"] * any(map(is_card_option, command.params))
    known = codes(each[0].split()[0].rstrip(",") for each in options if each in explained)
    yield f"**`{' '.join(usage)}`**", prose(command.help) + f" As above: {known}." * bool(known)
    yield from ((f"&emsp;`{each[0]}`", each[1]) for each in options if each not in explained)
    explained.update(options)
