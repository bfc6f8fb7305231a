"""The real agent programs, in a network namespace that holds only the scripted model server.

They would otherwise call their makers' hosts.
"""

import json
import sys
from pathlib import Path

from tests.support import need
from tests.support.namespaces import NetworkNamespace

PROGRAMS = Path(__file__).parents[1] / "programs/node_modules/.bin"
CODEX_CONFIG = """
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
KEY = "made-up-key-0123456789"
ACP_PROGRAMS = ("gemini", "opencode", "copilot", "qwen")
LOGINS = {name: f"made-up-login-of-{name}-0123456789" for name in ACP_PROGRAMS}


def shell(command):
    return {"shell": command}


def tool(name, **args):
    return {"tool": f"mcp__tilldawn__{name}", "args": args}


def says(text="All done."):
    return {"say": text}


def refusal(status, kind="invalid_request_error", message="No.", headers=None, **more):
    return {"status": status, "error": {"type": kind, "message": message, **more}, "headers": headers or {}}


class Model:
    def __init__(self, folder):
        for program in ("claude", "codex"):
            need(program, str(PROGRAMS))
        node, *_ = [need(name) for name in ("node", "bwrap", "socat")]
        self.folder = folder
        folder.mkdir()
        self.script({})
        self._namespace = NetworkNamespace(
            sys.executable, Path(__file__).with_name("model_server.py"), folder
        )
        self.prefix, url = self._namespace.prefix, self._namespace.first_line
        self.url = url
        (folder / "codex").mkdir()
        (folder / "codex/config.toml").write_text(CODEX_CONFIG.format(url=url))
        self.env = {
            "PATH": f"{PROGRAMS}:/usr/bin:/bin:{Path(node).parent}",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "CODEX_HOME": str(folder / "codex"),
            "SCRIPTED_KEY": KEY,
        }

    def log_in(self, server):
        """Sets up the ACP programs for a server's user, each in its own way and with its own login."""
        url, model = self.url, "claude-sonnet-4-5"
        qwens = {"id": model, "envKey": "KEY_FOR_QWEN", "baseUrl": url}
        files = {
            ".gemini/settings.json": {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
            },
            ".config/opencode/opencode.json": {
                "model": f"scripted/{model}",
                "provider": {
                    "scripted": {
                        "npm": "@ai-sdk/anthropic",
                        "options": {"baseURL": f"{url}/v1"},
                        "models": {model: {"cost": {"input": 3, "output": 15, "cache_read": 0.3}}},
                    }
                },
            },
            ".local/share/opencode/auth.json": {"scripted": {"type": "api", "key": LOGINS["opencode"]}},
            ".qwen/settings.json": {
                "security": {"auth": {"selectedType": "anthropic"}},
                "model": {"name": model},
                "modelProviders": {"anthropic": [qwens]},
            },
        }
        for name, settings in files.items():
            (file := server.folder / "user" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(settings))
        provider = {"BASE_URL": url, "TYPE": "anthropic", "API_KEY": LOGINS["copilot"]}
        server.env |= {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        server.env |= {"COPILOT_MODEL": model, "COPILOT_OFFLINE": "true", "KEY_FOR_QWEN": LOGINS["qwen"]}
        server.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": LOGINS["gemini"]}
        server.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "DEFAULT_PLUGINS")}
        return server

    def script(self, replies):
        """A list of replies for every session, or lists by a phrase in the session."""
        (self.folder / "new").write_text(json.dumps(replies if isinstance(replies, dict) else {"": replies}))
        (self.folder / "new").replace(self.folder / "script.json")

    @property
    def requests(self):
        """The body of each request so far, as text."""
        path = self.folder / "requests"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def answers(self):
        """The model and the output tokens of each request that it has answered."""
        path = self.folder / "usage"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def forget(self):
        for name in ("requests", "usage"):
            (self.folder / name).unlink(missing_ok=True)

    def close(self):
        self._namespace.close()
