"""Claude Code."""

import json
import re
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilldawn.agents.program import TOOL_TIMEOUT, Entry, Json, Launch, Program, Stream, Verdict, words
from tilldawn.agents.resets import reset_time
from tilldawn.agents.walls import Walls, confined_bash
from tilldawn.messages import Order, Outcome, Usage

_OUTCOMES = {
    "authentication_failed": Outcome.DENIED,
    "oauth_org_not_allowed": Outcome.DENIED,
    "billing_error": Outcome.DENIED,
    "model_not_found": Outcome.FATAL,
    "rate_limit": Outcome.TRANSIENT,
    "overloaded": Outcome.TRANSIENT,
    "server_error": Outcome.TRANSIENT,
}
_USAGE_LIMIT = re.compile(r"usage limit|hit your .*limit|limit reached\|\d|(hour|weekly) limit", re.I)
_BAD_FLAG = re.compile(r"^error: (unknown option|option .* (invalid|missing))", re.M)
_NO_SANDBOX = re.compile(r"sandbox.*(unavailable|not installed|not available)|bubblewrap|socat", re.I)
_TOTALS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_PER_MESSAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class ClaudeStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.tool_calls = 0
        self._result: Json | None = None
        self._error_kind: str | None = None
        self._retry: str | None = None
        self._limit: Json | None = None
        self._tokens: dict[str, int] = {}

    def on_event(self, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "system", "init":
                self.conversation = event["session_id"]
            case "system", "api_retry":
                self._retry = _retry_text(event)
            case "rate_limit_event", _:
                info = event["rate_limit_info"]
                self._limit = info if info["status"] == "rejected" else None
            case "assistant", _:
                self.concluded, self._retry, self._error_kind = False, None, event.get("error")
                usage = event["message"]["usage"]
                # A message is repeated for each of its blocks.
                self._tokens[event["message"]["id"]] = sum(usage.get(key) or 0 for key in _PER_MESSAGE)
            case "user", _:
                results = [block for block in _blocks(event) if block["type"] == "tool_result"]
                refused = [meta for meta in event.get("tool_result_meta", []) if "non_execution_kind" in meta]
                self.tool_calls = (self.tool_calls or 0) + len(results) - len(refused)
            case "result", _:
                self._result, self.concluded = event, True
                self.forgot_conversation = event.get("startup_failure_reason") == "resume_target_not_found"
                if not event.get("is_error"):
                    self.summary = words(event["result"])

    def usage(self, order: Order) -> Usage:
        seen = sum(self._tokens.values())
        if self._result is None:
            return Usage(tokens=seen or None)
        before, cost = self.counted(order), self._result.get("total_cost_usd")
        models = (self._result.get("modelUsage") or {}).values()
        total = sum(model.get(key) or 0 for model in models for key in _TOTALS)
        if cost is not None and cost >= (before.cost_usd or 0):
            cost = round(cost - (before.cost_usd or 0), 10)
        return Usage(tokens=max(seen, total - (before.tokens or 0)), cost_usd=cost)

    def last_words(self) -> str | None:
        return self._retry or super().last_words()

    def verdict(self, exit_code: int, now: float) -> Verdict:
        result = self._result if self.concluded else None
        if result is None:
            return self._without_result(exit_code, now)
        if not result.get("is_error") or result.get("subtype") == "error_max_turns":
            return Verdict(Outcome.FINISHED)
        text = words(result.get("result") or "\n".join(result.get("errors") or [])) or self.last_words()
        if result.get("subtype") == "error_max_budget_usd":
            return Verdict(Outcome.STOPPED, text)
        if self._error_kind == "rate_limit" and (self._limit or _USAGE_LIMIT.search(text or "")):
            return Verdict(Outcome.LIMIT, text, (self._limit or {}).get("resetsAt") or reset_time(text, now))
        if self._error_kind is None and _NO_SANDBOX.search(text or ""):
            return Verdict(Outcome.DENIED, text)
        return Verdict(_OUTCOMES.get(self._error_kind or "", Outcome.ERROR), text)

    def _without_result(self, exit_code: int, now: float) -> Verdict:
        text = self.last_words()
        if _BAD_FLAG.search(text or ""):
            return Verdict(Outcome.FATAL, text)
        if self.conversation is None and _NO_SANDBOX.search(text or ""):
            return Verdict(Outcome.DENIED, text)
        return super().verdict(exit_code, now) if exit_code else Verdict(Outcome.ERROR, text)


class Claude(Program):
    kind = "claude"
    sandbox_needs = ("bwrap", "socat")
    own_settings = (".claude",)
    placeholders = (
        *(".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".gitconfig", ".gitmodules"),
        *(".ripgreprc", ".mcp.json", ".idea", ".vscode", ".claude", ".claude/*"),
    )
    progress = r'"type": ?"(?:assistant|user|(?P<final>result))"'
    stop_signal = signal.SIGINT  # after SIGTERM it does not say what the run cost

    def arguments(self, launch: Launch) -> list[str]:
        order, walls = launch.order, launch.walls
        tools = ["Bash", "Skill", "mcp__tilldawn"]
        if walls is None:
            tools += ["Read", "Edit", "Write"]
        if walls is None or walls.network:
            tools += ["WebFetch", "WebSearch"]
        args = ["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"]
        args += ["--allowedTools", ",".join(tools)]
        if walls:
            args += [
                "--settings",
                json.dumps(_confined(walls)),
                "--strict-mcp-config",
            ]
            args += ["--setting-sources", "user,project" if launch.trust_folder else "user"]
            args += ["--add-dir", *map(str, walls.writable)]
        if launch.tools:
            env = {name: f"${{{name}}}" for name in launch.tools_env}
            server = {"command": launch.tools[0], "args": launch.tools[1:], "env": env, "alwaysLoad": True}
            args += ["--mcp-config", json.dumps({"mcpServers": {"tilldawn": server}})]
        if order.recipe.model:
            args += ["--model", order.recipe.model]
        if order.budget_usd is not None:
            args += ["--max-budget-usd", f"{order.budget_usd:.6f}"]
        if launch.conversation:
            args += ["--resume", launch.conversation]
        return [*args, *launch.settings.args]

    def environment(self, launch: Launch, env: Mapping[str, str]) -> dict[str, str]:
        # It would attach any file named as `@path` in a prompt, which quotes checks, pages and other cards.
        added = {"MCP_TOOL_TIMEOUT": str(TOOL_TIMEOUT * 1000), "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}
        if launch.walls:
            added["CLAUDE_CODE_TMPDIR"] = env["TMPDIR"]
        if launch.walls and not _fits_its_sandbox(launch.walls):
            bash = str(confined_bash(launch.scripts, launch.walls))
            added |= {"CLAUDE_CODE_SHELL": bash, "SHELL": bash}
        if not launch.trust_folder:
            # CLAUDE.md is only advice, so it is still read when the settings beside it are not.
            added["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        return added

    def stream(self) -> Stream:
        return ClaudeStream()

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
        home = env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", "/")) / ".claude"
        return [folder / ".claude/skills", Path(home) / "skills"]

    def list_skills(self) -> list[str]:
        quiet = ["--setting-sources", "user", "--strict-mcp-config", "--no-session-persistence"]
        quiet += ["--settings", json.dumps({"disableAllHooks": True})]
        return ["-p", "/reload-skills", "--output-format", "stream-json", "--verbose", *quiet]

    def listed_skills(self, event: Json) -> list[str]:
        return list(event.get("skills", [])) if event.get("subtype") == "init" else []


def _fits_its_sandbox(walls: Walls) -> bool:
    """That sandbox hides every device, and has a network only through a proxy for named hosts."""
    return not (walls.network or walls.devices)


def _confined(walls: Walls) -> Json:
    # The file tools are outside the sandbox, and need rules of their own.
    unreadable = [f"Read(/{path}{rest})" for path in walls.hidden for rest in ("", "/**")]
    unwritable = [f"Edit(/{path}{rest})" for path in walls.hidden + walls.read_only for rest in ("", "/**")]
    offline = [] if walls.network else ["WebFetch", "WebSearch"]
    return {
        # Hooks run outside the sandbox, and usually run code from the folder.
        "disableAllHooks": True,
        "permissions": {"deny": [*unreadable, *unwritable, *offline, "EnterWorktree"]},
        "sandbox": {
            "enabled": _fits_its_sandbox(walls),
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {
                "allowWrite": [str(path) for path in walls.writable],
                "denyWrite": [str(path) for path in walls.read_only],
                "denyRead": [str(path) for path in walls.hidden],
            },
        },
    }


def _blocks(event: Json) -> list[Json]:
    content = event["message"]["content"]
    return content if isinstance(content, list) else []


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _retry_text(event: Json) -> str:
    status = f" (status {event['error_status']})" if event.get("error_status") else ""
    return f"Retry {event['attempt']} of {event['max_retries']}: {event['error']}{status}"
