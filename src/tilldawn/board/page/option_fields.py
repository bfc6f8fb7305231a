"""The declaration of the card options, as the page's form needs it."""

from functools import cache
from typing import Any, Literal

from tilldawn.config import Settings
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.options.declaration import OPTIONS, Option
from tilldawn.options.models import CardEdit, NewCard

Input = Literal["text", "lines", "path", "number", "card", "duration", "checkbox"]

_INPUTS: dict[str, Input] = {
    "flag": "checkbox",
    "command": "lines",
    "duration": "duration",
    "priority": "number",
    "card": "card",
    "path": "path",
    "absolute path": "path",
    "relative path": "path",
}


class OptionField(Model):
    """One card option: how it is typed, and when it may be given."""

    name: str
    label: str
    help: str
    group: str
    flag: str
    input: Input
    is_list: bool
    values: list[str]
    """Not empty if only these are allowed."""
    default: float | str | None
    is_grant: bool
    is_editable: bool
    needs_repository: bool
    on_in: list[str] = []
    """For a checkbox: the projects whose default is on."""


def option_fields(principal: Principal, settings: Settings) -> list[OptionField]:
    projects = {name: each for name, each in settings.projects.items() if principal.sees(name)}

    def on_in(option: str) -> list[str]:
        return [name for name, defaults in projects.items() if getattr(defaults, option, None) is True]

    return [field.model_copy(update={"on_in": on_in(field.name)}) for field in _declared()]


@cache
def _declared() -> list[OptionField]:
    schemas = NewCard.model_json_schema()["properties"]
    return [_field(name, option, schemas[name]) for name, option in OPTIONS.items()]


def _field(name: str, option: Option, schema: dict[str, Any]) -> OptionField:
    return OptionField(
        name=name,
        label=option.label or name.replace("_", " ").capitalize(),
        help=option.help,
        group=option.group,
        flag=option.flag or f"--{name.replace('_', '-')}",
        input=_INPUTS.get(option.kind, "text"),
        is_list=bool(option.max_items),
        values=[value for each in schema.get("anyOf", [schema]) for value in each.get("enum", [])],
        default=option.default if isinstance(option.default, int | float | str) else None,
        is_grant=option.is_grant,
        is_editable=name in CardEdit.model_fields,
        needs_repository=option.needs_repository,
    )
