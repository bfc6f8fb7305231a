"""One agent's session: the checks before it starts, its process, and following its output."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

from tilldawn.agents import ADAPTERS
from tilldawn.agents.adapter import AgentExit, Invocation, parse_event
from tilldawn.config.agents import AgentSettings
from tilldawn.core import subprocesses
from tilldawn.core.fields import Model
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.runner.context import CommandResult, JobContext, JobEnded
from tilldawn.runner.job_sandbox import NetworkAccess
from tilldawn.runner.log import Log, split_lines
from tilldawn.runner.supervisor.client import CommandSpec, SupervisedCommand
from tilldawn.sandbox.plan import NOT_IN_EFFECT, McpServer, SandboxPlan

MAX_LISTED_FILES = 100
_MCP_HINT = "Add it to the program's own settings, or remove it from `mcp` in config.toml."


class AgentTask(Model):
    """Which agent is to do what, and within which limits."""

    agent: str | None = None
    command: str | None = None
    """A plain command, in place of an agent."""
    model: str | None = None
    dir: str | None = None
    skills: list[str] = []
    prompt: str
    """Everything that a new session needs."""
    follow_up: str = ""
    """What is new, for a session that continues."""
    earlier_work: str = ""
    """What a new session is told of the card's earlier runs."""
    earlier_log: str | None = None
    """The log of a run by another agent, from which this one takes over."""
    is_author: bool = False
    """It does the card's work, so urgent follow-ups are for it."""
    session: str | None = None
    counted: Usage = Usage()
    """What earlier runs of that session have used."""
    token: str | None = None
    allowance: Allowance = Allowance()
    deadline: float | None = None
    """When to stop and wrap up, even if no server is there to say so."""


