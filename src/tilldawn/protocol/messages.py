"""What server and runner say to each other. Any message may be repeated without harm.

`Stop`, and the `kind` and `version` of `Hello`, are the same in every release.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import cache
from typing import Annotated, Literal, TypeVar, cast

from pydantic import AfterValidator, Field

from tilldawn.core.fields import Model
from tilldawn.core.hosts import Host
from tilldawn.options.declaration import RUN_OPTIONS
from tilldawn.protocol.jobs import VERSION, AnyResult, Job, StepResult, StepSpec, Text
from tilldawn.protocol.usage import Allowance, Usage

R = TypeVar("R", bound=StepResult)
MAX_HOSTS = 1000
Hosts = Annotated[
    list[Annotated[str, AfterValidator(lambda text: str(Host.parse(text)))]], Field(max_length=MAX_HOSTS)
]


class Outcome(StrEnum):
    """How a job ended. docs/cards.md says what follows from each."""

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


class Allow(Model):
    """A live run's allowance, which may have been lowered since its start."""

    kind: Literal["allow"] = "allow"
    run: int
    allowance: Allowance


class Steer(Model):
    """Follow-ups for which a live run's agent is interrupted."""

    kind: Literal["steer"] = "steer"
    run: int
    follow_ups: tuple[tuple[int, str], ...]
    """Each with its number."""


class Stop(Model):
    """Tells a runner to stop a job."""

    kind: Literal["stop"] = "stop"
    run: int
    wrap_up: bool = False
    """Still check and score what the agent has done."""


class Ack(Model):
    """The run's ending is recorded, so the runner can forget it."""

    kind: Literal["ack"] = "ack"
    run: int


class ScoreRequest(Model):
    """The run's agent asks for a score."""

    kind: Literal["score_request"] = "score_request"
    run: int
    request: str


class ScoreAnswer(Model):
    """The reply to a `ScoreRequest`."""

    kind: Literal["score_answer"] = "score_answer"
    request: str
    text: str


class Capacity(Model):
    """What a runner offers. It is sent again when the runner's settings change."""

    kind: Literal["capacity"] = "capacity"
    slots: int
    labels: list[str] = []
    agents: list[str]
    options: list[str] = sorted(RUN_OPTIONS)
    steps: list[str] = Field(default_factory=lambda: sorted(StepSpec.kinds))
    """With `options`, what it can carry out."""


class Hello(Model):
    """A runner's first message on each connection."""

    kind: Literal["hello"] = "hello"
    version: int = VERSION
    capacity: Capacity
    runs: list[int]
    """The runs that this runner holds, live or ended."""


class JobReport(Model):
    """The fields that `Progress` and `Ended` share."""

    run: int
    seconds: float = 0
    """How long the run has worked; time asleep or waiting for the server is left out."""
    agent_started_at: float | None = None
    agent_seconds: float = 0
    tool_calls: int | None = None
    """Completed ones; None for a plain command."""
    usage: Usage = Usage()
    follow_ups_heard: int = 0
    """The number of the last follow-up that a `Steer` has brought to the agent."""
    worktree: str | None = None
    git_dir: str | None = None
    fetched_base: str | None = None
    """The commit that `Source.fetch` gave."""


class Progress(JobReport):
    """The state of a live job, sent every few seconds and at each change."""

    kind: Literal["progress"] = "progress"


class Ended(JobReport):
    """A job's last report, with the result of each step that ran."""

    kind: Literal["ended"] = "ended"
    at: float
    outcome: Outcome
    """The runner says `finished` for any clean ending; the board decides whether that is enough."""
    error: Text | None = None
    """In the program's own words."""
    ending: Text = ""
    """How it ended, for when it said nothing."""
    stopped_by: Literal["allowance", "disk", "memory", "upgrade"] | None = None
    """Why the runner stopped the job without being asked."""
    results: list[AnyResult] = Field(default=[], max_length=100)
    used_hosts: Hosts = []
    """Those that a setup on the user's own commit has reached, or is set to use."""
    blocked_hosts: Hosts = []

    def all(self, kind: type[R]) -> list[R]:
        return [result for result in self.results if isinstance(result, kind)]

    def last(self, kind: type[R]) -> R:
        return last_result(self.results, kind)


def last_result(results: Sequence[StepResult], kind: type[R]) -> R:
    """If no such step has run, a result with its defaults."""
    for each in reversed(results):
        if kind in type(each).__mro__:  # `isinstance` is slow on pydantic's classes
            return cast(R, each)
    return cast(R, _default_result(kind))


@cache
def _default_result(kind: type[StepResult]) -> StepResult:
    return kind.model_validate({})


ToRunner = Job | Allow | Steer | Stop | Ack | ScoreRequest
ToServer = Hello | Capacity | Progress | Ended | ScoreAnswer
SendToRunner = Callable[[ToRunner], None]
SendToServer = Callable[[ToServer], None]
