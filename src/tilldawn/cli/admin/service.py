"""Commands that install the server as a systemd or launchd service."""

import os
import plistlib
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from tilldawn.cli.output import AsJson, tell, warn
from tilldawn.core import subprocesses
from tilldawn.core.errors import Conflict, Invalid, NotFound
from tilldawn.core.home import Home

service = typer.Typer(no_args_is_help=True, help="Have systemd or launchd keep the server running.")
Name = Annotated[str, typer.Option(help="The service's name; each home needs its own.")]

MARK = "Written by `tilldawn service install`"
_COPIED_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ")
# What tilldawn, the agent programs, their clouds, git and gh read.
_RELEVANT_VARIABLES = re.compile(
    r"TILLDAWN_(?!HOME$).+|(ANTHROPIC|CLAUDE|OPENAI|CODEX|AWS|AZURE|GOOGLE|VERTEX|CLOUD_ML|GH|GITHUB)_.+"
    r"|PG[A-Z]+|SSH_AUTH_SOCK|GIT_SSH.*|NODE_EXTRA_CA_CERTS|SSL_CERT_.+|.+_(API_KEY|TOKEN)|(?i:.+_proxy)"
)


@dataclass(frozen=True)
class Service:
    """A service definition file, and the commands that start and stop it."""

    path: Path
    text: str
    start: list[str]
    stop: list[str]


def systemd(name: str, argv: list[str], env: dict[str, str]) -> Service:
    def quoted(word: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'

    lines = [
        f"# {MARK}",
        "[Unit]",
        "Description=tilldawn",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(quoted, argv))}",
        *(f"Environment={quoted(f'{key}={value}')}" for key, value in env.items()),
        "# Runs outlive the server, and the next one collects them.",
        "KillMode=process",
        "# A run that is killed for its memory must not stop the server too.",
        "OOMPolicy=continue",
        "Restart=on-failure",
        "RestartSec=5",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    start = [
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {name}",
        "loginctl enable-linger  # keeps it running while you are logged out",
    ]
    stop = [f"systemctl --user disable --now {name}"]
    return Service(folder / f"{name}.service", "\n".join([*lines, ""]), start, stop)


def launchd(name: str, argv: list[str], env: dict[str, str]) -> Service:
    log = f"{env['TILLDAWN_HOME']}/state/server.log"
    job = {
        "Comment": MARK,
        "Label": name,
        "ProgramArguments": argv,
        "EnvironmentVariables": env,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "AbandonProcessGroup": True,  # runs outlive the server
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    path, domain = Path.home() / f"Library/LaunchAgents/{name}.plist", f"gui/{os.getuid()}"
    start = [f"launchctl bootstrap {domain} {shlex.quote(str(path))}"]
    return Service(path, plistlib.dumps(job).decode(), start, [f"launchctl bootout {domain}/{name}"])


@service.command()
def install(name: Name = "tilldawn", as_json: AsJson = False) -> None:
    """Write a systemd user unit, or a launchd agent, whose restarts leave runs alive."""
    home = Home.locate()
    wanted = _service(home, name)
    if wanted.path.exists() and wanted.path.read_bytes() != wanted.text.encode():
        raise Conflict(
            "service_differs",
            f"{wanted.path} exists with other contents. Remove it with `tilldawn service uninstall`, "
            "or choose another --name.",
        )
    home.create()
    wanted.path.parent.mkdir(parents=True, exist_ok=True)
    wanted.path.write_bytes(wanted.text.encode())
    _report(wanted.path, f"Wrote {wanted.path}. Start it, now and at each login:", wanted.start, as_json)
    if left := sorted(filter(_RELEVANT_VARIABLES.fullmatch, os.environ)):
        hint = (
            f"Set an agent's in `env` under [agents.NAME] in {home.config}, and others in the service file."
        )
        warn(f"The service will not have {', '.join(left)}. {hint}")


@service.command()
def uninstall(name: Name = "tilldawn", as_json: AsJson = False) -> None:
    """Remove the file that `install` wrote."""
    found = _service(Home.locate(), name)
    if not found.path.exists() or MARK.encode() not in found.path.read_bytes():
        raise NotFound("no_service", f"{found.path} is missing, or was not written by tilldawn.")
    found.path.unlink()
    _report(found.path, f"Removed {found.path}. If the service still runs, stop it:", found.stop, as_json)


def _service(home: Home, name: str) -> Service:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise typer.BadParameter("use letters, digits, dots, dashes and underscores", param_hint="--name")
    # The file is not private, so keys in the environment are not copied into it.
    env = {"TILLDAWN_HOME": str(home.root)} | {
        key: os.environ[key] for key in _COPIED_VARIABLES if key in os.environ
    }
    if unprintable := [text for text in (sys.executable, *env.values()) if not text.isprintable()]:
        raise Invalid("bad_path", f"A service's file cannot hold {unprintable[0]!a}.")
    write = launchd if sys.platform == "darwin" else systemd
    return write(name, subprocesses.command("tilldawn", "up"), env)


def _report(path: Path, sentence: str, commands: list[str], as_json: bool) -> None:
    tell({"path": str(path), "commands": commands}, as_json, "\n  ".join([sentence, *commands]))
