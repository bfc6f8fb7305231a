"""Codex."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tilldawn.agents.adapter import (
    TOOL_TIMEOUT,
    Adapter,
    AgentExit,
    Entry,
    Invocation,
    Json,
    OutputParser,
    text_of,
)
from tilldawn.agents.errors import ErrorRule, first_match
from tilldawn.agents.reset_times import reset_time
from tilldawn.config.agents import AgentSettings
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.sandbox.policy import SandboxPolicy
from tilldawn.sandbox.wrappers import bwrap_with_devices
from tilldawn.usage.meters import CodexMeter, token_count

# The first match decides. Codex reports each kind of its `CodexErr` only as text.
ERRORS = (
    ErrorRule("stderr", r"no rollout found for thread", Outcome.ERROR, rejects_session=True),
    ErrorRule("message", r"usage limit", Outcome.LIMIT),
    ErrorRule(
        "message",
        r"out of credits|spend (cap|limit)|quota|billing|upgrade to Plus|\b40[123] [A-Z]|access denied"
        r"|deactivated|suspended|missing environment variable|not logged in|(sign|log) in again"
        r"|refresh token|access token|credential storage|must be verified",
        Outcome.DENIED,
    ),
    ErrorRule(
        "message", r"model.{0,80}(not found|does not exist|not supported)|model_not_found", Outcome.FATAL
    ),
    ErrorRule(
        "message",
        r"ran out of room|context.length.exceeded|encrypted.content|No tool (output|call) found"
        r"|required 'reasoning' item|Image poisoning|message size limit",
        Outcome.ERROR,
        rejects_session=True,
    ),
    ErrorRule("message", r"content.(filter|policy)|invalid.prompt|(cyber|bio).policy|flagged", Outcome.ERROR),
    ErrorRule(
        "message",
        r"\b(429|5\d\d) [A-Z]|rate limit|at capacity|capacity (is )?unavailable|high demand|overloaded"
        r"|stream disconnected|connection failed|error sending request|error while reading|timed out",
        Outcome.TRANSIENT,
    ),
    ErrorRule("stderr", r"Error loading config|codex-linux-sandbox was required", Outcome.DENIED),
)
_MODEL_LIMIT = re.compile(r"usage limit for (\S+?)\. Switch to another model")
_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")


class CodexParser(OutputParser):
    """Reads the output of `codex exec --json`."""

    def __init__(self) -> None:
        super().__init__(CodexMeter())
        self.tool_calls = 0
        self._failure: str | None = None
        self._retry: str | None = None
        self._total: int | None = None

    def feed(self, channel: str, text: str) -> None:
        if not (channel == "err" and text.startswith("Reading prompt from stdin")):
            super().feed(channel, text)

    def on_event(self, event: Json) -> None:
        match event["type"]:
            case "thread.started":
                self.session = text_of(event["thread_id"])
            case "error":
                self._retry = text_of(event["message"])
            case "item.completed" if event["item"]["type"] in _TOOLS:
                self.tool_calls, self._retry = (self.tool_calls or 0) + 1, None
            case "item.completed" if event["item"]["type"] == "agent_message":
                self.summary, self._retry = text_of(event["item"]["text"]), None
            case "turn.failed":
                self.concluded, self._failure = True, "The turn failed."  # if the event has no text
                self._failure = text_of(event["error"]["message"]) or self._failure
            case "turn.completed":
                self.concluded, self._failure = True, None
                # Cached tokens are already part of the input.
                self._total = sum(token_count(event["usage"], f"{way}_tokens") for way in ("input", "output"))

    def usage(self, earlier: Usage) -> Usage:
        """Without a session file, as with `--ephemeral`, only the turn's total is known."""
        if self.meter.tokens or self._total is None:
            return super().usage(earlier)
        before = earlier.tokens or 0
        return Usage(tokens=self._total - before if self._total >= before else self._total)

    def last_output(self) -> str | None:
        return self._retry or super().last_output()

    def classify(self, exit_code: int, now: float) -> AgentExit:
        if self.concluded and not self._failure:
            return AgentExit(Outcome.FINISHED)
        text = self._failure or self.last_output()
        stderr = "\n".join(self.stderr) if self.session is None else None
        if rule := first_match(ERRORS, {"message": self._failure, "stderr": stderr}):
            model = _MODEL_LIMIT.search(text or "")
            return AgentExit(
                rule.outcome,
                text,
                resets_at=reset_time(text, now) if rule.outcome is Outcome.LIMIT else None,
                held_model=model[1].lower() if model else None,
                rejects_session=rule.rejects_session,
            )
        if self._failure:
            return AgentExit(Outcome.ERROR, text, is_unknown_api_error=True)
        if exit_code == 2 and self.session is None:
            return AgentExit(Outcome.FATAL, self.last_output())
        return super().classify(exit_code, now) if exit_code else AgentExit(Outcome.ERROR, self.last_output())


