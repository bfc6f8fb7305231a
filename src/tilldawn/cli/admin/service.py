"""Commands that install a server, runner or relay as a systemd or launchd service."""

import os
import plistlib
import re
import shlex
import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tilldawn.cli.admin.invites import InviteText, read_invite
from tilldawn.cli.output import AsJson, say, tell, warn
from tilldawn.core import subprocesses
from tilldawn.core.errors import Conflict, Invalid, NotFound
from tilldawn.core.home import Home

service = typer.Typer(no_args_is_help=True, help="Have systemd or launchd keep a server, runner or relay up.")


class Role(StrEnum):
    """What a service runs."""

    SERVER = "server"
    RUNNER = "runner"
    RELAY = "relay"


Which = Annotated[Role, typer.Argument(help="What it runs. Its options come from config.toml.")]
Name = Annotated[
    str | None,
    typer.Option(help="By default tilldawn, tilldawn-runner or tilldawn-relay. Each home needs its own."),
]

MARK = "Written by `tilldawn service install`"
_START_LIMIT = ("# A revoked runner fails at each start.", "StartLimitIntervalSec=300", "StartLimitBurst=10")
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


def systemd(name: str, argv: list[str], env: dict[str, str], role: Role = Role.SERVER) -> Service:
    def quoted(word: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'

    lines = [
        f"# {MARK}",
        "[Unit]",
        "Description=tilldawn" + ("" if role is Role.SERVER else f" {role}"),
        *(_START_LIMIT if role is Role.RUNNER else ()),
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
    if role is Role.RELAY:
        start.append(f"journalctl --user -u {name}  # shows the URL for servers")
    stop = [f"systemctl --user disable --now {name}"]
    return Service(folder / f"{name}.service", "\n".join([*lines, ""]), start, stop)


def launchd(name: str, argv: list[str], env: dict[str, str], role: Role = Role.SERVER) -> Service:
    log = f"{env['TILLDAWN_HOME']}/state/{role}.log"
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
        **({"ExitTimeOut": 90} if role is Role.RUNNER else {}),  # a pool's runner hands in its work
    }
    path, domain = Path.home() / f"Library/LaunchAgents/{name}.plist", f"gui/{os.getuid()}"
    start = [f"launchctl bootstrap {domain} {shlex.quote(str(path))}"]
    if role is Role.RELAY:
        start.append(f"cat {shlex.quote(log)}  # shows the URL for servers")
    return Service(path, plistlib.dumps(job).decode(), start, [f"launchctl bootout {domain}/{name}"])


@service.command()
def install(
    role: Which = Role.SERVER, name: Name = None, invite: InviteText = None, as_json: AsJson = False
) -> None:
    """Write a systemd user unit, or a launchd agent, whose restarts leave runs alive."""
    home = Home.locate()
    if invite is not None and role is not Role.RUNNER:
        raise typer.BadParameter("only a runner takes one", param_hint="--invite")
    wanted = _service(home, role, name)
    if wanted.path.exists() and wanted.path.read_bytes() != wanted.text.encode():
        raise Conflict(
            "service_differs",
            f"{wanted.path} exists with other contents. Remove it with `tilldawn service uninstall {role}`, "
            "or choose another --name.",
        )
    home.create()
    if role is Role.RUNNER:
        _store_invite(home, read_invite(invite))
    wanted.path.parent.mkdir(parents=True, exist_ok=True)
    wanted.path.write_bytes(wanted.text.encode())
    _report(wanted.path, f"Wrote {wanted.path}. Start it, now and at each login:", wanted.start, as_json)
    left = sorted(filter(_RELEVANT_VARIABLES.fullmatch, os.environ))
    if left := [each for each in left if role is not Role.RELAY or each.startswith("TILLDAWN_")]:
        hint = (
            f"Set an agent's in `env` under [agents.NAME] in {home.config}, and others in the service file."
        )
        warn(f"The service will not have {', '.join(left)}. {hint}")


@service.command()
def uninstall(role: Which = Role.SERVER, name: Name = None, as_json: AsJson = False) -> None:
    """Remove the file that `install` wrote."""
    found = _service(Home.locate(), role, name)
    if not found.path.exists() or MARK.encode() not in found.path.read_bytes():
        raise NotFound("no_service", f"{found.path} is missing, or was not written by tilldawn.")
    found.path.unlink()
    _report(found.path, f"Removed {found.path}. If the service still runs, stop it:", found.stop, as_json)


def _store_invite(home: Home, text: str | None) -> None:
    """In the home, where the runner finds it: the service's file is not private."""
    from tilldawn.runner.remote.membership import Membership

    if text is not None or not home.membership.exists():
        with home.locked():
            Membership(home, text, say).store()


def _service(home: Home, role: Role, given_name: str | None) -> Service:
    command = [] if role is Role.SERVER else [role.value]
    name = "-".join(["tilldawn", *command]) if given_name is None else given_name
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise typer.BadParameter("use letters, digits, dots, dashes and underscores", param_hint="--name")
    # The file is not private, so keys in the environment are not copied into it.
    env = {"TILLDAWN_HOME": str(home.root)} | {
        key: os.environ[key] for key in _COPIED_VARIABLES if key in os.environ
    }
    if unprintable := [text for text in (sys.executable, *env.values()) if not text.isprintable()]:
        raise Invalid("bad_path", f"A service's file cannot hold {unprintable[0]!a}.")
    write = launchd if sys.platform == "darwin" else systemd
    return write(name, subprocesses.command("tilldawn", *command, "up"), env, role)


def _report(path: Path, sentence: str, commands: list[str], as_json: bool) -> None:
    tell({"path": str(path), "commands": commands}, as_json, "\n  ".join([sentence, *commands]))
