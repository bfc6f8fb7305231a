"""The one adapter for all ACP programs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tilldawn.acp_bridge.spec import BridgeSpec
from tilldawn.agents.acp.home import ProgramHome
from tilldawn.agents.acp.parser import LIMIT, AcpParser
from tilldawn.agents.acp.programs import AcpProgram
from tilldawn.agents.acp.user_files import UserFiles, read_settings
from tilldawn.agents.adapter import (
    TOOL_TIMEOUT,
    Adapter,
    Entry,
    Invocation,
    Json,
    OutputParser,
    stdio_servers,
)
from tilldawn.config.agents import AgentSettings
from tilldawn.core import subprocesses
from tilldawn.core.errors import Conflict
from tilldawn.core.home import write_atomically, write_json
from tilldawn.sandbox.plan import McpServer
from tilldawn.sandbox.policy import SandboxPolicy


class Acp(Adapter):
    """Runs a program behind the bridge, and whole in the sandbox."""

    progress = (
        r'(?m)^acp \{"type": "(?:(?P<model>session"|output", "running": 0)|(?P<tool>tool")|(?P<final>result")'
        r'|(?:message|output|progress)")'
    )
    is_sandboxed_whole = True

    def __init__(self, program: AcpProgram) -> None:
        self._program, self.kind, self.own_settings = program, program.kind, program.project_settings

    @property
    def channel(self) -> str:
        return "acp"

    def command(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        program, plan, servers = self._program, invocation.sandbox, _servers(invocation)
        args, settings = [*program.args, *self._model(invocation)], {}
        invocation.own_folder.mkdir(parents=True, exist_ok=True)
        if program.servers_flag:
            file = (plan.folder if plan else invocation.own_folder) / "servers.json"
            write_json(
                file, {"mcpServers": {name: each | {"tools": ["*"]} for name, each in servers.items()}}
            )
            args, servers = [*args, program.servers_flag, f"@{file}"], {}
        elif program.servers_in_settings and plan:
            settings, servers = {"mcpServers": servers}, {}
        place = self._home(invocation) if plan else self._user(invocation)
        argv = self._start(invocation, [*args, *invocation.settings.args], settings)
        spec = BridgeSpec(
            argv=plan.run(argv) if plan else argv,
            cwd=invocation.env["PWD"],
            servers=[_in_protocol(name, server) for name, server in servers.items()],
            session=invocation.session,
            model=invocation.model,
            selects_model=not program.model_flag,
            model_lacks_key=self._user(invocation).lacks_key_for(invocation.model),
            counted_tokens=invocation.counted.tokens or 0,
            counted_usd=invocation.counted.cost_usd or 0,
            records=program.kind if program.folders else None,
            records_folder=str(place.path(program.folders[0]).resolve()) if program.folders else "",
            logged_error=program.logged_error,
            spoken_error=program.spoken_error,
            spoken_notice=program.spoken_notice,
            limit=LIMIT,
        )
        write_atomically(file := invocation.own_folder / "bridge.json", spec.model_dump_json().encode())
        return subprocesses.command("tilldawn.acp_bridge", str(file)), dict(program.env)

    def terminal(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        if self._program.terminal is None:
            return super().terminal(invocation)
        if invocation.planted and not invocation.sandbox:
            raise Conflict(
                "planted_settings",
                f"Without a sandbox, {self.kind} would load settings that the agent wrote. Read and remove "
                f"them first: {', '.join(map(str, invocation.planted))}",
            )
        *args, resume = self._program.terminal
        args += [*self._model(invocation), *([resume, invocation.session] if invocation.session else [])]
        argv, plan = self._start(invocation, args, {}), invocation.sandbox
        return plan.run_in_terminal(argv) if plan else argv, dict(self._program.env)

    def _model(self, invocation: Invocation) -> list[str]:
        flag = self._program.model_flag
        return [flag, invocation.model] if flag and invocation.model else []

    def _start(self, invocation: Invocation, args: list[str], settings: Json) -> list[str]:
        if invocation.sandbox:
            self._home(invocation).furnish(settings)
        return [str(invocation.settings.program), *args]

    def widen(self, policy: SandboxPolicy, invocation: Invocation) -> SandboxPolicy:
        user, settings, model = self._user(invocation), invocation.settings, invocation.model
        return replace(
            policy,
            writable=[*policy.writable, invocation.sandboxed_folder],
            readable=[*policy.readable, *map(self._home(invocation).path, self._program.read_only)],
            hidden=[*policy.hidden, *invocation.planted],
            env=policy.env | user.variables(model) | dict(self._program.env) | settings.env,
            hosts=[*(policy.hosts or ()), *user.hosts(model, settings.env), *settings.hosts],
        )

    def clean_up(self, invocation: Invocation) -> None:
        if invocation.sandbox:
            self._home(invocation).clear()

    def _user(self, invocation: Invocation) -> UserFiles:
        return UserFiles(self._program, invocation.env, invocation.settings.login)

    def _home(self, invocation: Invocation) -> ProgramHome:
        folders = invocation.sandboxed_folder, invocation.card_home, invocation.own_folder / "logins.json"
        return ProgramHome(self._program, self._user(invocation), *folders)

    def mcp_servers(self, env: Mapping[str, str], checkout: Path | None) -> dict[str, McpServer]:
        if self._program.servers_at is None:
            return {}
        name, key = self._program.servers_at
        configured = read_settings(UserFiles(self._program, env).path(name)).get(key, {})
        for server in configured.values():
            if isinstance(argv := server.get("command"), list):  # OpenCode's form
                server |= {"command": argv[0], "args": argv[1:], "env": server.get("environment", {})}
        return stdio_servers(configured, env, checkout)

    def login_files(self, settings: AgentSettings, env: Mapping[str, str]) -> list[Path]:
        user = UserFiles(self._program, env, settings.login)
        return [user.path(name) for name in (*user.logins, *self._program.settings)]

    def login_keys(self, settings: AgentSettings, env: Mapping[str, str]) -> list[str]:
        return UserFiles(self._program, env, settings.login).named_keys()

    def parser(self) -> OutputParser:
        return AcpParser()

    def entries(self, event: Json) -> Iterator[Entry]:
        if event["type"] in ("message", "tool", "retry"):
            yield Entry(event["type"], event["text"])
        elif event["type"] == "output":
            yield Entry("result", event["text"])
        elif event["type"] == "result" and event["stop"] == "error":
            yield Entry("error", event["error"])

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        names, user = (".agents/skills", *self._program.skills), UserFiles(self._program, env)
        return [*(folder / name for name in names), *map(user.path, names)]


def _servers(invocation: Invocation) -> dict[str, Json]:
    """Without a sandbox, the program reads the user's own servers from its settings."""
    if plan := invocation.sandbox:
        servers = {name: McpServer(plan.mcp_client(name)) for name in invocation.servers}
    else:
        servers = {name: each for name, each in invocation.servers.items() if name == "tilldawn"}
    return {
        name: {
            "command": server.args[0],
            "args": server.args[1:],
            "env": {key: value for key, value in server.env.items() if key.startswith("TILLDAWN_")},
            "timeout": TOOL_TIMEOUT * 1000,
        }
        for name, server in servers.items()
    }


def _in_protocol(name: str, server: Json) -> Json:
    env = [{"name": key, "value": value} for key, value in server["env"].items()]
    return {"name": name, "command": server["command"], "args": server["args"], "env": env}
