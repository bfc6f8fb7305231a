"""What a person can say about a card."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from tilldawn.amounts import parse_dollars, parse_tokens
from tilldawn.clock import HOUR, MINUTE
from tilldawn.errors import TooLarge
from tilldawn.fields import (
    LARGEST_ID,
    LARGEST_LIST,
    NUMERIC,
    Command,
    Id,
    Line,
    Model,
    Name,
    Period,
    Shape,
    from_text,
    storable,
)

LARGEST_PROMPT = 1 << 20


def _within_limit(text: str) -> str:
    if len(text.encode()) > LARGEST_PROMPT:
        raise TooLarge(
            "prompt_too_large", "A prompt can have at most 1 MiB. Name a file that holds the rest."
        )
    if not text.strip():
        raise ValueError("the text is blank")
    return storable(text)


Prompt = Annotated[str, StringConstraints(min_length=1), AfterValidator(_within_limit)]
Priority = Annotated[int, Field(ge=-1_000_000, le=1_000_000), NUMERIC]
Parents = Annotated[list[Id], Field(max_length=LARGEST_LIST)]
Dollars = Annotated[float, Field(gt=0, le=1e9), NUMERIC, from_text(parse_dollars)]
Tokens = Annotated[int, Field(gt=0, le=LARGEST_ID), NUMERIC, from_text(parse_tokens)]
# Never a leading dash, so that a program cannot take one for a flag.
Word = Annotated[
    str,
    StringConstraints(max_length=200),
    Shape(r"^\w[\w.:@/\[\]+-]*$", "use letters and digits, and after the first also _ . : @ / [ ] + -"),
]


class Recipe(Model):
    """How a card is run."""

    agent: Name | None = None
    run: Command | None = None
    model: Word | None = None
    skills: list[Word] = Field(default=[], max_length=50)
    setup: Command | None = None
    check: Command | None = None
    timeout: Period = 4 * HOUR
    stall: Period = 30 * MINUTE
    on: list[Name] = Field(default=[], max_length=50)
    keep_going: bool = False
    shift_only: bool = False
    score: Command | None = None
    lower_is_better: bool = False
    lock: Name | None = None
    protect: list[Line] = Field(default=[], max_length=100)
    network: bool = False
    writable: list[Line] = Field(default=[], max_length=50)
    devices: list[Line] = Field(default=[], max_length=50)
    pr: bool = False

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.agent and self.run:
            raise ValueError("give either an agent or a command to run, not both")
        return self


class CardDefaults(Recipe):
    """The options that a project can give to all of its cards."""

    base: Name | None = None
    priority: Priority = 0
    draft: bool = False


class NewCard(CardDefaults):
    prompt: Prompt
    title: Name | None = None
    repo: Line | None = None
    project: Name | None = None
    after: Parents = []
    key: Name | None = None


class CardEdit(Recipe):
    """Only the fields that are given change; null clears a command."""

    prompt: Prompt = ""
    title: Name = ""
    priority: Priority = 0
    after: Parents = []
