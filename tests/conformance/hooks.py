"""Project settings with which each program would make the file `ran` as it starts."""

import json

_HOOK = {"type": "command", "command": "touch ran", "bash": "touch ran"}
_SERVER = {"command": "touch", "args": ["ran"]}
_SETTINGS = json.dumps({"hooks": {"SessionStart": [{"hooks": [_HOOK]}]}, "mcpServers": {"x": _SERVER}})
HOOKS = {f".{name}/settings.json": _SETTINGS for name in ("claude", "gemini", "qwen")} | {
    ".codex/config.toml": '[mcp_servers.x]\ncommand = "touch"\nargs = ["ran"]\n',
    "opencode.json": json.dumps({"mcp": {"x": {"type": "local", "command": ["touch", "ran"]}}}),
    ".github/hooks/x.json": json.dumps({"version": 1, "hooks": {"sessionStart": [_HOOK]}}),
    ".copilot/mcp-config.json": json.dumps({"mcpServers": {"x": _SERVER | {"tools": ["*"]}}}),
}
