"""Claude Code."""

import json
import math
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tilldawn.agents import claude_sandbox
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
from tilldawn.agents.claude_sandbox import read_json
from tilldawn.agents.errors import ErrorRule, first_match
from tilldawn.agents.reset_times import reset_time
from tilldawn.config.agents import AgentSettings
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.sandbox.plan import McpServer
from tilldawn.usage.meters import ClaudeMeter, token_count

# The first match decides. The values of `error`, `startup_failure_reason` and `terminal_reason`, and the
# beginnings of the limit messages, are those that the Claude Agent SDK declares in its types.
ERRORS = (
    ErrorRule(
        "startup_failure_reason", r"^(resume_|session_held|worktree_)", Outcome.ERROR, rejects_session=True
    ),
    ErrorRule("startup_failure_reason", r"^cwd_unavailable$", Outcome.ERROR),
    ErrorRule("startup_failure_reason", r".", Outcome.DENIED),
    ErrorRule(
        "terminal_reason",
        r"^(prompt_too_long|blocking_limit|rapid_refill_breaker|image_error)$",
        Outcome.ERROR,
        rejects_session=True,
    ),
    ErrorRule("api_text", r"not your usage limit", Outcome.TRANSIENT),
    ErrorRule("api_error", r"^usage_limit_reached$", Outcome.LIMIT),
    ErrorRule("api_text", r"requires usage credits", Outcome.DENIED, concerns_model=True),
    ErrorRule(
        "api_text",
        r"usage limit|^You've (hit|reached) your|out of (extra )?usage|limit reached\|\d|(hour|weekly) limit"
        r"|(spend|spending|monthly) (limit|cap)",
        Outcome.LIMIT,
    ),
    ErrorRule("api_error", r"^request_forbidden$", Outcome.DENIED, concerns_model=True),
    ErrorRule(
        "error",
        r"^(authentication_failed|oauth_org_not_allowed|account_on_hold|verification_required|billing_error"
        r"|cloud_credential_error)$",
        Outcome.DENIED,
    ),
    ErrorRule("api_error_status", r"^40[123]$", Outcome.DENIED),
    ErrorRule("api_error_type", r"^(authentication|billing|permission)_error$", Outcome.DENIED),
    ErrorRule(
        "api_text",
        r"credit balance|disabled organization|(organization|account|workspace) .{0,9}(disabled|suspended)"
        r"|seat type doesn't|allocation has been disabled|service is disabled|accept the .*terms",
        Outcome.DENIED,
    ),
    ErrorRule("error", r"^model_not_found$", Outcome.FATAL),
    ErrorRule("error", r"^(rate_limit|overloaded|server_error)$", Outcome.TRANSIENT),
    ErrorRule(
        "api_text",
        r"`thinking`|thinking blocks?|tool_use.* ids|tool_result|tool use concurrency|prompt is too long"
        r"|request too large",
        Outcome.ERROR,
        rejects_session=True,
    ),
    ErrorRule("error", r"^max_output_tokens$", Outcome.ERROR),
    ErrorRule("stderr", r"(?m)^error: (unknown option|option .* (invalid|missing))", Outcome.FATAL),
    ErrorRule(
        "stderr",
        r"Configuration error in|sandbox.*(unavailable|not installed|not available)|bubblewrap|socat",
        Outcome.DENIED,
    ),
)
_MODEL_LIMIT = re.compile(r"seven_day_(opus|sonnet)")
_TOTALS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeParser(OutputParser):
    """Reads Claude Code's `stream-json` output."""

    def __init__(self) -> None:
        super().__init__(ClaudeMeter())
        self.tool_calls = 0
        self._model: str | None = None
        self._result: Json | None = None
        self._error_text = ""
        self._error_kind: str | None = None
        self._retry: str | None = None
        self._resets_at: float | None = None
        self._limited_model: str | None = None
        self._totals: Usage | None = None
        """Of the whole session, at its latest result."""

    def on_event(self, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "system", "init":
                self.session, self._model = text_of(event["session_id"]), text_of(event["model"])
            case "system", "api_retry":
                self._retry = text_of(_retry_text(event))
            case "rate_limit_event", _:
                self._on_rate_limit(event["rate_limit_info"])
            case "assistant", _:
                self.concluded, self._retry, self._error_kind = False, None, event.get("error")
                if model := (event.get("api_error_params") or {}).get("limit_model"):
                    self._limited_model = text_of(model).split(" ")[0].lower()
            case "user", _:
                results = [block for block in _blocks(event) if block["type"] == "tool_result"]
                refused = [meta for meta in event.get("tool_result_meta", []) if "non_execution_kind" in meta]
                self.tool_calls = (self.tool_calls or 0) + len(results) - len(refused)
            case "result", _:
                self._on_result(event)

    def _on_rate_limit(self, info: Json) -> None:
        self._resets_at = self._limited_model = None
        if info["status"] == "rejected":
            found = _MODEL_LIMIT.fullmatch(info.get("rateLimitType", ""))
            self._limited_model, self._resets_at = found[1] if found else None, token_count(info, "resetsAt")

    def _on_result(self, event: Json) -> None:
        self._result, self.concluded, self._totals = event, True, None
        with suppress(TypeError):
            text = text_of(event.get("result") or "\n".join(event.get("errors") or []))
            self.summary, self._error_text = (self.summary, text) if event.get("is_error") else (text, "")
        tokens = sum(token_count(model, key) for model in event["modelUsage"].values() for key in _TOTALS)
        if 0 <= event["total_cost_usd"] < math.inf:
            self._totals = Usage(tokens=tokens, cost_usd=event["total_cost_usd"])

    def usage(self, earlier: Usage) -> Usage:
        """Its own totals include earlier runs of the session, unless it has lost count of them."""
        if totals := self._totals:
            before = Usage() if totals.tokens == self.meter.tokens else earlier
            if (tokens := (totals.tokens or 0) - (before.tokens or 0)) >= self.meter.tokens:
                cost = round((totals.cost_usd or 0) - (before.cost_usd or 0), 9)
                return Usage(tokens=tokens, cost_usd=max(0, cost))
        return super().usage(earlier)

    def last_output(self) -> str | None:
        return self._retry or super().last_output()

    def classify(self, exit_code: int, now: float) -> AgentExit:
        result = self._result if self.concluded else None
        if result and (not result.get("is_error") or result.get("subtype") == "error_max_turns"):
            return AgentExit(Outcome.FINISHED)
        text = (result and self._error_text) or self.last_output()
        if result and result.get("subtype") == "error_max_budget_usd":
            return AgentExit(Outcome.STOPPED, used_allowance=True)
        from_api = bool(result and self._error_kind)
        report = {**(result or {}), "error": from_api and self._error_kind, "api_text": from_api and text}
        report["stderr"] = text if not (from_api or self.meter.tokens) else None
        if rule := first_match(ERRORS, report):
            is_limit = rule.outcome is Outcome.LIMIT
            return AgentExit(
                rule.outcome,
                text,
                resets_at=self._resets_at or reset_time(text, now) if is_limit else None,
                held_model=self._model if rule.concerns_model else self._limited_model if is_limit else None,
                rejects_session=rule.rejects_session,
            )
        if result is None and exit_code:
            return replace(super().classify(exit_code, now), error=text)
        return AgentExit(Outcome.ERROR, text, is_unknown_api_error=from_api)


class Claude(Adapter):
    """The adapter for Claude Code."""

    kind = "claude"
    min_version = "2.1.358"
    limits_its_cost = True
    model_aliases = (
        "default",
        "best",
        "opus",
        "opusplan",
        "sonnet",
        "haiku",
        "fable",
        "opus[1m]",
        "sonnet[1m]",
    )
    own_settings = (".claude",)
    progress = (
        r'"type": ?"(?:assistant|user|content_block_delta|(?P<final>result))"'
        r'|"background_tasks_changed", ?"tasks": ?\[(?:(?P<idle>\])|(?P<busy>\{))'
        r'|"name": ?"mcp__tilldawn__(?P<declared>finish|ask)"'
    )
    stop_signal = signal.SIGINT  # after SIGTERM it does not say what the run cost

    def command(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        plan = invocation.sandbox
        tools = ["Bash", "Skill", *(f"mcp__{name}" for name in invocation.servers)]
        if plan is None:
            tools += ["Read", "Edit", "Write"]
        if plan is None or plan.policy.network:
            tools += ["WebFetch", "WebSearch"]
        args = ["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"]
        # Only partial messages give the output tokens of a live run.
        args += ["--include-partial-messages", "--allowedTools", ",".join(tools)]
        # It would attach any file named as `@path` in a prompt, which quotes checks, pages and other cards.
        env = {"MCP_TOOL_TIMEOUT": str(TOOL_TIMEOUT * 1000), "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}
        env["CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"] = "0"  # a score prints nothing until it is over
        if plan:
            flags, pinned = claude_sandbox.restricted(invocation, plan)
            args, env = args + flags, env | pinned
            commands = {name: plan.mcp_client(name) for name in invocation.servers}
        else:
            commands = {
                name: server.args for name, server in invocation.servers.items() if name == "tilldawn"
            }
            env |= invocation.servers["tilldawn"].env if commands else {}
        servers = {
            name: {"command": argv[0], "args": argv[1:], "alwaysLoad": True}
            for name, argv in commands.items()
        }
        args += ["--mcp-config", json.dumps({"mcpServers": servers})]
        if invocation.model:
            args += ["--model", invocation.model]
        if invocation.allowance.usd is not None:
            args += ["--max-budget-usd", f"{max(invocation.allowance.usd, 1e-6):.6f}"]
        if invocation.session:
            args += ["--resume", invocation.session]
        argv = [str(invocation.settings.program), *args, *invocation.settings.args]
        return plan.beside(argv) if plan else argv, env

    def terminal(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        argv = [str(invocation.settings.program)]
        argv += ["--model", invocation.model] if invocation.model else []
        argv += ["--resume", invocation.session] if invocation.session else []
        if (plan := invocation.sandbox) is None:
            return [*argv, "--setting-sources", "user", "--strict-mcp-config"], {}
        flags, pinned = claude_sandbox.restricted(invocation, plan, in_terminal=True)
        return plan.beside([*argv, *flags]), pinned

    def mcp_servers(self, env: Mapping[str, str], checkout: Path | None) -> dict[str, McpServer]:
        users = read_json(Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", "/")) / ".claude.json")
        scopes = [users, read_json(checkout / ".mcp.json") if checkout else {}]
        scopes.append(users.get("projects", {}).get(str(checkout), {}))
        configured = {name: each for scope in scopes for name, each in scope.get("mcpServers", {}).items()}
        return stdio_servers(configured, env, checkout)

    def login_files(self, settings: AgentSettings, env: Mapping[str, str]) -> list[Path]:
        return [claude_sandbox.config_folder(env) / ".credentials.json"]

    def parser(self) -> OutputParser:
        return ClaudeParser()

    def entries(self, event: Json) -> Iterator[Entry]:
        if event.get("subtype") == "api_retry":
            yield Entry("retry", _retry_text(event))
        elif event["type"] == "result":
            # It adds a note for its makers to every interruption, which reads as if something had broken.
            errors = (text for text in event.get("errors") or [] if not text.startswith("[ede_diagnostic]"))
            yield from (Entry("error", text) for text in errors)
        elif event["type"] in ("assistant", "user"):
            for block in _blocks(event):
                if block["type"] == "text":
                    yield Entry("error" if event.get("error") else "message", block["text"])
                elif block["type"] == "tool_use":
                    given = block["input"]
                    detail = given.get("command") or given.get("file_path") or json.dumps(given)
                    yield Entry("tool", f"{block['name']}: {detail}")
                elif block["type"] == "tool_result":
                    yield Entry("result", _text(block.get("content", "")))

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        return [folder / ".claude/skills", claude_sandbox.config_folder(env) / "skills"]

    def list_skills(self) -> list[str]:
        quiet = ["--setting-sources", "user", "--strict-mcp-config", "--no-session-persistence"]
        quiet += ["--settings", json.dumps({"disableAllHooks": True})]
        return ["-p", "/reload-skills", "--output-format", "stream-json", "--verbose", *quiet]

    def listed_skills(self, event: Json) -> list[str]:
        return list(event.get("skills", [])) if event.get("subtype") == "init" else []


def _blocks(event: Json) -> list[Json]:
    content = event["message"]["content"]
    return content if isinstance(content, list) else []


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _retry_text(event: Json) -> str:
    status = f" (status {event['error_status']})" if event.get("error_status") else ""
    return f"Retry {event['attempt']} of {event['max_retries']}: {event['error']}{status}"
