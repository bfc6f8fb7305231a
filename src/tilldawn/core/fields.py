"""Field types for everything that people type: requests and settings."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainSerializer,
    StrictFloat,
    StringConstraints,
    Tag,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema

from tilldawn.core.clock import parse_duration, rfc3339
from tilldawn.core.errors import Invalid

MAX_ID = 2**53
MAX_LIST = 1000
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MESSAGES = {
    "extra_forbidden": "unknown key",
    "string_unicode": "the text is not UTF-8",
    "too_long": "give at most {max_length:,} items",
    "missing": "this is required",
    "string_too_short": "this cannot be blank",
    "string_too_long": "use at most {max_length:,} characters",
    "greater_than": "give more than {gt:,.15g}",
    "greater_than_equal": "give at least {ge:,.15g}",
    "less_than_equal": "give at most {le:,.16g}",
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "give a whole number"),
    **dict.fromkeys(("float_parsing", "float_type"), "give a number"),
}


class Model(BaseModel):
    """The base of immutable, validated data. A misspelt field is rejected, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def from_input(cls, given: object) -> Self:
        """For what a person sent, where the API does not validate it by itself."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise Invalid("invalid", describe(error.errors()), by_field(error.errors())) from None


@dataclass(frozen=True)
class Shape:
    """A regular expression constraint, with a readable error message in place of the pattern."""

    pattern: str
    advice: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return handler(schema) | {"pattern": self.pattern}

    def _check(self, text: str) -> str:
        if not re.fullmatch(self.pattern, text):
            raise ValueError(self.advice)
        return text


def storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot contain a NUL character")
    return text


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("Invalid duration. Use a number of seconds, or text such as 90s, 15m or 1h30m.")
    return parse_duration(value)


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def from_text(parse: Callable[[str], object]) -> BeforeValidator:
    """Lets a number also be given as text."""
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line that names the keys, and repeats no value: it may be a secret."""
    return "; ".join(f"{key}: {problem}" if key else problem for key, problem in by_field(errors).items())


def by_field(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The first few errors, under dotted keys such as `card.after.1`."""
    found: dict[str, str] = {}
    for error in list(errors)[:5]:
        key = ".".join(str(part)[:80] for part in error["loc"])
        if error["type"] in _MESSAGES:
            problem = _MESSAGES[error["type"]].format_map(error.get("ctx", {}))
        else:
            problem = error["msg"].removeprefix("Value error, ")
        found.setdefault(key, problem)
    return found


NUMERIC = BeforeValidator(_reject_bool)
"""Strict numbers would also refuse digits in a text, which is all that the environment and a URL have."""
Integer = Annotated[int, NUMERIC]
Id = Annotated[int, Field(ge=1, le=MAX_ID), NUMERIC]
ONE_LINE = Shape(r"^[^\x00-\x1f\x7f]*$", "write one line, without tabs or other control characters")
Name = Annotated[str, StringConstraints(min_length=1, max_length=200), ONE_LINE]
Line = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(storable)]
LocalPath = Annotated[Line, AfterValidator(os.path.expanduser)]
"""A path on the server's machine. A form has no shell that would expand its `~`."""
Command = Annotated[str, StringConstraints(min_length=1, max_length=30_000), AfterValidator(storable)]
Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=float | str)]
Period = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
"""A duration that cannot be zero."""
Deadline = Annotated[Name, Tag("text")] | Annotated[StrictFloat, Tag("seconds")]
"""For `parse_deadline`."""
Time = Annotated[
    float,
    PlainSerializer(rfc3339, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
"""Seconds since the epoch inside, RFC 3339 outside."""
