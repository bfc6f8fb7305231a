"""The real Claude Code and Codex, in a network namespace that holds only the scripted model server.

They would otherwise call their makers' hosts. So tests reach such a server by its command line alone.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import need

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


def shell(command):
    return {"shell": command}


def tool(name, **args):
    return {"tool": f"mcp__tilldawn__{name}", "args": args}


def says(text="All done."):
    return {"say": text}


class Model:
    def __init__(self, folder):
        for program in ("claude", "codex"):
            need(program, str(PROGRAMS))
        tools = [need(name) for name in ("node", "bwrap", "socat", "nsenter", "unshare")]
        ip = need("ip", f"{os.environ['PATH']}:/usr/sbin:/sbin")
        self.folder, is_root = folder, os.geteuid() == 0
        folder.mkdir()
        self.script({})
        server = [sys.executable, str(Path(__file__).with_name("model_server.py")), str(folder)]
        isolated = [
            "unshare",
            "-n" if is_root else "-rn",
            "sh",
            "-c",
            f'{ip} link set lo up && exec "$@"',
            "-",
        ]
        self._process = subprocess.Popen([*isolated, *server], stdout=subprocess.PIPE, text=True)
        if not (url := self._process.stdout.readline().strip()):
            pytest.skip("needs the right to make network namespaces")
        (folder / "codex").mkdir()
        (folder / "codex/config.toml").write_text(CODEX_CONFIG.format(url=url))
        self.prefix = [tools[3], "-t", str(self._process.pid), "-n"]
        self.prefix += [] if is_root else ["-U", "--preserve-credentials"]
        self.env = {
            "PATH": f"{PROGRAMS}:/usr/bin:/bin:{Path(tools[0]).parent}",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "CODEX_HOME": str(folder / "codex"),
            "SCRIPTED_KEY": KEY,
        }

    def script(self, replies):
        """A list of replies for every conversation, or lists by a phrase in the conversation."""
        (self.folder / "new").write_text(json.dumps(replies if isinstance(replies, dict) else {"": replies}))
        (self.folder / "new").replace(self.folder / "script.json")

    @property
    def requests(self):
        """The body of each request so far, as text."""
        path = self.folder / "requests"
        return path.read_text().splitlines() if path.exists() else []

    def close(self):
        self._process.kill()
        self._process.communicate()
