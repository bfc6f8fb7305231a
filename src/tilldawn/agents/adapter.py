"""What the runner needs to know of any agent program."""

import itertools
import json
import re
import signal
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tilldawn.config.agents import AgentSettings
from tilldawn.core.errors import Conflict
from tilldawn.core.text import encodable, tail
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.sandbox.plan import McpServer, SandboxPlan
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.usage.meters import Meter

Json = dict[str, Any]
TOOL_TIMEOUT = 24 * 3600
"""Long, since a tool call may wait its turn at a lock."""
_WARNING = re.compile(r"warn|deprecat|notice", re.I)


@dataclass(frozen=True)
class Invocation:
    """Everything that an adapter needs to build an agent program's command line."""

    model: str | None
    settings: AgentSettings
    env: dict[str, str]
    """Of the program itself."""
    folder: Path
    origin: Path | None
    """The user's own checkout."""
    own_folder: Path
    """For the program's settings on this card. Sandboxed code cannot see it."""
    sandboxed_folder: Path
    """The same for a program that is sandboxed whole. Only its own sandbox shows it."""
    card_home: Path
    """The home folder in all sandboxes of the card."""
    sandbox: SandboxPlan | None
    servers: dict[str, McpServer]
    session: str | None = None
    trust_folder: bool = True
    """False once the folder's own settings for the program are no longer those that the user committed."""
    planted: list[Path] = field(default_factory=list)
    """Those settings, if the program works for a person or a reviewer, who must not get them."""
    allowance: Allowance = field(default_factory=Allowance)
    counted: Usage = field(default_factory=Usage)
    """What the session has used so far."""


@dataclass(frozen=True)
class AgentExit:
    """How an agent's process ended, as its adapter classifies it."""

    outcome: Outcome
    error: str | None = None
    resets_at: float | None = None
    held_model: str | None = None
    is_unknown_api_error: bool = False
    rejects_session: bool = False
    used_allowance: bool = False


@dataclass
class Entry:
    """One item of a transcript."""

    kind: Literal["message", "tool", "result", "error", "retry", "output", "stderr", "note"]
    text: str

    def __post_init__(self) -> None:
        self.text = encodable(self.text)


def parse_event(text: str) -> Json | None:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def stdio_servers(configured: Json, env: Mapping[str, str], checkout: Path | None) -> dict[str, McpServer]:
    """They run outside the sandbox, so they start in the user's checkout and not in the card's folder."""

    def expand(text: str) -> str:
        return re.sub(r"\$\{(\w+)(?::-(.*?))?\}", lambda found: env.get(found[1]) or found[2] or "", text)

    return {
        name: McpServer(
            [*map(expand, [server["command"], *server.get("args", [])])],
            {**env, **{key: expand(value) for key, value in server.get("env", {}).items()}},
            server.get("cwd") or str(checkout or Path.home()),
        )
        for name, server in configured.items()
        if "command" in server
    }


def text_of(value: object) -> str:
    """Raises `TypeError` unless a field of an event is text."""
    if not isinstance(value, str):
        raise TypeError("text was expected")
    return tail(value)


