"""Commands and their flags, from the command line's own definitions."""

from collections.abc import Iterator
from typing import Any

import typer

from scripts.reference.markdown import prose, table
from tilldawn.cli import build
from tilldawn.options.declaration import GROUPS


def command_line() -> Any:
    return typer.main.get_command(build())


def render() -> str:
    groups, panels = {}, dict[str, list[tuple[str, str]]]()
    for name, command in command_line().commands.items():
        if hasattr(command, "commands"):
            groups[name] = command
        else:
            panels.setdefault(command.rich_help_panel or "Other", []).extend(_rows(name, command))
    sections = [f"## {panel}\n\n{table(['Command', 'Does'], rows)}" for panel, rows in panels.items()]
    for name, group in groups.items():
        rows = [row for verb, command in group.commands.items() for row in _rows(f"{name} {verb}", command)]
        sections.append(f"## `{name}`\n\n{table(['Command', 'Does'], rows)}")
    return "\n\n".join(sections)


def is_card_option(parameter: Any) -> bool:
    return getattr(parameter, "rich_help_panel", None) in GROUPS


def flag(option: Any) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    return names if option.is_flag else f"{names} {_placeholder(option)}"


def _placeholder(parameter: Any) -> str:
    return parameter.metavar or "|".join(getattr(parameter.type, "choices", ())) or parameter.name.upper()


def _rows(name: str, command: Any) -> Iterator[tuple[str, str]]:
    usage, options = [name], []
    for each in command.params:
        if each.param_type_name == "argument":
            word = _placeholder(each)
            usage.append(word if each.required or word.startswith("[") else f"[{word}]")
        elif not (is_card_option(each) or each.hidden or each.opts == ["--json"]):
            usage += [flag(each)] * each.required
            options.append(each)
    usage += ["[card options]"] * any(map(is_card_option, command.params))
    yield f"**`{' '.join(usage)}`**", prose(command.help)
    for each in options:
        yield f"&emsp;`{flag(each)}`", prose(each.help or "")
