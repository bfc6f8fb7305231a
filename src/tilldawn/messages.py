"""What server and runner say to each other. Any message may be repeated without harm."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from tilldawn.fields import Model
from tilldawn.options import Recipe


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
    conversation: str | None = None
    counted: Usage = Usage()
    """What earlier runs of that conversation have used."""
    has_work: bool = False
    attachments: dict[str, str] = {}
    token: str | None = None
    score_base: bool = False
    budget_usd: float | None = None
    """What is left to spend, for a program that can stop itself."""
    deadline: float | None = None
    """When the agent is to stop and wrap up, even if no server is there to say so."""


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


class Hello(Model):
    kind: Literal["hello"] = "hello"
    slots: int
    labels: list[str] = []
    agents: list[str]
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
    resets_at: float | None = None
    summary: str | None = None
    conversation: str | None = None
    head: str | None = None
    changed: bool = False
    """This run changed something."""
    has_work: bool = False
    """The card's folder differs from how it began."""
    scores: list[Score] = []


ToRunner = Order | Stop | Receipt | Measure
ToServer = Hello | Progress | Ended | Measured
SendToRunner = Callable[[ToRunner], None]
SendToServer = Callable[[ToServer], None]
