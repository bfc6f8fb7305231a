"""What server and runner say to each other. Any message may be repeated without harm.

`Stop`, and the `kind` and `version` of `Hello`, are the same in every release.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from pydantic import field_serializer

from tilldawn.fields import Model
from tilldawn.options import Recipe

VERSION = 2
"""Of these messages, on the wire and in a run's files. A new card option needs no new version."""


class Outcome(StrEnum):
    FINISHED = "finished"
    UNFINISHED = "unfinished"
    FATAL = "fatal"
    ERROR = "error"
    STALLED = "stalled"
    TIMEOUT = "timeout"
    DENIED = "denied"
    LIMIT = "limit"
    TRANSIENT = "transient"
    LOST = "lost"
    STOPPED = "stopped"


FAILURES = frozenset({Outcome.FATAL, Outcome.ERROR, Outcome.STALLED, Outcome.TIMEOUT})


class Usage(Model):
    """None is unknown."""

    tokens: int | None = None
    cost_usd: float | None = None
    is_estimate: bool = False
    """The cost comes from the price list, not from the program."""

    def __add__(self, other: "Usage") -> "Usage":
        tokens = [usage.tokens for usage in (self, other) if usage.tokens is not None]
        costs = [usage.cost_usd for usage in (self, other) if usage.cost_usd is not None]
        return Usage(
            tokens=sum(tokens) if tokens else None,
            cost_usd=sum(costs) if costs else None,
            is_estimate=self.is_estimate or other.is_estimate,
        )


class Allowance(Model):
    """The most that one run may spend. None is no limit."""

    usd: float | None = None
    tokens: float | None = None

    def less(self, usage: Usage) -> "Allowance":
        return Allowance(
            usd=self.usd and max(0, self.usd - (usage.cost_usd or 0)),
            tokens=self.tokens and max(0, self.tokens - (usage.tokens or 0)),
        )


class Source(Model):
    """Where a card's worktree comes from."""

    repo: str
    base_commit: str
    branch: str
    fetch: str | None = None
    """A remote's branch. If `branch` is new, it is cut from this as it is then, not from `base_commit`."""
    merges: list[str] = []
    """Commits that the branch must hold before the agent starts, such as those of its parents."""


class Order(Model):
    """Start this run."""

    kind: Literal["order"] = "order"
    version: int = VERSION
    run: int
    card: int
    project: str
    title: str
    folder: str
    recipe: Recipe
    confined: bool
    may_run_free: bool = True
    """Whether a remote runner's own `sandbox = false` may apply."""
    source: Source | None = None
    prompt: str
    """Everything that a new conversation needs."""
    follow_up: str = ""
    """What is new, for a conversation that continues."""
    earlier_work: str = ""
    """What a new conversation is told of the card's earlier runs."""
    check_only: bool = False
    """The agent's work stands, and only the check has changed."""
    conversation: str | None = None
    counted: Usage = Usage()
    """What earlier runs of that conversation have used."""
    has_work: bool = False
    attachments: dict[str, str] = {}
    token: str | None = None
    score_base: bool = False
    allowance: Allowance = Allowance()
    deadline: float | None = None
    """When the agent is to stop and wrap up, even if no server is there to say so."""

    @field_serializer("recipe")
    def _only_options_in_use(self, recipe: Recipe) -> dict[str, object]:
        """So a runner that lacks an option can still take the cards that do not use it."""
        return recipe.model_dump(exclude_defaults=True)


class Allow(Model):
    """A live run's allowance, which may have been lowered since its start."""

    kind: Literal["allow"] = "allow"
    run: int
    allowance: Allowance


class Stop(Model):
    kind: Literal["stop"] = "stop"
    run: int
    wrap_up: bool = False
    """Still check and score what the agent has done."""


class Receipt(Model):
    """The run's ending is recorded, so the runner can forget it."""

    kind: Literal["receipt"] = "receipt"
    run: int


class Measure(Model):
    """The run's agent asks for a score."""

    kind: Literal["measure"] = "measure"
    run: int
    request: str


class Measured(Model):
    kind: Literal["measured"] = "measured"
    request: str
    text: str


class Capacity(Model):
    """What a runner offers. It is sent again when the runner's settings change."""

    kind: Literal["capacity"] = "capacity"
    slots: int
    labels: list[str] = []
    agents: list[str]
    options: list[str] = sorted(Recipe.model_fields)
    """The card options that it can carry out."""


class Hello(Model):
    kind: Literal["hello"] = "hello"
    version: int = VERSION
    capacity: Capacity
    runs: list[int]
    """The runs that this runner holds, live or ended."""


class Report(Model):
    run: int
    seconds: float = 0
    """How long the run has worked; time asleep or waiting for the server is left out."""
    agent_started_at: float | None = None
    agent_seconds: float = 0
    tool_calls: int | None = None
    """Completed ones; None for a plain command."""
    usage: Usage = Usage()
    worktree: str | None = None
    git_dir: str | None = None
    fetched_base: str | None = None
    """The commit that `Source.fetch` gave."""


class Progress(Report):
    kind: Literal["progress"] = "progress"


class Score(Model):
    commit: str | None
    value: float | None
    error: str | None = None
    of_base: bool = False


class Ended(Report):
    kind: Literal["ended"] = "ended"
    at: float
    outcome: Outcome
    """The runner says `finished` for any clean ending; the board decides whether that is enough."""
    exit_code: int | None = None
    error: str | None = None
    """The program's own words."""
    ending: str = ""
    """How it ended, for when it said nothing."""
    passed: bool | None = None
    """Whether the check passed; None if none ran."""
    check_fingerprint: str | None = None
    """Equal for failed checks whose masked output is equal."""
    missing_program: str | None = None
    """One that the check command names and the shell did not find."""
    resets_at: float | None = None
    held_model: str | None = None
    """The model or family that a limit or refusal concerns, if not all."""
    is_unknown_api_error: bool = False
    stopped_by: Literal["allowance", "disk", "memory", "upgrade"] | None = None
    """Why the runner stopped the run without being asked."""
    summary: str | None = None
    conversation: str | None = None
    head: str | None = None
    changed: bool = False
    """This run changed something."""
    has_work: bool = False
    """The card's folder differs from how it began."""
    scores: list[Score] = []


ToRunner = Order | Allow | Stop | Receipt | Measure
ToServer = Hello | Capacity | Progress | Ended | Measured
SendToRunner = Callable[[ToRunner], None]
SendToServer = Callable[[ToServer], None]
