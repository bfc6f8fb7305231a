"""Field types for everything that people type: requests and settings."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
)

from tilldawn.clock import parse_duration, rfc3339
from tilldawn.errors import Invalid

LARGEST_ID = 2**53
LARGEST_LIST = 1000
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Model(BaseModel):
    """A misspelt field is refused, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def from_input(cls, given: object) -> Self:
        """For what a person sent, where the API does not validate it by itself."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise Invalid("invalid", describe(error.errors())) from None


def storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character")
    return text


def encodable(text: str) -> str:
    """File names and JSON can hold halves of characters, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("a duration is a number of seconds, or text such as 15m")
    return parse_duration(value)


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's findings as one line that names the keys, and repeats no value: it may be a secret."""
    lines = []
    for error in list(errors)[:5]:
        key = ".".join(str(part)[:80] for part in error["loc"])
        problem = "unknown key" if error["type"] == "extra_forbidden" else error["msg"]
        problem = problem.removeprefix("Value error, ")
        lines.append(f"{key}: {problem}" if key else problem)
    return "; ".join(lines)


Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Line = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(storable)]
Command = Annotated[str, StringConstraints(min_length=1, max_length=30_000), AfterValidator(storable)]
Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=float | str)]
Period = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
"""A duration that cannot be zero."""
Time = Annotated[
    float,
    PlainSerializer(rfc3339, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
"""Seconds since the epoch inside, RFC 3339 outside."""
