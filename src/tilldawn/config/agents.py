"""The `[agents.NAME]` settings, and which agents a machine has."""

import shutil
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Integer, Line, Model, Shape, storable
from tilldawn.core.hosts import grantable

BUILT_IN = ("claude", "codex", "gemini", "opencode", "copilot", "qwen")
"""In the order in which one is chosen as the default."""
Argument = Annotated[str, AfterValidator(storable)]
Variable = Annotated[str, Shape(r"^[^=\x00]+$", "a variable needs a name, without = in it")]


class AgentSettings(Model):
    """How to start one agent program."""

    kind: Literal["claude", "codex", "gemini", "opencode", "copilot", "qwen", "acp", "command"] | None = None
    """A built-in agent's name, `acp` or `command`. Not needed under a built-in name."""
    program: Line | None = None
    """A name or a path; by default, the kind."""
    args: list[Argument] = []
    """Added to the command line."""
    env: dict[Variable, Argument] = {}
    """Variables for the program, such as its API key."""
    sandbox: bool = True
    """With `false`, nothing of this agent's cards is sandboxed."""
    mcp: list[Annotated[str, Shape(r"^[\w-]{1,40}$", "give the server's name")]] = []
    """MCP servers from the program's own settings that its runs may use."""
    hosts: list[Annotated[str, AfterValidator(grantable)]] = []
    """More hosts that an ACP program itself needs."""
    login: list[Annotated[str, Shape(r"^~(/\.?[\w@+-][\w.@+ -]*)+$", "give a file as ~/PATH")]] = []
    """More files that an ACP program needs to log in."""
    limit: Integer | None = Field(default=None, ge=1)
    """At most this many runs at once, over all runners."""


def available(configured: Mapping[str, AgentSettings]) -> dict[str, AgentSettings]:
    """The configured agents and the built-in ones on the PATH, each with its kind and program."""
    found = {name: AgentSettings() for name in BUILT_IN if shutil.which(name)}
    return {name: _completed(name, agent) for name, agent in {**found, **configured}.items()}


def missing(name: str) -> AgentSettings:
    """For an agent that this machine no longer has, so that a run which it began can still be read."""
    return _completed(name, AgentSettings()) if name in BUILT_IN else AgentSettings()


def _completed(name: str, agent: AgentSettings) -> AgentSettings:
    kind = agent.kind or name
    if not agent.kind and name not in BUILT_IN:
        kinds = ", ".join(BUILT_IN)
        raise Invalid("bad_setting", f"Bad setting: agents.{name}.kind must be {kinds}, acp or command.")
    if kind not in BUILT_IN and not agent.program:
        raise Invalid("bad_setting", f"Bad setting: agents.{name}.program must name the program to run.")
    return agent.model_copy(update={"kind": kind, "program": agent.program or kind})
