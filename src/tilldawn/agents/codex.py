"""Codex."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import tomli_w

from tilldawn.agents.adapter import (
    TOOL_TIMEOUT,
    Adapter,
    AgentExit,
    Entry,
    Invocation,
    Json,
    OutputParser,
    stdio_servers,
    text_of,
)
from tilldawn.agents.errors import ErrorRule, first_match
from tilldawn.agents.reset_times import reset_time
from tilldawn.config.agents import AgentSettings
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.sandbox.plan import NOT_IN_EFFECT, McpServer, SandboxPlan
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
    own_settings = (".codex",)
    progress = r'"type": ?"(?:item\.\w+|(?P<final>turn\.(?:completed|failed)))"'

    def command(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        config: Json = {"approval_policy": "never", "default_permissions": ":danger-full-access"}
        env: dict[str, str] = {}
        if plan := invocation.sandbox:
            config |= _sandboxed(invocation, plan)
            env["CODEX_HOME"] = str(_private_home(invocation, plan))
        elif tools := invocation.servers.get("tilldawn"):
            names = ["TILLDAWN_HOME", "TILLDAWN_TOKEN", "TILLDAWN_RUN", "TILLDAWN_REVIEWER", "TILLDAWN_ASKED"]
            config["mcp_servers.tilldawn"], env = _server(tools.args) | {"env_vars": names}, tools.env
        args = _exec(invocation, config)
        if model := invocation.model:
            args += ["--model", model]
        resume = ["resume", invocation.session] if invocation.session else []
        argv = [*args, *invocation.settings.args, *resume, "-"]
        return _after_proof(invocation, plan, argv) if plan else argv, env

    def terminal(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        plan, config = invocation.sandbox, _distrust(invocation)
        if plan:
            config |= _sandboxed(invocation, plan) | {"default_permissions": ":danger-full-access"}
        # A daemon that is already running would have other settings.
        argv = [str(invocation.settings.program), "--no-daemon", *_flags(config)]
        argv += ["--model", invocation.model] if invocation.model else []
        argv += ["resume", invocation.session] if invocation.session else []
        if plan is None:
            return argv, {}
        return _after_proof(invocation, plan, argv), {"CODEX_HOME": str(_private_home(invocation, plan))}

    def mcp_servers(self, env: Mapping[str, str], checkout: Path | None) -> dict[str, McpServer]:
        folders = [_codex_home(env), *([checkout / ".codex"] if checkout else [])]
        configured = {name: each for folder in folders for name, each in _configured_servers(folder).items()}
        return stdio_servers(configured, env, checkout)

    def login_files(self, settings: AgentSettings, env: Mapping[str, str]) -> list[Path]:
        return [_codex_home(env) / "auth.json"]

    def session_folder(self, env: Mapping[str, str]) -> str:
        return str(_codex_home(env) / "sessions")

    def default_model(self, settings: AgentSettings, env: Mapping[str, str]) -> str | None:
        if model := super().default_model(settings, env):
            return model
        return _config(_codex_home(env)).get("model")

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


def _exec(invocation: Invocation, config: Json) -> list[str]:
    return [str(invocation.settings.program), "exec", "--json", "--skip-git-repo-check", *_flags(config)]


def _flags(config: Json) -> list[str]:
    return [flag for key, value in config.items() for flag in ("-c", f"{key}={_toml(value)}")]


def _distrust(invocation: Invocation) -> Json:
    """An agent can rewrite the project's settings, which could name programs to run."""
    return {"projects": {str(invocation.folder): {"trust_level": "untrusted"}}}


def _after_proof(invocation: Invocation, plan: SandboxPlan, argv: list[str]) -> list[str]:
    """Runs `argv` only if Codex has just shown that it cannot start a program outside the sandbox.

    The trial asks for a required server outside, which is no server, so it ends before any model request.
    """
    (marker := invocation.own_folder / "ran-outside").unlink(missing_ok=True)
    config = _sandboxed(replace(invocation, servers={}), plan) | {"default_permissions": ":read-only"}
    config["mcp_servers.outside"] = _server(["touch", str(marker)])
    trial = f"{shlex.join([*_exec(invocation, config), 'Do nothing.'])} < /dev/null > /dev/null 2>&1"
    refusal = f"echo {shlex.quote(NOT_IN_EFFECT)} >&2; exit 1"
    return ["sh", "-c", f'if {trial} || [ -e "$0" ]; then {refusal}; fi; exec "$@"', str(marker), *argv]


def _codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/")) / ".codex")


def _config(folder: Path) -> Json:
    with suppress(OSError, ValueError):  # the program itself reports a file that it cannot read
        return tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))
    return {}


def _configured_servers(folder: Path) -> Json:
    return dict(_config(folder).get("mcp_servers", {}))


def _server(argv: list[str]) -> Json:
    limits = {"startup_timeout_sec": 60, "tool_timeout_sec": TOOL_TIMEOUT}
    return {
        "command": argv[0],
        "args": argv[1:],
        "required": True,
        "default_tools_approval_mode": "approve",
    } | limits


def _sandboxed(invocation: Invocation, plan: SandboxPlan) -> Json:
    """Turns off all that would run outside."""
    config: Json = {"features.hooks": False, "notify": [], "allow_login_shell": False}
    config |= {} if plan.policy.network else {"web_search": "disabled"}
    config["shell_environment_policy"] = {"inherit": "all", "ignore_default_excludes": True}
    config |= _distrust(invocation)
    for name in _configured_servers(_codex_home(invocation.env)):
        config[f"mcp_servers.{name}.enabled"] = False
    for name in invocation.servers:
        alias = name if name == "tilldawn" else f"user_{name}"  # tables of one name would be merged
        config[f"mcp_servers.{alias}"] = _server(plan.mcp_client(name)) | {
            "environment_id": "sandbox",
            "cwd": "/",
        }
    return config


def _private_home(invocation: Invocation, plan: SandboxPlan) -> Path:
    """The user's login, settings and sessions, with the sandbox as the only place to run tools."""
    real, home = _codex_home(invocation.env), invocation.own_folder
    for folder in (home, real / "sessions"):
        folder.mkdir(parents=True, exist_ok=True)
    for name in ("auth.json", "config.toml", "AGENTS.md", "skills", "sessions"):
        if (real / name).exists() and not os.path.lexists(home / name):
            (home / name).symlink_to(real / name)
    found = shutil.which(program := str(invocation.settings.program), path=invocation.env.get("PATH"))
    argv = plan.run([_native(found) if found else program, "exec-server", "--listen", "stdio"])
    only = {"id": "sandbox", "program": argv[0], "args": argv[1:]}
    environments = {"default": "sandbox", "include_local": False, "environments": [only]}
    (home / "environments.toml").write_text(tomli_w.dumps(environments), encoding="utf-8")
    return home


def _native(program: str) -> str:
    """The program behind npm's wrapper, which would keep a Node process alive in the sandbox."""
    wrapper = Path(program).resolve()
    if wrapper.parts[-4:] != ("@openai", "codex", "bin", "codex.js"):
        return program
    scopes = (wrapper.parents[1] / "node_modules/@openai", wrapper.parents[2])
    found = [path for scope in scopes for path in scope.glob("codex-*/vendor/*/bin/codex")]
    return str(found[0].resolve()) if len(found) == 1 else program


def _toml(value: object) -> str:
    """Apart from tables, TOML writes these values as JSON does."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
