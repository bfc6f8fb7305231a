"""Card options, from their declaration."""

from collections.abc import Iterator

from scripts.reference import commands
from scripts.reference.markdown import codes, prose, table
from tilldawn.options.declaration import GROUPS, OPTIONS, OwnFields, declared

_RULES = {
    "`tilldawn.toml` may set": lambda name, option: option.is_shared,
    "`[projects.NAME]` cannot set": lambda name, option: name in declared(OwnFields),
    "`edit` cannot change": lambda name, option: not option.is_editable,
    "An edit starts a new session": lambda name, option: option.starts_new_session,
    "Needs a repository": lambda name, option: option.needs_repository,
    "A card that an agent adds does not inherit": lambda name, option: not option.is_inherited,
}


def render() -> str:
    sections = [f"## {group}\n\n{table(['Flag', 'Field', 'Meaning'], _rows(group))}" for group in GROUPS]
    rules = [
        (rule, codes(name for name, option in OPTIONS.items() if applies(name, option)))
        for rule, applies in _RULES.items()
    ]
    return "\n\n".join([*sections, f"## Rules\n\n{table(['Rule', 'Fields'], rules)}"])


def _rows(group: str) -> Iterator[tuple[str, str, str]]:
    for each in commands.command_line().commands["add"].params:
        if getattr(each, "rich_help_panel", None) == group:
            option = OPTIONS.get(each.name)
            repeats = f" Repeatable, up to {option.max_items:,}." if option and option.max_items else ""
            flag = each.opts[0] if each.is_flag else commands.flag(each)
            yield f"`{flag}`", f"`{each.name}`" if option else "", prose(each.help) + repeats