class AgentSession:
    """Carries out one `AgentTask`."""

    def __init__(self, context: JobContext, task: AgentTask) -> None:
        self._context, self._task = context, task
        if task.agent:
            self._settings = context.machine.agent(task.agent)
        else:
            self._settings = AgentSettings(kind="command", program="sh", args=["-c", task.command or ""])
        self.adapter = ADAPTERS[self._settings.kind or "command"]
        self.name = task.agent or "the command"
        self.parser = self.adapter.parser()
        self.process: SupervisedCommand | None = None
        self.done: CommandResult | None = None
        self.extra_env = dict(self._settings.env)
        self._env = context.machine.env | self._settings.env
        self._offset: int | None = None
        self._sandbox: tuple[str, SandboxPlan] | None = None
        """That of the latest process, with its name."""
        self._replaced = Usage()
        """What a session used before it was replaced."""
        # A job with several agents keeps their files apart.
        self._suffix = f"-{len(context.agents) + 1}" if context.agents else ""

    @property
    def usage(self) -> Usage:
        is_resumed = self.parser.session == self._task.session
        return self._replaced + self.parser.usage(self._task.counted if is_resumed else Usage())

    @property
    def tool_calls(self) -> int | None:
        return self.parser.tool_calls

    @property
    def seconds(self) -> float:
        if self.done:
            return self.done.exit.seconds
        return time.monotonic() - self.process.start.awake if self.process and self.process.start else 0

    @property
    def _allowance(self) -> Allowance:
        return (self._context.allowance or self._task.allowance).less(self._replaced)

    def apply_allowance(self) -> None:
        """Passes on the job's allowance, if that has been lowered since the start."""
        if self.process and not self.done and self._context.allowance not in (None, self._task.allowance):
            self.process.lower_allowance(self._allowance)

    async def check_machine(self) -> None:
        if self._task.agent and (
            problem := await self._context.machine.why_no_agent(self.name, self._settings)
        ):
            raise JobEnded(Outcome.DENIED, problem)
        try:
            self._user_servers()
        except LookupError as name:
            raise JobEnded(
                Outcome.DENIED, f"{self.name} has no MCP server {name} that is a command. {_MCP_HINT}"
            ) from None

    async def find_skills(self) -> list[str]:
        """Says where each skill is. The programs would take an unknown one for ordinary words."""
        folders = self.adapter.skill_folders(self._context.folder.path, self._env)
        found = []
        for skill in self._task.skills:
            files = [folder / skill / "SKILL.md" for folder in folders if "/" not in skill]
            if file := next(filter(Path.is_file, files), None):
                found.append(f"Use the skill {skill} ({file}).")
            elif skill in await self._context.once("skills", self._built_in_skills):
                found.append(f"Use the skill {skill}.")
            else:
                places = ", ".join(map(str, folders))
                raise JobEnded(
                    Outcome.FATAL, f"Unknown skill '{skill}'. {self.name} has none of that name in {places}"
                )
        return found

    async def _built_in_skills(self) -> list[str]:
        if (args := self.adapter.list_skills()) is None:
            return []
        context = self._context
        spec = context.command("listing skills", [str(self._settings.program), *args], context.temp)
        spec = replace(spec, env=spec.env | self._settings.env, log=f"{context.files}/skills.log", timeout=60)
        done = (await context.finish("skills", context.begin("skills", spec), spec)).unless_interrupted(
            "skills"
        )
        events = (parse_event(text) for _, text in Log(spec.log).lines(0, done.exit.offset or 0))
        return [skill for event in events if event for skill in self.adapter.listed_skills(event)]

    async def work(self, notes: list[str]) -> AgentExit:
        task, context = self._task, self._context
        is_exposed = context.is_sandboxed and self.adapter.own_settings
        trusted = not is_exposed or await context.once(f"trusted{self._suffix}", self._trusted)
        if task.session:
            ended = await self._run("agent", task.session, [task.follow_up, *notes], trusted)
            # An error that no table knows may be about the session too, and a new one is cheap to try.
            if not (ended.rejects_session or (ended.is_unknown_api_error and not self.tool_calls)):
                return ended
            self._replaced = self.usage
        earlier = await context.once("earlier work", self._earlier_work) if task.earlier_work else []
        return await self._run("agent-anew", None, [task.prompt, *earlier, *notes], trusted)

    async def _earlier_work(self) -> list[str]:
        if not self.adapter.progress:
            return []
        files = await self._context.folder.touched(["."]) if self._context.job.workspace.has_work else []
        listed = f"\nThese files were changed: {', '.join(files[:MAX_LISTED_FILES])}" if files else ""
        return [self._task.earlier_work + listed]

    async def _trusted(self) -> bool:
        return not await self._context.folder.altered(self.adapter.own_settings)

    async def _run(self, name: str, session: str | None, told: list[str], trusted: bool) -> AgentExit:
        name += self._suffix
        spec = await self._command(name, session, trusted)
        self.process = self._context.begin(name, spec, "\n\n".join(told).encode(errors="replace"))
        self.parser, self.done, self._offset = self.adapter.parser(), None, None
        self.apply_allowance()
        done = await self._context.finish(name, self.process, spec)
        if self.adapter.progress:
            self.read_output(done.exit.offset)
        else:
            done.read(self.parser)
        self.done = done
        return self._classify(done)

    def _classify(self, done: CommandResult) -> AgentExit:
        ended = done.exit
        if (
            self._sandbox
            and any(NOT_IN_EFFECT in line for line in self.parser.stderr)
            and not self.tool_calls
        ):
            return AgentExit(
                Outcome.DENIED, f"No tool has run: {NOT_IN_EFFECT} with this version of {self.name}."
            )
        if ended.outcome is None or (ended.reason == "allowance" and self.parser.concluded):
            own = self.parser.classify(ended.code or 0, ended.at)
            if ended.outcome is None or own.outcome is Outcome.FINISHED:
                return own
        last = self.parser.last_output() if ended.reason == "stalled" and self.adapter.progress else None
        error = last and f"{self.name} {done.how}. Its last output: {last}"
        return AgentExit(ended.outcome, error, used_allowance=ended.reason == "allowance")

    def _user_servers(self) -> dict[str, McpServer]:
        source = self._context.job.workspace.source
        if not self._settings.mcp:
            return {}
        known = self.adapter.mcp_servers(self._env, Path(source.repo) if source else None)
        return {name: known[name] for name in self._settings.mcp}

    async def _command(self, name: str, session: str | None, trusted: bool) -> CommandSpec:
        context, task, adapter = self._context, self._task, self.adapter
        cwd = context.working_folder(task.dir)
        env = context.machine.env | context.variables(cwd) | self.extra_env
        servers = self._user_servers()
        if task.token and adapter.progress:
            tools_env = {"TILLDAWN_HOME": str(context.machine.home.root), "TILLDAWN_TOKEN": task.token}
            servers["tilldawn"] = McpServer(subprocesses.command("tilldawn", "mcp"), env | tools_env)
        plan = self._plan(name, cwd) if context.is_sandboxed else None
        invocation = Invocation(
            model=task.model,
            settings=self._settings,
            env=env,
            folder=context.folder.path,
            origin=context.folder.origin,
            own_folder=context.folder.agent_settings,
            sandbox=plan,
            servers=servers,
            session=session,
            trust_folder=trusted,
            allowance=self._allowance,
        )
        argv, added = [""], dict[str, str]()
        if not context.has_begun(name):  # or a program that outlived the runner is using these files
            if plan:
                await context.sandbox.prepare(name, plan, servers)
            argv, added = adapter.command(invocation)
        self._sandbox = (name, plan) if plan else None
        spec = context.command(f"agent: {task.agent}" if task.agent else f"run: {task.command}", argv, cwd)
        return replace(
            spec,
            env=env | added,
            channel=adapter.kind if adapter.progress else "out",
            progress=adapter.progress,
            stop_signal=adapter.stop_signal,
            stop_at=task.deadline,
            allowance=self._allowance.model_dump(exclude={"usd"} if adapter.limits_its_cost else None),
            session_folder=adapter.session_folder(env),
        )

    def _plan(self, name: str, cwd: Path) -> SandboxPlan:
        """An agent's `env` setting is for its program, so only a program that is sandboxed whole gets it."""
        context, env = self._context, self.extra_env
        if self.adapter.progress:
            env = {key: value for key, value in env.items() if key in ("PATH", "TILLDAWN_ATTACHMENTS")}
        found = shutil.which(str(self._settings.program), path=self._env.get("PATH"))
        skills = [each for each in self.adapter.skill_folders(cwd, self._env) if not each.is_relative_to(cwd)]
        programs = [Path(found)] if found else []
        return context.sandbox.plan(
            name, NetworkAccess.PROJECT, context.variables(cwd) | env, programs, skills
        )

    async def import_commits(self) -> None:
        """Takes the commits that the agent made in its sandbox onto the card's branch."""
        if self._sandbox is None:
            return
        (name, plan), context = self._sandbox, self._context

        async def imported() -> None:
            if not await context.folder.import_commits(context.sandbox.private_git(name), plan.run([])):
                context.say(
                    "the agent's commits rewrote history or held a private file; only its files are kept"
                )

        await context.once(f"imported {name}", imported)

    def read_output(self, end: int | None = None) -> None:
        """Feeds the parser what the program has written since the last call."""
        if not (self.adapter.progress and self.process and self.process.start) or self.done:
            return
        offset = self.process.start.offset if self._offset is None else self._offset
        for data, after in self._context.log.parts(offset, end):
            for line in split_lines(data):
                self.parser.feed(*line)
            self._offset = after
