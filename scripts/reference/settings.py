"""Settings, from their models. A field's docstring is its description."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scripts.reference.limits import bound
from scripts.reference.markdown import default, table
from tilldawn.config import Settings
from tilldawn.config.agents import AgentSettings
from tilldawn.config.reload import RELOADED
from tilldawn.core.fields import Duration


def render() -> str:
    sections = {
        name: type(field.default)
        for name, field in Settings.model_fields.items()
        if isinstance(field.default, BaseModel)
    }
    top = [
        (name, value, text + " Needs a restart." * _needs_restart(name))
        for name, value, text in _rows(Settings)
        if name not in ("`agents`", "`projects`")
    ]
    parts = [f"## Top level\n\n{table(['Setting', 'Default', 'Meaning'], top)}"]
    for name, model in ({"agents.NAME": AgentSettings} | sections).items():
        about = inspect.getdoc(model) + " Changes need a restart." * _needs_restart(name)
        parts.append(
            f"## `[{name}]`\n\n{about}\n\n"
            + table(["Setting", "Default", "Meaning"], _rows(model, f"{name}."))
        )
    return "\n\n".join(parts)


def _needs_restart(name: str) -> bool:
    return name.strip("`").partition(".")[0] not in RELOADED


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    described = _docstrings(model)
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from () if model is Settings else _rows(type(field.default), f"{prefix}{name}.")
            continue
        if name not in described:
            raise LookupError(f"{model.__name__}.{name} needs a docstring, for the manual.")
        is_counted = get_origin(field.annotation) is list or field.annotation is int
        most = bound(field) if is_counted and name != "port" else None
        text = described[name] + (f" At most {most:,.0f}." if most else "")
        yield f"`{prefix}{name}`", default(field.default, _is_duration(field)), text


def _is_duration(field: FieldInfo) -> bool:
    return Duration.__metadata__[0] in field.metadata


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    statements = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: text.value.value
        for field, text in pairwise(statements)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
