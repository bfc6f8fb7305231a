"""One agent's session: the checks before it starts, its process, and following its output."""

import itertools
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from tilldawn.agents import ADAPTERS, hand_over
from tilldawn.agents.adapter import AgentExit, Invocation, parse_event
from tilldawn.config.agents import AgentSettings
from tilldawn.core import subprocesses
from tilldawn.core.fields import Model
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Allowance, Usage
from tilldawn.runner import environment, secret_forms, steering
from tilldawn.runner.context import CommandResult, JobContext, JobEnded
from tilldawn.runner.job_sandbox import NetworkAccess
from tilldawn.runner.log import Log, split_lines
from tilldawn.runner.supervisor import STOP
from tilldawn.runner.supervisor.client import CommandSpec, SupervisedCommand
from tilldawn.sandbox.plan import NOT_IN_EFFECT, McpServer, SandboxPlan

MAX_LISTED_FILES = 100
MAX_EARLIER_LOG = 1 << 20
_TOOLS = "tilldawn.mcp.run_server"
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
    is_fallback: bool = False
    """The card's model and skills were chosen for another agent."""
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
        self._resumed, self._counted = task.session, task.counted
        """The session that the latest process continues, and what that had used before."""
        self._earlier_usage, self._earlier_calls, self._earlier_seconds = Usage(), 0, 0.0
        """Of this task's processes before the latest."""
        self._altered: list[str] = []
        """The program's settings in the folder that are not as the user committed them."""
        self._is_steerable = task.is_author and bool(self.adapter.progress)
        # A job with several agents keeps their files apart.
        self._suffix = f"-{len(context.agents) + 1}" if context.agents else ""

    @property
    def usage(self) -> Usage:
        return self._earlier_usage + self.parser.usage(self._counted_before)

    @property
    def _counted_before(self) -> Usage:
        return self._counted if self.parser.session == self._resumed else Usage()

    @property
    def tool_calls(self) -> int | None:
        return None if self.parser.tool_calls is None else self._earlier_calls + self.parser.tool_calls

    @property
    def seconds(self) -> float:
        if self.done:
            return self._earlier_seconds + self.done.exit.seconds
        start = self.process and self.process.start
        return self._earlier_seconds + (time.monotonic() - start.awake if start else 0)

    def _allowance(self, spent: Usage) -> Allowance:
        return (self._context.allowance or self._task.allowance).less(spent)

    def apply_allowance(self) -> None:
        """Passes on the job's allowance, if that has been lowered since the start."""
        if self.process and not self.done and self._context.allowance not in (None, self._task.allowance):
            self.process.lower_allowance(self._allowance(self._earlier_usage))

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
        folders = self._skill_folders(self._context.folder.path)
        found = []
        for skill in self._task.skills:
            files = [folder / skill / "SKILL.md" for folder in folders if "/" not in skill]
            if file := next(filter(Path.is_file, files), None):
                found.append(f"Use the skill {skill} ({file}).")
            elif skill in await self._context.once("skills", self._built_in_skills):
                found.append(f"Use the skill {skill}.")
            elif self._task.is_fallback:
                found.append(f"The task names the skill {skill}, which you lack. Say so in your summary.")
            else:
                places = ", ".join(map(str, folders))
                raise JobEnded(
                    Outcome.FATAL, f"Unknown skill '{skill}'. {self.name} has none of that name in {places}"
                )
        return found

    def _skill_folders(self, folder: Path) -> list[Path]:
        others = ADAPTERS.values() if self._task.is_fallback and self._task.skills else ()
        return [path for each in (self.adapter, *others) for path in each.skill_folders(folder, self._env)]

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
        """An urgent follow-up ends a turn, and the next one continues the session with it."""
        task, context = self._task, self._context
        if context.is_sandboxed and self.adapter.own_settings:
            self._altered = await context.once(f"altered settings{self._suffix}", self._altered_settings)
        session, news, heard = task.session, [task.follow_up, *notes], list[str]()
        for turn in itertools.count():
            known, heard = len(heard), steering.take(context, turn) if self._is_steerable else []
            try:
                ended, news = await self._turn(turn, session, [*news, *heard[known:]], [*notes, *heard])
            except JobEnded as stop:
                if turn == 0:
                    raise
                return AgentExit(stop.outcome, stop.error)  # the earlier turns' work is still to be committed
            if not (self._is_steerable and await context.once(f"turn {turn}", partial(self._go_on, ended))):
                break
            session = self.parser.session or session
            # Until the model has answered, the program may not have saved what it was told.
            news = [] if self.parser.tool_calls or self.parser.meter.tokens else news
        return ended

    async def _turn(
        self, turn: int, session: str | None, news: list[str], notes: list[str]
    ) -> tuple[AgentExit, list[str]]:
        """A new session gets the prompt and the `notes`, in place of the `news`. Also returns what it got."""
        task, tag = self._task, f"{self._suffix}-turn{turn}" if turn else self._suffix
        if session:
            ended = await self._run(f"agent{tag}", session, news)
            # An error that no table knows may be about the session too, and a new one is cheap to try.
            if not (ended.rejects_session or (ended.is_unknown_api_error and not self.parser.tool_calls)):
                return ended, news
        earlier = await self._context.once("earlier work", self._earlier_work) if task.earlier_work else []
        told = [task.prompt, *earlier, *notes]
        return await self._run(f"agent-anew{tag}", None, told), told

    async def _go_on(self, ended: AgentExit) -> bool:
        """Prepares another turn, if an urgent follow-up waits and nothing else has ended this one."""
        context, deadline = self._context, self._task.deadline
        was_told_to = self.done is not None and self.done.exit.reason == "stopped"
        is_over = context.is_stopping or (deadline is not None and time.time() >= deadline)
        if is_over or not (
            steering.is_pending(context) and (was_told_to or ended.outcome is Outcome.FINISHED)
        ):
            return False
        await context.stop_side_commands()
        await self.import_commits()
        context.say("a follow-up has come, and the agent goes on with it")
        return True

    async def _earlier_work(self) -> list[str]:
        context, task = self._context, self._task
        if not self.adapter.progress:
            return []
        files = await context.folder.touched(["."]) if context.job.workspace.has_work else []
        listed = f"\nThese files were changed: {', '.join(files[:MAX_LISTED_FILES])}" if files else ""
        if not task.earlier_log:
            return [task.earlier_work + listed]
        log = Log(context.machine.home.logs / task.earlier_log)
        return [task.earlier_work + listed, *hand_over.last_steps(log.tail(0, log.size, MAX_EARLIER_LOG))]

    async def _altered_settings(self) -> list[str]:
        """A program looks for them from the folder in which it starts up to the top."""
        start = Path(self._task.dir or ".")
        names = [folder / name for folder in (start, *start.parents) for name in self.adapter.own_settings]
        altered = [*map(Path, await self._context.folder.altered([*map(str, names)]))]
        # A link in place of `.github` alters all that is under it.
        return [
            str(name)
            for name in names
            if any(each.is_relative_to(name) for each in altered)
            or any((self._context.folder.path / parent).is_symlink() for parent in name.parents)
        ]

    async def _run(self, name: str, session: str | None, told: list[str]) -> AgentExit:
        context, spent = self._context, self.usage
        counted = (
            self._counted_before + self.parser.usage(self._counted_before) if self.done else self._counted
        )
        invocation = replace(
            self._invocation(name, session), allowance=self._allowance(spent), counted=counted
        )
        spec = await self._command(name, invocation)
        process = context.begin(name, spec, "\n\n".join(told).encode(errors="replace"))
        self._earlier_calls, self._earlier_seconds = self.tool_calls or 0, self.seconds
        self._earlier_usage, self._resumed, self._counted = spent, session, counted
        self._sandbox = (name, invocation.sandbox) if invocation.sandbox else None
        self.process, self.parser, self.done, self._offset = process, self.adapter.parser(), None, None
        self.apply_allowance()
        done = await context.finish(name, process, spec)
        if self.adapter.progress:
            self.read_output(done.exit.offset)
        else:
            done.read(self.parser)
        self.done = done
        # Not again after a restart, when a later process may be using these files.
        if self.adapter.progress and not context.recall(f"cleaned up {name}"):
            self.adapter.clean_up(invocation)
            context.note(f"cleaned up {name}", True)
        return self._classify(done)

    @asynccontextmanager
    async def in_terminal(self) -> AsyncIterator[CommandSpec]:
        """The command that opens the session for a person. What it commits is kept afterwards."""
        self._altered = await self._altered_settings() if self.adapter.own_settings else []
        invocation = self._invocation("terminal", self._task.session)
        if plan := invocation.sandbox:
            await self._context.sandbox.prepare("terminal", plan, invocation.servers)
            self._sandbox = "terminal", plan
        try:
            argv, added = self.adapter.terminal(invocation)
            spec = self._context.command("terminal", argv, Path(invocation.env["PWD"]))
            yield replace(spec, env=invocation.env | added)
        finally:
            self.adapter.clean_up(invocation)
        await self.import_commits()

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
        if ended.reason == "stalled" and self.parser.was_waiting:
            return self.parser.classify(ended.code or 0, ended.at)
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

    def _invocation(self, name: str, session: str | None) -> Invocation:
        context, task, adapter = self._context, self._task, self.adapter
        cwd = context.working_folder(task.dir)
        env = context.machine.env | context.variables(cwd) | self.extra_env
        servers = self._user_servers()
        if task.token and adapter.progress:
            tools_env = {"TILLDAWN_HOME": str(context.machine.home.root), "TILLDAWN_TOKEN": task.token}
            servers["tilldawn"] = McpServer(subprocesses.command(_TOOLS), env | tools_env, module=_TOOLS)
        plan = self._plan(name, cwd) if context.is_sandboxed else None
        folder, own = context.folder, quote(self.name, safe="").replace(".", "%2E") + self._suffix
        invocation = Invocation(
            model=task.model,
            settings=self._settings,
            env=env,
            folder=folder.path,
            origin=folder.origin,
            own_folder=folder.agent_settings / own,
            sandboxed_folder=folder.agent_homes / own,
            card_home=folder.private_home,
            sandbox=plan,
            servers=servers,
            session=session,
            trust_folder=not self._altered,
            planted=[] if task.is_author else [folder.path / name for name in self._altered],
        )
        if plan is None:
            return invocation
        return replace(invocation, sandbox=replace(plan, policy=adapter.widen(plan.policy, invocation)))

    async def _command(self, name: str, invocation: Invocation) -> CommandSpec:
        context, task, adapter, env = self._context, self._task, self.adapter, invocation.env
        argv, added = [""], dict[str, str]()
        if not context.has_begun(name):  # or a program that outlived the runner is using these files
            if invocation.sandbox:
                await context.sandbox.prepare(name, invocation.sandbox, invocation.servers)
            argv, added = adapter.command(invocation)
        heading = f"agent: {task.agent}" if task.agent else f"run: {task.command}"
        spec = context.command(heading, argv, Path(env["PWD"]))
        login = environment.login_tokens(adapter.login_files(self._settings, env))
        return replace(
            spec,
            env=env | added,
            secrets=[*spec.secrets, *secret_forms.to_mask(environment.spellings(login))],
            channel=adapter.channel,
            progress=adapter.progress,
            stop_signal=adapter.stop_signal,
            stop_at=task.deadline,
            allowance=invocation.allowance.model_dump(exclude={"usd"} if adapter.limits_its_cost else None),
            session_folder=adapter.session_folder(env),
        )

    def _plan(self, name: str, cwd: Path) -> SandboxPlan:
        """An agent's `env` setting is for its program, so only a program that is sandboxed whole gets it."""
        context, env = self._context, self.extra_env
        if not self.adapter.is_sandboxed_whole:
            env = {key: value for key, value in env.items() if key in ("PATH", "TILLDAWN_ATTACHMENTS")}
        found = shutil.which(str(self._settings.program), path=self._env.get("PATH"))
        skills = [each for each in self._skill_folders(cwd) if not each.is_relative_to(cwd)]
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
        is_at_work = self.parser.session and not self.parser.concluded
        if self._is_steerable and end is None and is_at_work and steering.is_pending(self._context):
            self.process.tell(STOP)
