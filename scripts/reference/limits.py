"""Limits. In `limits.md`, `{api.sizes.MAX_BODY:bytes}` stands for that constant, or that field's bound.

`{text/Markdown.tsx#MAX_LENGTH}` stands for a constant of the page.
"""

import pkgutil
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from tilldawn.core.clock import format_duration

_BOUNDS = ("maxItems", "maxProperties", "maxLength", "maximum", "le")
_PAGE = Path(__file__).parents[2] / "ui/src"
_LONGEST_SHAPE = 2000


def render() -> str:
    template = Path(__file__).with_suffix(".md").read_text()
    return re.sub(r"\{([\w./#]+)(?::(\w+))?\}", lambda m: _text(m[1], m[2]), template)


def bound(field: Any) -> float | None:
    """The largest value or length that a field or a field type accepts."""
    return next((each[key] for each in _schemas(field) for key in _BOUNDS if key in each), None)


def _schemas(field: Any) -> list[dict[str, Any]]:
    kind = Annotated[field.annotation, None, *field.metadata] if isinstance(field, FieldInfo) else field
    schema = TypeAdapter(list[kind]).json_schema()["items"]
    return schema.get("anyOf", [schema])


def _text(path: str, form: str | None) -> str:
    found = _find(path)
    if form == "least":
        [least] = (each.ge for each in FieldInfo.from_annotation(found).metadata if hasattr(each, "ge"))
        return _FORMATS[None](least)
    value = found if isinstance(found, int | float) else bound(found) or _longest_match(found)
    if value is None:
        raise LookupError(f"{path} has no bound.")
    return _FORMATS[form](value)


def _find(path: str) -> Any:
    if "#" in path:
        file, _, name = path.partition("#")
        if not (found := re.search(rf"\bconst {name} = ([\d_]+);", (_PAGE / file).read_text())):
            raise LookupError(f"ui/src/{file} has no number called {name}.")
        return int(found[1])
    owner, _, name = f"tilldawn.{path}".rpartition(".")
    holder = pkgutil.resolve_name(owner)
    return getattr(holder, "model_fields", {}).get(name) or getattr(holder, name)


def _longest_match(field: Any) -> int | None:
    """For a text whose length only its pattern bounds."""
    patterns = [each["pattern"] for each in _schemas(field) if "pattern" in each]
    lengths = [n for each in patterns for n in range(_LONGEST_SHAPE + 1) if re.fullmatch(each, "a" * n)]
    return None if not lengths or _LONGEST_SHAPE in lengths else max(lengths)


def _bytes(size: int) -> str:
    shift, unit = next(each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB")) if size >> each[0])
    return f"{size / (1 << shift):g} {unit}"


_FORMATS = {None: "{:,.0f}".format, "bytes": _bytes, "time": format_duration}
