"""Builds the sandbox policy of each command of a job, from its folder, its grants and this machine."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from tilldawn.protocol.jobs import Job
from tilldawn.runner.environment import MAX_SECRET_FILE, MIN_SECRET
from tilldawn.runner.machine import Machine
from tilldawn.runner.supervisor import MARK
from tilldawn.runner.workspace.folders import Folder
from tilldawn.sandbox import private_files, registries, toolchains, variables
from tilldawn.sandbox.plan import PYTHON, McpServer, SandboxPlan
from tilldawn.sandbox.policy import SandboxPolicy

_SETTINGS_FILES = ("*", ".*/*", ".config/*/*")


class NetworkAccess(Enum):
    """How much network a command gets, beyond the card's grants."""

    OFFLINE = auto()
    PROJECT = auto()
    """The hosts that the project's setup has used, and its registries."""
    TRUSTED = auto()
    """The owner's setup on their own base commit: the whole network, recorded, and the grants for a setup."""


class JobSandbox:
    """The sandboxes of one job. They share its folder, a private home and a temporary folder."""

    def __init__(self, machine: Machine, job: Job, folder: Folder, files: Path, scratch: Path) -> None:
        self._machine, self._job, self._folder = machine, job, folder
        self._files, self._scratch = files, scratch
        self._real_home = Path.home()

    def private_git(self, name: str) -> Path:
        return self._scratch / f"git-{name}"

    def plan(
        self,
        name: str,
        access: NetworkAccess,
        env: Mapping[str, str],
        programs: Iterable[Path] = (),
        readable: Iterable[Path] = (),
    ) -> SandboxPlan:
        """`env` is added to the allowed variables, and `programs` to the toolchains."""
        options, environ, home = self._job.options, self._machine.env, self._folder.private_home
        is_trusted, temp = access is NetworkAccess.TRUSTED, self._scratch / "tmp"
        names = [*options.env, *(options.setup_env if is_trusted else ())]
        granted = {name: environ[name] for name in names if name in environ}
        tools = toolchains.visible({**environ, **env}, [PYTHON, *programs], self._real_home)
        visible = [*tools, *variables.certificates(environ), *self._granted_paths(is_trusted), *readable]
        visible += [Path(granted["SSH_AUTH_SOCK"])] if "SSH_AUTH_SOCK" in granted else []
        # With no_proxy empty, a trusted setup's use of a registry on this machine is recorded too.
        no_proxy = dict.fromkeys(("no_proxy", "NO_PROXY"), "" if is_trusted else "localhost,127.0.0.1,::1")
        has_proxy = is_trusted or not options.network
        logins = [*self._machine.login_files(), *toolchains.credential_files(tools, environ)]
        writable = [self._folder.path, temp, home, *map(Path, options.writable)]
        policy = SandboxPolicy(
            writable=writable,
            readable=[*visible, *self._folder.git_paths],
            hidden=[*self._machine.hidden, *logins, *private_files.to_hide([*visible, *writable])],
            replaced={Path(git_dir): self.private_git(name)}
            if (git_dir := self._folder.state.git_dir)
            else {},
            devices=[Path(device) for device in options.devices],
            network=is_trusted or options.network,
            env=variables.allowed(environ, self._real_home, home, temp)
            | registries.variables(environ)
            | (no_proxy if has_proxy else variables.proxies(environ))
            | granted
            | dict(env),
            hosts=None
            if is_trusted
            else [*options.hosts, *(self._project_hosts() if access is NetworkAccess.PROJECT else ())],
            has_proxy=has_proxy,
        )
        return SandboxPlan(policy, self._files / f"{name}.plan", self._scratch / name)

    async def prepare(self, name: str, plan: SandboxPlan, servers: Mapping[str, McpServer]) -> None:
        """Once for each command, before it starts."""
        # The user's filters, such as git-crypt, run outside, where their keys are.
        filters, servers, cwd = await self._folder.git_filters(), dict(servers), str(self._folder.origin)
        for number, command in enumerate(filters.values()):
            servers[f"filter{number}"] = McpServer(["sh", "-c", command], self._machine.env, cwd)
        clients = {key: shlex.join(plan.mcp_client(f"filter{number}")) for number, key in enumerate(filters)}
        await self._folder.create_private_git(self.private_git(name), clients)
        upstream = variables.proxies(self._machine.env)
        plan.write(self._files / "hosts", self._own_ports, upstream, servers, inherited=[MARK])

    def furnish_home(self, is_trusted: bool = False) -> None:
        """Gives the private home the user's registry addresses, and links to granted files in the real one.

        Only while no command is live, since that could swap a folder for a link.
        """
        home, real = self._folder.private_home, self._real_home
        if not home.exists():
            (home / ".cache").mkdir(parents=True)
        linked = [path for path in self._granted_paths(is_trusted) if real in path.parents]
        for path in self._granted_paths(is_trusted=True):
            if real in path.parents and (link := self._in_home(path.relative_to(real))) and link.is_symlink():
                link.unlink()
        for name, text in self._user_settings.items():
            if not any(map((real / name).is_relative_to, linked)) and (copy := self._in_home(Path(name))):
                with suppress(OSError):  # a file that is there may hold a setup's own changes
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    with copy.open("x", encoding="utf-8") as file:
                        file.write(text)
        for path in linked:
            if link := self._in_home(path.relative_to(real)):
                with suppress(OSError):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.unlink(missing_ok=True)
                    link.symlink_to(path)

    def remove_setup_tokens(self) -> None:
        """A setup often writes its token into a file such as `~/.npmrc`, which the agent could then read."""
        values = (self._machine.env.get(name, "") for name in self._job.options.setup_env)
        tokens = [os.fsencode(value) for value in values if len(value) >= MIN_SECRET]
        roots = (self._folder.private_home, self._folder.path, self._scratch / "tmp") if tokens else ()
        for path in (path for root in roots for pattern in _SETTINGS_FILES for path in root.glob(pattern)):
            if path.resolve() == path and path.is_file() and path.stat().st_size <= MAX_SECRET_FILE:
                lines = path.read_bytes().splitlines(keepends=True)
                if (kept := [line for line in lines if not any(token in line for token in tokens)]) != lines:
                    path.write_bytes(b"".join(kept))

    def record_registries(self, project: Path) -> None:
        """For a folder that holds the user's own commit, and nothing that an agent wrote."""
        with (self._files / "hosts").open("a") as log:
            log.writelines(
                f"used {host}\n" for host in registries.hosts_in(registries.settings_in(project).values())
            )

    def logged_hosts(self, kind: str) -> list[str]:
        """`kind` is "used" or "blocked"."""
        with suppress(FileNotFoundError):
            lines = (line.partition(" ") for line in (self._files / "hosts").read_text().splitlines())
            return sorted({host for logged, _, host in lines if logged == kind})
        return []

    def _in_home(self, relative: Path) -> Path | None:
        """None if sandboxed code has put a link on the way there."""
        path = self._folder.private_home / relative
        return path if path.parent.resolve() == path.parent else None

    def _granted_paths(self, is_trusted: bool) -> list[Path]:
        options = self._job.options
        return [*map(Path, [*options.readable, *(options.setup_readable if is_trusted else ())])]

    def _project_hosts(self) -> list[str]:
        if self._job.sandbox.only_granted_hosts:
            return []
        settings = [*self._user_settings.values(), *registries.variables(self._machine.env).values()]
        return [*self._job.sandbox.hosts, *self.logged_hosts("used"), *registries.hosts_in(settings)]

    @cached_property
    def _user_settings(self) -> dict[str, str]:
        return registries.settings_in(self._real_home, self._machine.env)

    @cached_property
    def _own_ports(self) -> list[int]:
        home, ports = self._machine.home, []
        with suppress(OSError, KeyError, ValueError):
            ports.append(urlsplit(json.loads(home.address.read_bytes())["url"]).port or 80)
        with suppress(OSError, ValueError):
            ports.append(int((home.state / "relay-port").read_text()))
        return ports