class OutputParser:
    """Reads one process's output. This base class understands plain text."""

    def __init__(self, meter: Meter | None = None) -> None:
        self.meter = meter or Meter()
        self.session: str | None = None
        self.tool_calls: int | None = None
        self.summary: str | None = None
        self.concluded = False
        """The program has printed its result, even if its process is still alive."""
        self.was_waiting = False
        """It was stopped while it waited to repeat a request that had failed."""
        self.stdout: deque[str] = deque(maxlen=40)
        self.stderr: deque[str] = deque(maxlen=10)

    def feed(self, channel: str, text: str) -> None:
        if channel == "note" or not text.strip():
            return
        if channel == "err":
            self.stderr.append(text)
        elif channel != "out" and (event := parse_event(text)) is not None:
            # Programs add shapes with every release; one odd event must not lose the run.
            for read in (self.meter.feed, self.on_event):
                with suppress(LookupError, TypeError, AttributeError):
                    read(event)
        else:
            self.stdout.append(text)

    def on_event(self, event: Json) -> None:
        """Takes in one line of structured output."""

    def usage(self, earlier: Usage) -> Usage:
        """What this process alone has used. A program's own totals include the `earlier` runs."""
        cost = self.meter.cost_usd
        return Usage(tokens=self.meter.tokens or None, cost_usd=cost, is_estimate=cost is not None)

    def last_output(self) -> str | None:
        only_warned = all(_WARNING.search(line) for line in self.stderr)
        said = list(self.stdout)[-10:] if only_warned and self.stdout else self.stderr
        return tail("\n".join(said)) or None

    def classify(self, exit_code: int, now: float) -> AgentExit:
        if exit_code == 0:
            return AgentExit(Outcome.FINISHED)
        outcomes = {75: Outcome.TRANSIENT, 126: Outcome.FATAL, 127: Outcome.FATAL}
        return AgentExit(outcomes.get(exit_code, Outcome.ERROR), self.last_output())


class Adapter(ABC):
    """Knows one agent program: its arguments, environment, output and skills."""

    kind: str
    min_version: str | None = None
    """The oldest release on which the safeguards are known to work."""
    model_aliases: tuple[str, ...] = ()
    """Short names that it resolves to a model with a price."""
    limits_its_cost = False
    """It can be told to stop at a cost, and needs no price list for that."""
    own_settings: tuple[str, ...] = ()
    """Paths in a project through which it can be made to run code outside its sandbox."""
    progress: str | None = None
    """Matches output that shows progress; None if all output does.

    Its group `final` matches the result, `declared` a call of `finish` or `ask`, and `busy` and `idle`
    whether background tasks are running. From `model` to `tool`, busy processes are no progress.
    """
    stop_signal = signal.SIGTERM
    is_sandboxed_whole = False
    """If not, the program stays outside with its login, and only its tools are sandboxed."""

    @property
    def channel(self) -> str:
        """The name of its output in the log."""
        return self.kind if self.progress else "out"

    @abstractmethod
    def command(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        """The command line, and what to add to the environment. Its tools must run in the sandbox."""

    def terminal(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        """Like `command`, for its own terminal interface. It must load no settings that an agent wrote."""
        raise Conflict(
            "no_terminal", f"tilldawn knows no terminal interface of {invocation.settings.program}."
        )

    def widen(self, policy: SandboxPolicy, invocation: Invocation) -> SandboxPolicy:
        """Adds what the program itself needs in the sandbox."""
        return policy

    def clean_up(self, invocation: Invocation) -> None:
        """After its last process has ended. It may be called twice."""

    def mcp_servers(self, env: Mapping[str, str], checkout: Path | None) -> dict[str, McpServer]:
        """The servers in the user's own settings for the program, and in those of the user's checkout."""
        return {}

    def login_files(self, settings: AgentSettings, env: Mapping[str, str]) -> list[Path]:
        return []

    def login_keys(self, settings: AgentSettings, env: Mapping[str, str]) -> list[str]:
        """The values of the variables that its settings name as keys, whatever they are called."""
        return []

    def session_folder(self, env: Mapping[str, str]) -> str | None:
        """Where it records its usage, if not in its output."""
        return None

    def default_model(self, settings: AgentSettings, env: Mapping[str, str]) -> str | None:
        """The model of a card that names none, if the settings tell."""
        pairs = itertools.pairwise(settings.args)
        return next((value for flag, value in pairs if flag in ("-m", "--model")), None)

    def parser(self) -> OutputParser:
        return OutputParser()

    def entries(self, event: Json) -> Iterator[Entry]:
        yield from ()

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        return []

    def list_skills(self) -> list[str] | None:
        """Arguments that make it name its built-in skills without calling the model."""
        return None

    def listed_skills(self, event: Json) -> list[str]:
        return []
