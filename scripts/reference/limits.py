"""Limits. In `limits.md`, `{api.sizes.MAX_BODY:bytes}` stands for that constant, or that field's bound."""

import pkgutil
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from tilldawn.core.clock import format_duration

_BOUNDS = ("maxItems", "maxProperties", "maxLength", "maximum", "le")


def render() -> str:
    template = Path(__file__).with_suffix(".md").read_text()
    return re.sub(r"\{([\w.]+)(?::(\w+))?\}", lambda m: _FORMATS[m[2]](_value(m[1])), template)


def bound(field: Any) -> float | None:
    """The largest value or length that a field or a field type accepts."""
    kind = Annotated[field.annotation, None, *field.metadata] if isinstance(field, FieldInfo) else field
    schema = TypeAdapter(list[kind]).json_schema()["items"]
    return next((each[key] for each in schema.get("anyOf", [schema]) for key in _BOUNDS if key in each), None)


def _value(path: str) -> float:
    owner, _, name = f"tilldawn.{path}".rpartition(".")
    holder = pkgutil.resolve_name(owner)
    found = getattr(holder, "model_fields", {}).get(name) or getattr(holder, name)
    if (value := found if isinstance(found, int | float) else bound(found)) is None:
        raise LookupError(f"{path} has no bound.")
    return value


def _bytes(size: int) -> str:
    shift, unit = next(each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB")) if size >> each[0])
    return f"{size / (1 << shift):g} {unit}"


_FORMATS = {None: "{:,.0f}".format, "bytes": _bytes, "time": format_duration}