class Codex(Adapter):
    """The adapter for Codex."""

    kind = "codex"
    min_version = "0.177.4"
    sandbox_needs = ("bwrap",)
    own_settings = (".codex",)
    progress = r'"type": ?"(?:item\.\w+|(?P<final>turn\.(?:completed|failed)))"'

    def arguments(self, invocation: Invocation) -> list[str]:
        config: Json = {"approval_policy": "never", "default_permissions": ":danger-full-access"}
        if policy := invocation.policy:
            # Unlike `-s workspace-write`, a permission profile can hide a folder and keep /tmp closed.
            config |= {"default_permissions": "tilldawn", "permissions.tilldawn": _profile(policy)}
            config |= {"features.hooks": False} | ({} if policy.network else {"web_search": "disabled"})
        if not invocation.trust_folder:
            config["projects"] = {str(invocation.folder): {"trust_level": "untrusted"}}
        if invocation.tools:
            config["mcp_servers.tilldawn"] = {
                "command": invocation.tools[0],
                "args": invocation.tools[1:],
                "env_vars": list(invocation.tools_env),
                "required": True,
                "default_tools_approval_mode": "approve",
                "startup_timeout_sec": 60,
                "tool_timeout_sec": TOOL_TIMEOUT,
            }
        args = ["exec", "--json", "--skip-git-repo-check"]
        for key, value in config.items():
            args += ["-c", f"{key}={_toml(value)}"]
        if model := invocation.model:
            args += ["--model", model]
        resume = ["resume", invocation.session] if invocation.session else []
        return [*args, *invocation.settings.args, *resume, "-"]

    def environment(self, invocation: Invocation, env: Mapping[str, str]) -> dict[str, str]:
        if not (invocation.policy and invocation.policy.devices):
            return {}
        # A profile cannot name a device, but Codex builds its sandbox with the first `bwrap` on the PATH.
        script = bwrap_with_devices(
            invocation.scripts, invocation.policy, path := env.get("PATH", os.defpath)
        )
        return {"PATH": f"{script.parent}:{path}"}

    def session_folder(self, env: Mapping[str, str]) -> str:
        return str(_codex_home(env) / "sessions")

    def default_model(self, settings: AgentSettings, env: Mapping[str, str]) -> str | None:
        if model := super().default_model(settings, env):
            return model
        with suppress(OSError, ValueError, KeyError):
            return str(tomllib.loads((_codex_home(env) / "config.toml").read_text(encoding="utf-8"))["model"])
        return None

    def parser(self) -> OutputParser:
        return CodexParser()

    def entries(self, event: Json) -> Iterator[Entry]:
        item = event.get("item", {})
        match event["type"], item.get("type"):
            case "error", _ if event["message"].startswith("Reconnecting"):
                yield Entry("retry", event["message"])
            case "turn.failed", _:
                yield Entry("error", event["error"]["message"])
            case "item.started", "command_execution":
                yield Entry("tool", item["command"])
            case "item.started", "mcp_tool_call":
                yield Entry("tool", f"{item['tool']}: {json.dumps(item['arguments'])}")
            case "item.completed", "command_execution":
                yield Entry("result", item["aggregated_output"])
            case "item.completed", "mcp_tool_call":
                parts = [part.get("text", "") for part in (item["result"] or {}).get("content", [])]
                yield Entry("result", "\n".join(parts) or (item["error"] or {}).get("message", ""))
            case "item.completed", "file_change":
                yield from (
                    Entry("tool", f"{change['kind']}: {change['path']}") for change in item["changes"]
                )
            case "item.completed", "agent_message":
                yield Entry("message", item["text"])
            case "item.completed", "error":
                yield Entry("stderr", item["message"])

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        home = Path(env.get("HOME", "/"))
        own = _codex_home(env) / "skills"
        return [
            folder / ".agents/skills",
            folder / ".codex/skills",
            home / ".agents/skills",
            own,
            own / ".system",
        ]


def _codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/")) / ".codex")


def _profile(policy: SandboxPolicy) -> Json:
    filesystem = {":root": "read"} | {str(path): "write" for path in policy.writable}
    filesystem |= {str(path): "deny" for path in policy.hidden}
    return {"filesystem": filesystem, "network": {"enabled": policy.network}}


def _toml(value: object) -> str:
    """Apart from tables, TOML writes these values as JSON does."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
