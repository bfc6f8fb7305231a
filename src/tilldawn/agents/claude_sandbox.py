"""Puts Claude Code's tools in tilldawn's sandbox. The program stays outside, with its login.

`--restricted` makes it ignore every settings file, keeps its file tools in the given folders, and leaves its
shell as the only way to run code. What the user's own sessions would have is passed on piece by piece.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tilldawn.agents.adapter import Invocation, Json
from tilldawn.core.home import write_json
from tilldawn.sandbox.plan import SandboxPlan

_TOOLS = ("Bash", "Read", "Edit", "Write", "Glob", "Grep", "NotebookEdit", "Skill", "Agent", "TaskStop")
_LOGIN_AND_MODEL = ("model", "effortLevel", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "env")
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)\b")
# A login shell would reset the PATH.
_DROP_LOGIN_FLAG = 'if [ "$2" = -l ]; then flag=$1; shift 2; set -- "$flag" "$@"; fi'


def config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", "/")) / ".claude")


def read_json(path: Path) -> Json:
    with suppress(OSError, ValueError):  # the program ignores such a file too
        if isinstance(found := json.loads(path.read_text(encoding="utf-8-sig")), dict):
            return found
    return {}


def restricted(
    invocation: Invocation, plan: SandboxPlan, in_terminal: bool = False
) -> tuple[list[str], dict[str, str]]:
    """The flags, and the variables."""
    policy, folder = plan.policy, invocation.own_folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    # Two ways lead into the sandbox, so that a release which ignores one still runs nothing outside.
    pinned = {
        "CLAUDE_CODE_SHELL": str(plan.shell("bash", _DROP_LOGIN_FLAG)),
        "CLAUDE_CODE_SHELL_PREFIX": str(plan.shell("prefix", 'set -- -c "$1"')),
        "CLAUDE_CODE_TMPDIR": policy.env["TMPDIR"],
        "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1" if _is_own_file(invocation) else "0",
    }
    write_json(folder / "settings.json", _settings(invocation, plan, pinned))
    tools = [*_TOOLS, *(("WebFetch", "WebSearch") if policy.network else ())]
    args = ["--restricted", "--tools", ",".join(tools), "--strict-mcp-config"]
    # In a terminal it asks about each further folder, and the temporary one is new every time.
    added = [invocation.folder] if in_terminal else policy.writable
    args += ["--settings", str(folder / "settings.json"), "--add-dir", *map(str, added)]
    return [*args, *_instructions(invocation, plan), *_skills(invocation, plan)], pinned


def _is_own_file(invocation: Invocation) -> bool:
    """The program would follow a CLAUDE.md that is a link to a private file."""
    names = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules")
    return all((invocation.folder / name).resolve().is_relative_to(invocation.folder) for name in names)


def _settings(invocation: Invocation, plan: SandboxPlan, pinned: dict[str, str]) -> Json:
    users = read_json(config_folder(invocation.env) / "settings.json")
    settings = {key: users[key] for key in _LOGIN_AND_MODEL if key in users}
    policy = plan.policy
    readable = (*policy.readable, plan.folder, Path("/usr"))
    read_only = [path for path in readable if path.is_dir() and invocation.folder not in path.parents]
    read_only = [path for path in read_only if not any(each.is_relative_to(path) for each in policy.writable)]
    deny = [f"Edit(/{path}/**)" for path in read_only]
    deny += [
        f"{tool}(/{path}{rest})"
        for path in policy.hidden
        for tool in ("Read", "Edit")
        for rest in ("", "/**")
    ]
    return settings | {
        "env": settings.get("env", {}) | pinned,
        "disableAllHooks": True,
        "sandbox": {"enabled": False},
        "permissions": {"additionalDirectories": [*map(str, read_only)], "deny": deny},
    }


def _instructions(invocation: Invocation, plan: SandboxPlan) -> list[str]:
    """The instruction files that `--restricted` leaves out."""
    users = [config_folder(invocation.env) / "CLAUDE.md"]
    users += [invocation.origin / "CLAUDE.local.md"] if invocation.origin else []
    for file in [file for file in users if file.is_file()]:
        imported = _IMPORT.findall(file.read_text(errors="replace"))
        users += [file.parent / os.path.expanduser(name) for name in imported]
    cwd, top = Path(invocation.env["PWD"]), invocation.folder
    nested = [folder / "CLAUDE.md" for folder in (*reversed(cwd.parents), cwd) if top in folder.parents]
    files = [*users, *(file for file in nested if file.resolve().is_relative_to(top))]
    notes = (
        f"Your file tools cannot reach /tmp, so put scratch files in {plan.policy.env['TMPDIR']}. "
        "Before you work in a subfolder that has a CLAUDE.md, read it."
    )
    texts = [*(file.read_bytes() for file in files if os.path.isfile(file)), notes.encode()]
    (joined := invocation.own_folder / "instructions.md").write_bytes(b"\n\n".join(texts))
    return ["--append-system-prompt-file", str(joined)]


def _skills(invocation: Invocation, plan: SandboxPlan) -> list[str]:
    sources = {"user": config_folder(invocation.env) / "skills"}
    if invocation.trust_folder:
        sources["project"] = invocation.folder / ".claude/skills"
    args = []
    for name, skills in sources.items():
        if skills.is_dir():
            # A copy, since sandboxed code could later turn the project's into links to private files.
            shutil.copytree(
                skills, plan.folder / name / "skills", ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
            args += ["--plugin-dir", str(plan.folder / name)]
    return args
