"""The models that validate card options, built from their declaration."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, create_model, model_validator

from tilldawn.core.amounts import parse_dollars, parse_tokens
from tilldawn.core.errors import Invalid, TooLarge
from tilldawn.core.fields import (
    MAX_ID,
    MAX_LIST,
    NUMERIC,
    Command,
    Id,
    Line,
    LocalPath,
    Model,
    Name,
    Period,
    Shape,
    from_text,
    storable,
)
from tilldawn.core.hosts import grantable
from tilldawn.options.declaration import (
    RUN_OPTIONS,
    Kind,
    Option,
    OwnFields,
    RunFields,
    StartFields,
    declared,
)

MAX_PROMPT = 1 << 20


def _within_limit(text: str) -> str:
    if len(text.encode()) > MAX_PROMPT:
        raise TooLarge(
            "prompt_too_large", "A prompt can have at most 1 MiB. Name a file that holds the rest."
        )
    if not text.strip():
        raise ValueError("the text is blank")
    return storable(text)


Prompt = Annotated[str, StringConstraints(min_length=1), AfterValidator(_within_limit)]
Priority = Annotated[int, Field(ge=-1_000_000, le=1_000_000), NUMERIC]
Author = Annotated[Name, Shape(r"^[^<>]*\w[^<>]*<[^<>]*>$", "write it as NAME <EMAIL>")]
Parents = Annotated[list[Id], Field(max_length=MAX_LIST)]
Dollars = Annotated[float, Field(gt=0, le=1e9), NUMERIC, from_text(parse_dollars)]
Tokens = Annotated[int, Field(gt=0, le=MAX_ID), NUMERIC, from_text(parse_tokens)]
# Never a leading dash, so that a program cannot take one for a flag.
Word = Annotated[
    str,
    StringConstraints(max_length=200),
    Shape(r"^\w[\w.:@/\[\]+-]*$", "use letters and digits, and after the first also _ . : @ / [ ] + -"),
]


_TYPES: dict[Kind, Any] = {
    "flag": bool,
    "name": Name,
    "word": Word,
    "command": Command,
    "duration": Period,
    "path": LocalPath,
    "absolute path": LocalPath,
    "relative path": Line,
    "priority": Priority,
    "card": Id,
    "author": Author,
    "host": Annotated[str, AfterValidator(grantable)],
    "variable": Annotated[str, Shape(r"^[A-Za-z_]\w{0,200}$", "give a variable's name, without its value")],
}


def _field(option: Option) -> tuple[Any, Any]:
    kind: Any = Literal[option.choices] if option.choices else _TYPES[option.kind]
    default = False if option.kind == "flag" else option.default
    if option.max_items:
        return list[kind], Field([], max_length=option.max_items, description=option.help)
    return kind | None if default is None else kind, Field(default, description=option.help)


def _model(fields: type) -> Any:
    definitions: dict[str, Any] = {name: _field(option) for name, option in declared(fields).items()}
    return create_model(fields.__name__, __base__=Model, **definitions)


if TYPE_CHECKING:
    _Run = RunFields
    _Start = StartFields
    _Own = OwnFields
else:
    _Run, _Start, _Own = map(_model, (RunFields, StartFields, OwnFields))


class RunOptions(_Run, Model):
    """How a card is run."""

    @property
    def sandbox_grants(self) -> dict[str, Any]:
        """The grants that change what its commands can reach."""
        grants = {name for name, option in RUN_OPTIONS.items() if option.is_grant} - {"pr", "auto_merge"}
        return self.model_dump(include=grants)

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.agent and self.run:
            raise ValueError("give either an agent or a command to run, not both")
        return self


@lru_cache(maxsize=128)
def parse_run_options(stored: str) -> RunOptions:
    """From JSON. A card is loaded many times, and many cards have the same options."""
    return RunOptions.model_validate(json.loads(stored))


class CardDefaults(RunOptions, _Start):
    """The options that a project can give to all of its cards."""


class NewCard(CardDefaults, _Own):
    """A request for a card."""

    prompt: Prompt


class CardEdit(RunOptions):
    """Only the fields that are given change; null clears a command."""

    prompt: Prompt = ""
    title: Name = ""
    priority: Priority = 0
    after: Parents = []
    repo: Line = ""
    base: Name = ""


def replaced_by(changes: Mapping[str, Any]) -> tuple[str, ...]:
    """The options that an edit clears, unless it gives them too, by naming an agent or a command."""
    if changes.get("run"):
        return "agent", "model", "fallback", "skills"
    return ("run",) if changes.get("agent") else ()


def check_paths(options: RunOptions) -> None:
    def paths(kind: str) -> list[str]:
        values = [getattr(options, name) for name, option in RUN_OPTIONS.items() if option.kind == kind]
        return [path for value in values if value for path in ([value] if isinstance(value, str) else value)]

    for path in paths("absolute path"):
        if not PurePosixPath(path).is_absolute():
            raise Invalid("bad_path", f"A granted path must be absolute: {path}")
    for path in paths("relative path"):
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise Invalid("bad_path", f"This path must be relative to the repository's top: {path}")
